/* The lower triangular L with L * adjoint(L) = A, for A[n, n] and L[n, n]. Declines if A is not positive definite. */

#include "lapack.h"

typedef void potrf_function(const char *, const int *, number *, const int *, int *);

/* Works in L itself, which must lie row by row. To LAPACK, a lower triangle by rows is an upper one by columns. */
int dataflow_routine(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  static void *found;
  const matrix given = matrix_at(layout), root = matrix_at(layout + 4);
  potrf_function *potrf = function_named(context, LETTER "potrf", &found);
  if (!potrf || root.column_step != 1 || root.row_step != root.rows || root.rows > LARGEST_INT) return 0;
  const int n = root.rows;
  const number *a = operands[0];
  number *l = operands[1];
  int problem;
  EACH(row, n) EACH(column, n)
    l[row * n + column] = column <= row ? a[row * given.row_step + column * given.column_step] : 0;
  potrf("U", &n, l, &n, &problem);
  return !problem;
}
