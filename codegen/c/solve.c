/* B = inverse(A) * B, by LAPACK, for row-major A[n, n] and B[n, k]. Compiled once for each `number`. */

#include "number.h"

typedef void gesv_function(const int *, const int *, number *, const int *, int *, number *, const int *, int *);

enum { LARGEST_INT = 0x7fffffff };

/* Works on transposed copies, so that a singular matrix is left as it was for the program's own loops to report. */
int dataflow_routine(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  static void *found;
  if (layout[0] < SMALLEST_FACTORISED || layout[1] < 1 || most(layout[0], layout[1]) > LARGEST_INT) return 0;
  const int n = layout[0], k = layout[1];
  gesv_function *gesv = function_named(context, LETTER "gesv", &found);
  number *a = gesv ? context->allocate((int64_t)n * (n + (int64_t)k + 1), sizeof(number), 0) : 0;
  if (!a) return 0;
  number *b = a + (int64_t)n * n;
  int problem;
  TRANSPOSE(a, (number *)operands[0], n, n);
  TRANSPOSE(b, (number *)operands[1], n, k);
  gesv(&n, &k, a, &n, (int *)(b + (int64_t)n * k), b, &n, &problem);
  if (!problem) TRANSPOSE((number *)operands[1], b, k, n);
  df_free(&a);
  return !problem;
}
