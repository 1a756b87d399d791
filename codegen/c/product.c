/* target (+)= factor * left * right, by BLAS. Compiled once for each `number`, with BLAS's LETTER for it.

   One axis each becomes the rows, the columns and the terms of a matrix product, and the others are loops around it.
   A matrix whose strides BLAS cannot express goes through a packed copy. */

#include "contraction.h"

typedef void gemm_function(const char *, const char *, const int *, const int *, const int *, const number *,
                           const number *, const int *, const number *, const int *, const number *, number *,
                           const int *);
typedef void syrk_function(const char *, const char *, const int *, const int *, const number *, const number *,
                           const int *, const number *, number *, const int *);

enum { THINNEST = 4 };
/* In multiplications. */
static const double ONE_THREAD_IN_BLAS = 1 << 18, BETWEEN_POLLS = 2e10;

typedef struct {
  contraction all; /* the axes that are left in it are the loops */
  gemm_function *gemm;
  matrix matrices[3];
  int64_t packed_at[3]; /* where in the scratch memory each one's copy goes, or -1 */
} plan;

static matrix as_blas_sees(const plan *p, int n) { return p->packed_at[n] < 0 ? p->matrices[n] : by_columns(p->matrices[n]); }
static int is_by_columns(matrix m) { return m.down == 1 && m.across >= m.rows && m.across <= LARGEST_INT; }
static int is_by_rows(matrix m) { return m.across == 1 && m.down >= m.columns && m.down <= LARGEST_INT; }

/* A long product is taken some columns at a time, so that Ctrl-C is heard. */
PLAIN void multiply(const plan *p, number *const *data, number keep) {
  const matrix c = as_blas_sees(p, TARGET), a = as_blas_sees(p, LEFT), b = as_blas_sees(p, RIGHT);
  const int m = c.rows, k = a.columns, ldc = c.across, lda = most(a.down, a.across), ldb = most(b.down, b.across);
  const int64_t step = parts(c.columns, parts(c.columns, most(1024, BETWEEN_POLLS / m / k)));
  for (int64_t first = 0; first < c.columns && !p->all.context->poll(p->all.context); first += step) {
    const int n = least(step, c.columns - first);
    p->gemm(a.down == 1 ? "N" : "T", b.down == 1 ? "N" : "T", &m, &n, &k, &p->all.factor, data[LEFT], &lda,
            data[RIGHT] + first * b.across, &ldb, &keep, data[TARGET] + first * ldc, &ldc);
  }
}

PLAIN void multiply_all(const plan *p, int64_t first, int64_t end, number *scratch) {
  for (int64_t batch = first; batch < end; batch++) EACH(term, positions(&p->all.summed)) {
    if (p->all.context->failed < 0) return; /* Ctrl-C, or no memory */
    number *data[3] = {p->all.data[0], p->all.data[1], p->all.data[2]}, *used[3];
    move_to(data, &p->all.kept, batch), move_to(data, &p->all.summed, term);
    EACH(n, 3) {
      used[n] = p->packed_at[n] < 0 ? data[n] : scratch + p->packed_at[n];
      if (p->packed_at[n] >= 0) copy_matrix(used[n], as_blas_sees(p, n), data[n], p->matrices[n]);
    }
    multiply(p, used, p->all.accumulates || term);
    if (p->packed_at[TARGET] >= 0) copy_matrix(data[TARGET], p->matrices[TARGET], used[TARGET], as_blas_sees(p, TARGET));
  }
}

/* Removes the best axis along which only `still` does not move: a long one, with a stride of 1 if there is one. */
PLAIN axis take(axes *loops, int still) {
  int64_t best = -1, best_score = 0;
  EACH(k, loops->count) {
    const axis *a = &loops->at[k];
    int64_t score = a->size >= THINNEST && a->size <= LARGEST_INT ? a->size : 0;
    EACH(n, 3) score *= (a->strides[n] == 0) != (n == still) ? 0 : a->strides[n] == 1 ? 16 : 1;
    if (score > best_score) best = k, best_score = score;
  }
  if (best < 0) return (axis){0};
  const axis taken = loops->at[best];
  loops->at[best] = loops->at[--loops->count];
  return taken;
}

/* Returns how many numbers of scratch memory the packed copies need, or -1 if this is no work for BLAS. */
PLAIN int64_t choose_matrices(plan *p) {
  axis m = take(&p->all.kept, RIGHT), n = take(&p->all.kept, LEFT), k = take(&p->all.summed, TARGET);
  if ((double)m.size * n.size * k.size < SMALLEST_BLAS_PRODUCT) return -1;
  if (m.strides[TARGET] != 1) { /* BLAS wants the target by columns, so take the transposed product */
    const axis rows = n;
    n = m, m = rows;
    swap_operands(&m, 1), swap_operands(&n, 1), swap_operands(&k, 1), transpose(&p->all);
  }
  p->matrices[TARGET] = (matrix){m.size, n.size, m.strides[TARGET], n.strides[TARGET]};
  p->matrices[LEFT] = (matrix){m.size, k.size, m.strides[LEFT], k.strides[LEFT]};
  p->matrices[RIGHT] = (matrix){k.size, n.size, k.strides[RIGHT], n.strides[RIGHT]};
  int64_t scratch = 0;
  EACH(j, 3) {
    const matrix one = p->matrices[j];
    const int fits = is_by_columns(one) || (j != TARGET && is_by_rows(one));
    p->packed_at[j] = fits ? -1 : scratch, scratch += fits ? 0 : one.rows * one.columns;
  }
  return scratch;
}

/* Such a product is symmetric, so half of it is worked out and then mirrored. */
PLAIN int multiply_by_own_transpose(const plan *p) {
  const matrix c = p->matrices[TARGET], a = p->matrices[LEFT], b = p->matrices[RIGHT];
  const int is_own = p->all.data[LEFT] == p->all.data[RIGHT] && a.down == b.across && a.across == b.down;
  if (!is_own || c.rows != c.columns || p->all.accumulates || p->all.kept.count || p->all.summed.count) return 0;
  syrk_function *syrk = FUNCTION_NAMED(p->all.context, "syrk");
  if (!syrk) return 0;
  const int n = c.rows, k = a.columns, lda = most(a.down, a.across), ldc = c.across;
  number zero = 0, *target = p->all.data[TARGET];
  syrk("U", a.down == 1 ? "N" : "T", &n, &k, &p->all.factor, p->all.data[LEFT], &lda, &zero, target, &ldc);
  for (int64_t strip = 0; strip < n; strip += 16) EACH(column, least(n, strip + 16))
    for (int64_t row = most(strip, column + 1); row < least(n, strip + 16); row++)
      target[row + column * ldc] = target[column + row * ldc];
  return 1;
}

int dataflow_routine(df_context *context, int64_t threads, const int64_t *layout, void *const *operands) {
  __attribute__((cleanup(release))) plan p;
  const int64_t scratch = read_contraction(&p.all, context, layout, operands) ? choose_matrices(&p) : -1;
  if (scratch < 0) return 0;
  if (!scratch && multiply_by_own_transpose(&p)) return 1;
  if (!(p.gemm = FUNCTION_NAMED(context, "gemm"))) return 0;

  /* BLAS has threads of its own for large matrices; ours share out many small ones. */
  const int64_t batches = positions(&p.all.kept);
  const double work = (double)p.matrices[TARGET].rows * p.matrices[TARGET].columns * p.matrices[LEFT].columns;
  const int shares = work <= ONE_THREAD_IN_BLAS && work * batches * positions(&p.all.summed) >= BATCHES_WORTH_THREADS;
  threads = shares ? least(threads, batches) : 1;
  number *memory = scratch ? context->allocate(threads * scratch, sizeof(number), 0) : 0;
  if (scratch && !memory) return 0;
  if (threads == 1) multiply_all(&p, 0, batches, memory);
  else {
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    EACH(n, threads)
      multiply_all(&p, batches * n / threads, batches * (n + 1) / threads, memory ? memory + n * scratch : 0);
  }
  df_free(&memory);
  return 1;
}
