/* Products of real numbers that are too small or too scattered for BLAS: batches of matrices, and convolutions.

   Rows, columns and terms may each run over several axes, since they are found through tables of offsets. A block of
   the right operand is packed, and a tile of the target stays in registers for all its terms. */

#include "contraction.h"

#if defined __AVX512F__
#define VECTOR_BYTES 64
#elif defined __AVX__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
typedef number vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(number)), may_alias));

enum { LANES = VECTOR_BYTES / sizeof(number), TILE_ROWS = 6, TILE_COLUMNS = 2 * LANES };
enum { BLOCK_TERMS = 256, BLOCK_COLUMNS = 1024 / sizeof(number), BLOCK_ROWS = 16 * TILE_ROWS, ROWS_AHEAD = 4 };
enum { LOW_TILE = 4, FEW_ROWS = 24, FEW_TERMS = 24 };

typedef struct { contraction all; axes rows, columns, batches; } plan;
typedef struct { int64_t count, at[3][BLOCK_TERMS]; } offsets;

/* Steps through the positions from `first` like an odometer, to spare the divisions. */
PLAIN void find_offsets(offsets *table, const axes *loops, int64_t first, int64_t count) {
  int64_t digits[MOST_AXES], at[3] = {0};
  EACH(k, loops->count) {
    digits[k] = first % loops->at[k].size, first /= loops->at[k].size;
    EACH(n, 3) at[n] += digits[k] * loops->at[k].strides[n];
  }
  table->count = count;
  EACH(position, count) {
    table->at[TARGET][position] = at[TARGET], table->at[LEFT][position] = at[LEFT];
    table->at[RIGHT][position] = at[RIGHT];
    EACH(k, loops->count) {
      const axis *a = &loops->at[k];
      const int64_t move = ++digits[k] < a->size ? 1 : 1 - a->size;
      at[TARGET] += move * a->strides[TARGET], at[LEFT] += move * a->strides[LEFT];
      at[RIGHT] += move * a->strides[RIGHT];
      if (move == 1) break;
      digits[k] = 0;
    }
  }
}

PLAIN int are_neighbours(const int64_t *at, int64_t count) {
  EACH(k, count) if (at[k] != at[0] + k) return 0;
  return 1;
}

/* A panel of the packed block. With a row to spare, panels do not compete for the same cache sets. */
#define PANEL(packed, column, depth) ((packed) + (column) * ((depth) + 1))

HOT void pack(number *packed, const number *right, const offsets *terms, const offsets *columns) {
  const int64_t *across = columns->at[RIGHT], count = columns->count, depth = terms->count;
  const int64_t whole = are_neighbours(across, count) ? count / TILE_COLUMNS * TILE_COLUMNS : 0;
  EACH(k, whole ? depth : 0) {
    const number *row = right + terms->at[RIGHT][k] + across[0];
    const number *later = right + terms->at[RIGHT][least(k + ROWS_AHEAD, depth - 1)] + across[0];
    for (int64_t c = 0; c < whole; c += TILE_COLUMNS) {
      __builtin_prefetch(later + c);
      EACH(j, 2) ((vector *)PANEL(packed, c, depth))[2 * k + j] = ((const vector *)(row + c))[j];
    }
  }
  for (int64_t c = whole; c < count; c += TILE_COLUMNS) EACH(k, depth) EACH(j, TILE_COLUMNS)
    PANEL(packed, c, depth)[k * TILE_COLUMNS + j] = right[terms->at[RIGHT][k] + across[least(c + j, count - 1)]];
}

#define EACH_ROW(step) step(0) step(1) step(2) step(3) step(4) step(5)
#define START(r) const number *a##r = left + down[least(r, rows - 1)]; vector low##r = {0}, high##r = {0};
#define ADD(r) low##r += a##r[along[k]] * b[0], high##r += a##r[along[k]] * b[1];
#define FINISH(r) if (r < kept) sums[r][0] = low##r, sums[r][1] = high##r;

/* Where `kept` is a constant, the work on the rows beyond it is dropped. */
INLINE void multiply_tile(vector sums[][2], const number *left, const int64_t *down, int64_t rows, const offsets *terms,
                          const number *right, int kept) {
  const int64_t *along = terms->at[LEFT];
  EACH_ROW(START)
  EACH(k, terms->count) {
    const vector *b = (const vector *)(right + terms->at[RIGHT][k]);
    EACH_ROW(ADD)
  }
  EACH_ROW(FINISH)
}

HOT void multiply_block(number *const *data, const offsets *rows, const offsets *columns, const offsets *terms,
                        const number *packed, number factor, int keep) {
  const int straight = are_neighbours(columns->at[TARGET], columns->count);
  for (int64_t r = 0; r < rows->count; r += TILE_ROWS) for (int64_t c = 0; c < columns->count; c += TILE_COLUMNS) {
    const int64_t height = least(TILE_ROWS, rows->count - r), width = least(TILE_COLUMNS, columns->count - c);
    const int64_t *across = columns->at[TARGET] + c;
    vector sums[TILE_ROWS][2];
    multiply_tile(sums, data[LEFT], rows->at[LEFT] + r, height, terms, PANEL(packed, c, terms->count), TILE_ROWS);
    EACH(i, height) {
      number *row = data[TARGET] + rows->at[TARGET][r + i];
      vector *whole = (vector *)(row + across[0]);
      if (straight && width == TILE_COLUMNS)
        EACH(j, 2) whole[j] = factor * sums[i][j] + (keep ? whole[j] : (vector){0});
      else EACH(j, width) row[across[j]] = factor * ((number *)sums[i])[j] + (keep ? row[across[j]] : 0);
    }
  }
}

/* The units of work are numbered by batch, then by block of columns, then by row. */
PLAIN void multiply_part(const plan *p, int64_t first, int64_t end, number *packed) {
  const int64_t height = positions(&p->rows), width = positions(&p->columns), depth = positions(&p->all.summed);
  const int64_t blocks = parts(width, BLOCK_COLUMNS);
  offsets rows, columns, terms;
  while (first < end && !p->all.context->poll(p->all.context)) {
    const int64_t top = first % height, bottom = least(height, top + end - first);
    const int64_t column = first / height % blocks * BLOCK_COLUMNS;
    number *data[3] = {p->all.data[0], p->all.data[1], p->all.data[2]};
    move_to(data, &p->batches, first / height / blocks);
    find_offsets(&columns, &p->columns, column, least(BLOCK_COLUMNS, width - column));
    for (int64_t term = 0; term < depth; term += BLOCK_TERMS) {
      find_offsets(&terms, &p->all.summed, term, least(BLOCK_TERMS, depth - term));
      pack(packed, data[RIGHT], &terms, &columns);
      EACH(k, terms.count) terms.at[RIGHT][k] = k * TILE_COLUMNS;
      for (int64_t row = top; row < bottom; row += BLOCK_ROWS) {
        find_offsets(&rows, &p->rows, row, least(BLOCK_ROWS, bottom - row));
        multiply_block(data, &rows, &columns, &terms, packed, p->all.factor, p->all.accumulates || term);
      }
    }
    first += bottom - top;
  }
}

/* A few rows do not repay packing. The right operand is read where it lies, a few whole rows of it at a time. */
HOT void multiply_few_rows(const plan *p, int64_t first, int64_t end) {
  const int64_t depth = positions(&p->all.summed);
  offsets rows, terms;
  find_offsets(&rows, &p->rows, 0, positions(&p->rows));
  for (int64_t term = 0; term < depth; term += FEW_TERMS) {
    find_offsets(&terms, &p->all.summed, term, least(FEW_TERMS, depth - term));
    for (int64_t c = first * TILE_COLUMNS; c < end * TILE_COLUMNS; c += TILE_COLUMNS) {
      const number *right = p->all.data[RIGHT] + c;
      EACH(k, terms.count) __builtin_prefetch(right + terms.at[RIGHT][k] + 3 * TILE_COLUMNS);
      for (int64_t r = 0; r < rows.count; r += LOW_TILE) {
        const int64_t height = least(LOW_TILE, rows.count - r);
        vector sums[TILE_ROWS][2];
        multiply_tile(sums, p->all.data[LEFT], rows.at[LEFT] + r, height, &terms, right, LOW_TILE);
        EACH(i, height) EACH(j, 2) {
          vector *to = (vector *)(p->all.data[TARGET] + rows.at[TARGET][r + i] + c) + j;
          *to = p->all.factor * sums[i][j] + (p->all.accumulates || term ? *to : (vector){0});
        }
      }
    }
  }
}

/* Returns how many whole tiles of columns that way takes, and leaves the other columns in `rest`. */
PLAIN int64_t take_few_rows(plan *rest) {
  axis *columns = rest->columns.at;
  const int straight = rest->columns.count == 1 && columns->strides[TARGET] == 1 && columns->strides[RIGHT] == 1;
  if (!straight || rest->batches.count || positions(&rest->rows) > FEW_ROWS || columns->size < BLOCK_COLUMNS) return 0;
  const int64_t tiles = columns->size / TILE_COLUMNS;
  rest->all.data[TARGET] += tiles * TILE_COLUMNS, rest->all.data[RIGHT] += tiles * TILE_COLUMNS;
  columns->size %= TILE_COLUMNS;
  return tiles;
}

/* The axis with the shortest stride in one operand counts fastest. */
PLAIN void sort(axes *loops, int operand) {
  EACH(k, loops->count) EACH(j, k)
    if (magnitude(loops->at[k].strides[operand]) < magnitude(loops->at[j].strides[operand])) {
      const axis shorter = loops->at[k];
      loops->at[k] = loops->at[j], loops->at[j] = shorter;
    }
}

PLAIN void classify(plan *p) {
  sort(&p->all.kept, TARGET);
  if (p->all.kept.count && !p->all.kept.at[0].strides[RIGHT]) transpose(&p->all);
  p->rows.count = p->columns.count = p->batches.count = 0;
  EACH(k, p->all.kept.count) {
    const axis a = p->all.kept.at[k];
    axes *kind = !a.strides[RIGHT] ? &p->rows : !a.strides[LEFT] ? &p->columns : &p->batches;
    kind->at[kind->count++] = a;
  }
  sort(&p->all.summed, LEFT);
}

int dataflow_routine(df_context *context, int64_t threads, const int64_t *layout, void *const *operands) {
  __attribute__((cleanup(release))) plan p;
  if (!read_contraction(&p.all, context, layout, operands)) return 0;
  classify(&p);
  const int64_t height = positions(&p.rows), width = positions(&p.columns), depth = positions(&p.all.summed);
  if (height < 3 || width < 3 || depth < 3) return 0;
  plan rest = p;
  const int64_t tiles = take_few_rows(&rest);
  const int64_t units = positions(&p.batches) * parts(positions(&rest.columns), BLOCK_COLUMNS) * height;
  const int64_t each = (least(depth, BLOCK_TERMS) + 1) * least(width + TILE_COLUMNS, BLOCK_COLUMNS);
  threads = (double)positions(&p.all.kept) * depth < TILES_WORTH_THREADS ? 1 : threads;
  number *packed = context->allocate(threads * each, sizeof(number), 0);
  if (!packed) return 0;
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  EACH(n, threads) {
    if (tiles) multiply_few_rows(&p, tiles * n / threads, tiles * (n + 1) / threads);
    multiply_part(&rest, units * n / threads, units * (n + 1) / threads, packed + n * each);
  }
  df_free(&packed);
  return 1;
}
