/* What the routines on numbers share: their type, strided matrices of it, and the way to BLAS and LAPACK. */

#pragma once
#include "routine.h"

#ifndef NUMBER /* routines.py defines these; the values here are only for tools that read a file by itself */
#define NUMBER double
#define LETTER "d"
#define ROUTINE solve
#define SMALLEST_BLAS_PRODUCT 1
#define BATCHES_WORTH_THREADS 1
#define TILES_WORTH_THREADS 1
#endif
typedef NUMBER number;

/* The function of BLAS or LAPACK for this type, looked up once; null if there is none. */
#define FUNCTION_NAMED(context, name) ({                                                                    \
  static void *found;                                                                                       \
  void *function = __atomic_load_n(&found, __ATOMIC_ACQUIRE);                                               \
  if (!function && (function = context->routine(context, LETTER name)))                                     \
    __atomic_store_n(&found, function, __ATOMIC_RELEASE);                                                   \
  function; })

typedef struct { int64_t rows, columns, down, across; } matrix; /* its sizes and strides */

INLINE matrix by_columns(matrix like) { return (matrix){like.rows, like.columns, 1, like.rows}; }

/* In strips of rows, which stay in the cache while the copy transposes them. */
INLINE void copy_matrix(number *to, matrix target, const number *from, matrix source) {
  EACH(strip, parts(source.rows, 16)) EACH(column, source.columns)
    for (int64_t row = 16 * strip; row < least(16 * strip + 16, source.rows); row++)
      to[row * target.down + column * target.across] = from[row * source.down + column * source.across];
}
