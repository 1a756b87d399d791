/* B = inverse(A) * B, for A[n, n] and B[n, k]. Declines a singular matrix. */

#include "lapack.h"

typedef void gesv_function(const int *, const int *, number *, const int *, int *, number *, const int *, int *);

int dataflow_routine(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  static void *found;
  const matrix left = matrix_at(layout), right = matrix_at(layout + 4);
  gesv_function *gesv = function_named(context, LETTER "gesv", &found);
  number *a = gesv ? packed(context, operands[0], left, right.columns + 1) : 0;
  if (!a) return 0;
  const int n = left.rows, k = right.columns;
  number *b = a + (int64_t)n * n;
  int *pivots = (int *)(b + (int64_t)n * k), problem;
  copy_matrix(b, by_columns(right), operands[1], right);
  gesv(&n, &k, a, &n, pivots, b, &n, &problem);
  if (!problem) copy_matrix(operands[1], right, b, by_columns(right));
  df_free(&a);
  return !problem;
}
