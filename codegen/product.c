/* target (+)= factor * left * right, by BLAS. Compiled once for each `number`, with BLAS's LETTER for it.

   One axis each becomes the rows, the columns and the terms of a matrix product, and the others are loops around it.
   A matrix whose strides BLAS cannot express goes through a packed copy. */

typedef void gemm_function(const char *, const char *, const int *, const int *, const int *, const number *,
                           const number *, const int *, const number *, const int *, const number *, number *,
                           const int *);

enum { TARGET, LEFT, RIGHT, FACTOR };
enum { LARGEST_INT = 0x7fffffff, THINNEST = 4 };
/* In multiplications. */
static const double SMALLEST_WORK = 1000, ONE_THREAD_IN_BLAS = 1 << 18, WORTH_THREADS = 1 << 20, BETWEEN_POLLS = 2e10;

typedef struct { int64_t size, strides[3]; } axis;
typedef struct { int count; axis at[MOST_AXES]; } axes;

typedef struct {
  int64_t rows, columns, down, across; /* its sizes and strides */
  int64_t packed_at;                   /* where in the scratch memory its copy goes, or -1 */
} matrix;

typedef struct {
  df_context *context;
  gemm_function *gemm;
  axes kept, summed; /* the loops */
  matrix matrices[3];
  number *data[3], factor;
  int accumulates;
} plan;

static int64_t positions(const axes *loops) {
  int64_t count = 1;
  EACH(k, loops->count) count *= loops->at[k].size;
  return count;
}

static void move_to(number **data, const axes *loops, int64_t position) {
  EACH(k, loops->count) {
    EACH(n, 3) data[n] += position % loops->at[k].size * loops->at[k].strides[n];
    position /= loops->at[k].size;
  }
}

PLAIN void copy_matrix(number *to, matrix in_to, const number *from, matrix in_from) {
  EACH(c, in_to.columns) EACH(r, in_to.rows)
    to[r * in_to.down + c * in_to.across] = from[r * in_from.down + c * in_from.across];
}

static matrix as_blas_sees(matrix m) { return m.packed_at < 0 ? m : (matrix){m.rows, m.columns, 1, m.rows, -1}; }
static int is_by_columns(matrix m) { return m.down == 1 && m.across >= m.rows && m.across <= LARGEST_INT; }
static int is_by_rows(matrix m) { return m.across == 1 && m.down >= m.columns && m.down <= LARGEST_INT; }

/* A long product is taken some columns at a time, so that Ctrl-C is heard. */
PLAIN void multiply(const plan *p, number *const *data, number keep) {
  const matrix c = as_blas_sees(p->matrices[TARGET]);
  const matrix a = as_blas_sees(p->matrices[LEFT]), b = as_blas_sees(p->matrices[RIGHT]);
  const int m = c.rows, k = a.columns, ldc = c.across, lda = most(a.down, a.across), ldb = most(b.down, b.across);
  const int64_t step = parts(c.columns, parts(c.columns, most(1024, BETWEEN_POLLS / m / k)));
  for (int64_t first = 0; first < c.columns && !p->context->poll(p->context); first += step) {
    const int n = least(step, c.columns - first);
    p->gemm(a.down == 1 ? "N" : "T", b.down == 1 ? "N" : "T", &m, &n, &k, &p->factor, data[LEFT], &lda,
            data[RIGHT] + first * b.across, &ldb, &keep, data[TARGET] + first * ldc, &ldc);
  }
}

PLAIN void multiply_all(const plan *p, int64_t first, int64_t end, number *scratch) {
  for (int64_t batch = first; batch < end; batch++) EACH(term, positions(&p->summed)) {
    if (p->context->failed) return;
    number *data[3] = {p->data[0], p->data[1], p->data[2]}, *used[3];
    move_to(data, &p->kept, batch), move_to(data, &p->summed, term);
    EACH(n, 3) {
      const matrix m = p->matrices[n];
      used[n] = m.packed_at < 0 ? data[n] : scratch + m.packed_at;
      if (m.packed_at >= 0) copy_matrix(used[n], as_blas_sees(m), data[n], m);
    }
    multiply(p, used, p->accumulates || term);
    const matrix target = p->matrices[TARGET];
    if (target.packed_at >= 0) copy_matrix(data[TARGET], target, used[TARGET], as_blas_sees(target));
  }
}

/* Whether it is plain that the target's elements are all different: each stride passes all that smaller ones reach. */
PLAIN int keeps_apart(const axes *kept) {
  EACH(k, kept->count) {
    int64_t stride = magnitude(kept->at[k].strides[TARGET]), reach = 0;
    EACH(j, kept->count) {
      const int64_t other = magnitude(kept->at[j].strides[TARGET]);
      if (j != k && other <= stride) reach += other * (kept->at[j].size - 1);
    }
    if (stride <= reach) return 0;
  }
  return 1;
}

PLAIN void merge(axes *loops) {
  EACH(outer, loops->count) EACH(inner, loops->count) {
    axis *a = &loops->at[outer], *b = &loops->at[inner];
    int continues = outer != inner;
    EACH(n, 3) continues &= a->strides[n] == b->strides[n] * b->size;
    if (!continues) continue;
    b->size *= a->size, *a = loops->at[--loops->count];
    return merge(loops);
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

PLAIN void swap_operands(axis *a, int count) {
  EACH(k, count) a[k] = (axis){a[k].size, {a[k].strides[TARGET], a[k].strides[RIGHT], a[k].strides[LEFT]}};
}

/* Returns how many numbers of scratch memory the packed copies need, or -1 if this is no work for BLAS. */
PLAIN int64_t choose_matrices(plan *p) {
  merge(&p->kept), merge(&p->summed);
  axis m = take(&p->kept, RIGHT), n = take(&p->kept, LEFT), k = take(&p->summed, TARGET);
  if ((double)m.size * n.size * k.size < SMALLEST_WORK) return -1;
  if (m.strides[TARGET] != 1) { /* BLAS wants the target by columns, so take the transposed product */
    const axis rows = n;
    number *left = p->data[RIGHT];
    n = m, m = rows, p->data[RIGHT] = p->data[LEFT], p->data[LEFT] = left;
    swap_operands(&m, 1), swap_operands(&n, 1), swap_operands(&k, 1);
    swap_operands(p->kept.at, p->kept.count), swap_operands(p->summed.at, p->summed.count);
  }
  p->matrices[TARGET] = (matrix){m.size, n.size, m.strides[TARGET], n.strides[TARGET]};
  p->matrices[LEFT] = (matrix){m.size, k.size, m.strides[LEFT], k.strides[LEFT]};
  p->matrices[RIGHT] = (matrix){k.size, n.size, k.strides[RIGHT], n.strides[RIGHT]};
  int64_t scratch = 0;
  EACH(j, 3) {
    matrix *one = &p->matrices[j];
    const int fits = is_by_columns(*one) || (j != TARGET && is_by_rows(*one));
    one->packed_at = fits ? -1 : scratch, scratch += fits ? 0 : one->rows * one->columns;
  }
  return scratch;
}

/* `layout` is whether to add to the target, how many axes are kept and summed, then each one's size and strides. */
int dataflow_routine(df_context *context, int64_t threads, const int64_t *layout, void *const *operands) {
  static void *found;
  plan p;
  p.context = context, p.accumulates = layout[0], p.factor = *(const number *)operands[FACTOR];
  EACH(n, 3) p.data[n] = operands[n];
  /* With a factor of 0, BLAS would not look at the operands, and lose their NaNs. */
  if (p.factor == 0 || p.factor - p.factor != 0 || layout[1] + layout[2] > MOST_AXES) return 0;
  p.kept.count = p.summed.count = 0;
  EACH(k, layout[1] + layout[2]) {
    const int64_t *given = layout + 3 + 4 * k;
    axes *loops = k < layout[1] ? &p.kept : &p.summed;
    if (given[0] < 1) return 0;
    if (given[0] > 1) loops->at[loops->count++] = (axis){given[0], {given[1], given[2], given[3]}};
  }
  const int64_t scratch = keeps_apart(&p.kept) ? choose_matrices(&p) : -1;
  if (scratch < 0) return 0;
  if (!(p.gemm = function_named(context, LETTER "gemm", &found))) return 0;

  /* BLAS has threads of its own for large matrices; ours share out many small ones. */
  const int64_t batches = positions(&p.kept);
  const double work = (double)p.matrices[TARGET].rows * p.matrices[TARGET].columns * p.matrices[LEFT].columns;
  const int shares = work <= ONE_THREAD_IN_BLAS && work * batches * positions(&p.summed) >= WORTH_THREADS;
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
