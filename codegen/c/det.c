/* The determinant of A[n, n]. As in NumPy, it is a sign times the exponential of a sum of logarithms. */

#include "lapack.h"

typedef void getrf_function(const int *, const int *, number *, const int *, int *, int *);

int dataflow_routine(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  static void *found;
  getrf_function *getrf = function_named(context, LETTER "getrf", &found);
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
