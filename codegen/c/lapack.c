/* The routines that call LAPACK. Their operands are strided, and LAPACK works on packed copies. Compiled once for each
   `number` and ROUTINE, which names one of the functions here. */

#include "number.h"

typedef void gesv_function(const int *, const int *, number *, const int *, int *, number *, const int *, int *);
typedef void getrf_function(const int *, const int *, number *, const int *, int *, int *);
typedef void potrf_function(const char *, const int *, number *, const int *, int *);

INLINE matrix matrix_at(const int64_t *layout) { return (matrix){layout[0], layout[1], layout[2], layout[3]}; }

/* A copy by columns, with room for `spare` more columns after it. Null if LAPACK cannot count it, or memory is short. */
INLINE number *packed(df_context *context, const number *from, matrix source, int64_t spare) {
  if (most(source.rows, spare) > LARGEST_INT) return 0;
  number *copy = context->allocate(source.rows * (source.columns + spare), sizeof(number), 0);
  if (copy) copy_matrix(copy, by_columns(source), from, source);
  return copy;
}

/* B = inverse(A) * B, for A[n, n] and B[n, k]. Declines a singular matrix. */
DF_UNUSED static int solve(df_context *context, const int64_t *layout, void *const *operands) {
  const matrix left = matrix_at(layout), right = matrix_at(layout + 4);
  gesv_function *gesv = FUNCTION_NAMED(context, "gesv");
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

/* The determinant of A[n, n]. As in NumPy, it is a sign times the exponential of a sum of logarithms. */
DF_UNUSED static int det(df_context *context, const int64_t *layout, void *const *operands) {
  getrf_function *getrf = FUNCTION_NAMED(context, "getrf");
  number *a = getrf ? packed(context, operands[0], matrix_at(layout), 1) : 0;
  if (!a) return 0;
  const int n = layout[0], is_complex = sizeof(number) > sizeof(__real__ *a);
  int *pivots = (int *)(a + (int64_t)n * n), is_singular;
  getrf(&n, &n, a, &n, pivots, &is_singular);
  number sign = 1;
  double logarithm = 0;
  EACH(k, n) {
    const number pivot = pivots[k] == k + 1 ? a[k * (n + 1)] : -a[k * (n + 1)];
    const double size = __builtin_hypot(__real__ pivot, __imag__ pivot);
    sign *= is_complex ? pivot / size : __real__ pivot < 0 ? -1 : 1;
    logarithm += __builtin_log(size);
  }
  *(number *)operands[1] = is_singular ? 0 : sign * __builtin_exp(logarithm);
  df_free(&a);
  return 1;
}

/* The lower triangular L with L * adjoint(L) = A, for A[n, n] and L[n, n]. Declines if A is not positive definite.
   Works in L itself, which must lie row by row. To LAPACK, a lower triangle by rows is an upper one by columns. */
DF_UNUSED static int cholesky(df_context *context, const int64_t *layout, void *const *operands) {
  const matrix given = matrix_at(layout), root = matrix_at(layout + 4);
  potrf_function *potrf = FUNCTION_NAMED(context, "potrf");
  if (!potrf || root.across != 1 || root.down != root.rows || root.rows > LARGEST_INT) return 0;
  const int n = root.rows;
  const number *a = operands[0];
  number *l = operands[1];
  int problem;
  EACH(row, n) EACH(column, n)
    l[row * n + column] = column <= row ? a[row * given.down + column * given.across] : 0;
  potrf("U", &n, l, &n, &problem);
  return !problem;
}

int dataflow_routine(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  return ROUTINE(context, layout, operands);
}
