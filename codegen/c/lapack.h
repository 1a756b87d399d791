/* What the routines that call LAPACK share. Their operands are strided, and LAPACK works on packed copies. */

#pragma once
#include "number.h"

/* An operand's part of the layout. */
typedef struct { int64_t rows, columns, row_step, column_step; } matrix;

INLINE matrix matrix_at(const int64_t *layout) { return (matrix){layout[0], layout[1], layout[2], layout[3]}; }
INLINE matrix by_columns(matrix like) { return (matrix){like.rows, like.columns, 1, like.rows}; }

/* In strips of rows, which stay in the cache while the copy transposes them. */
INLINE void copy_matrix(number *to, matrix target, const number *from, matrix source) {
  EACH(strip, parts(source.rows, 16)) EACH(column, source.columns)
    for (int64_t row = 16 * strip; row < least(16 * strip + 16, source.rows); row++)
      to[row * target.row_step + column * target.column_step] =
          from[row * source.row_step + column * source.column_step];
}

/* A copy by columns, with room for `spare` more columns after it. Null if LAPACK cannot count it, or memory is short. */
INLINE number *packed(df_context *context, const number *from, matrix source, int64_t spare) {
  if (most(source.rows, spare) > LARGEST_INT) return 0;
  number *copy = context->allocate(source.rows * (source.columns + spare), sizeof(number), 0);
  if (copy) copy_matrix(copy, by_columns(source), from, source);
  return copy;
}
