/* The lower triangular L with L * adjoint(L) = A, by LAPACK, for row-major A[n, n] and L[n, n]. */

#include "number.h"

typedef void potrf_function(const char *, const int *, number *, const int *, int *);

enum { LARGEST_INT = 0x7fffffff };

/* To LAPACK, a lower triangle by rows is an upper one by columns. If A is not positive definite, L is left as zeros. */
int dataflow_routine(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  static void *found;
  if (layout[0] < SMALLEST_FACTORISED || layout[0] > LARGEST_INT) return 0;
  potrf_function *potrf = function_named(context, LETTER "potrf", &found);
  if (!potrf) return 0;
  const int n = layout[0];
  const number *a = operands[0];
  number *l = operands[1];
  int problem;
  EACH(row, n) EACH(column, n) l[row * n + column] = column <= row ? a[row * n + column] : 0;
  potrf("U", &n, l, &n, &problem);
  if (problem) __builtin_memset(l, 0, sizeof(number) * n * n);
  return !problem;
}
