/* target (+)= factor * ((x * left) * (y * right)) over any number of axes, as product.c and tiles.c both see it. */

#pragma once
#include "number.h"

enum { TARGET, LEFT, RIGHT, FACTOR }; /* the operands; x and y follow */

typedef struct { int64_t size, strides[3]; } axis;
typedef struct { int count; axis at[MOST_AXES]; } axes;

typedef struct {
  df_context *context;
  axes kept, summed;
  number *data[3], factor;
  int accumulates;
  void *scaled[3]; /* the memory of operands that had a factor of their own */
} contraction;

static int64_t positions(const axes *loops) {
  int64_t count = 1;
  EACH(k, loops->count) count *= loops->at[k].size;
  return count;
}

PLAIN void move_to(number **data, const axes *loops, int64_t position) {
  EACH(k, loops->count) {
    EACH(n, 3) data[n] += position % loops->at[k].size * loops->at[k].strides[n];
    position /= loops->at[k].size;
  }
}

PLAIN void swap_operands(axis *a, int count) {
  EACH(k, count) a[k] = (axis){a[k].size, {a[k].strides[TARGET], a[k].strides[RIGHT], a[k].strides[LEFT]}};
}

PLAIN void transpose(contraction *p) {
  number *left = p->data[RIGHT];
  p->data[RIGHT] = p->data[LEFT], p->data[LEFT] = left;
  swap_operands(p->kept.at, p->kept.count), swap_operands(p->summed.at, p->summed.count);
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

VECTORISED void scale_row(number *restrict to, const number *restrict from, int64_t count, int64_t stride, number scale) {
  if (stride == 1) EACH(k, count) to[k] = scale * from[k];
  else EACH(k, count) to[k] = scale * from[k * stride];
}

/* The cleanup function of any struct that starts with a contraction. */
static void release(void *plan) { EACH(n, 3) df_free(&((contraction *)plan)->scaled[n]); }

/* Lists the axes along which an operand moves, from the shortest stride on. Returns how many there are. */
PLAIN int64_t moving_axes(contraction *p, int n, axis **moving) {
  int64_t rank = 0;
  EACH(k, p->kept.count + p->summed.count) {
    axis *a = k < p->kept.count ? &p->kept.at[k] : &p->summed.at[k - p->kept.count];
    if (!a->strides[n]) continue;
    int64_t at = rank++;
    for (; at && magnitude(moving[at - 1]->strides[n]) > magnitude(a->strides[n]); at--) moving[at] = moving[at - 1];
    moving[at] = a;
  }
  return rank;
}

/* Whether an element is so large that a sum of 2^40 of its squares would overflow. */
VECTORISED int row_has_huge(const number *from, int64_t count, int64_t stride) {
  int found = 0;
  EACH(k, count) {
    const number x = from[k * stride];
    found |= (__real__ x * __real__ x + __imag__ x * __imag__ x) * 0x1p40f == __builtin_inff();
  }
  return found;
}

PLAIN int has_huge(const number *from, int n, axis *const *moving, int64_t rank) {
  if (rank < 2) return rank ? row_has_huge(from, moving[0]->size, moving[0]->strides[n]) : row_has_huge(from, 1, 0);
  EACH(k, moving[rank - 1]->size)
    if (has_huge(from + k * moving[rank - 1]->strides[n], n, moving, rank - 1)) return 1;
  return 0;
}

/* A factor below 1 may be what keeps the program's sum from overflowing. The routines apply it after summing. */
PLAIN int needs_factor_first(contraction *p, int n) {
  axis *moving[MOST_AXES];
  const int shrinks = __real__ p->factor * __real__ p->factor + __imag__ p->factor * __imag__ p->factor < 1;
  return shrinks && has_huge(p->data[n], n, moving, moving_axes(p, n, moving));
}

/* Puts `scale * operand` in the operand's place. Taken out of the sum, the scale might come too late to stop an overflow. */
PLAIN int scale_operand(contraction *p, int n, number scale) {
  if (scale == 1) return 1;
  axis *moving[MOST_AXES], still = {.size = 1};
  int64_t rank = moving_axes(p, n, moving), count = 1;
  EACH(k, rank) if (__builtin_mul_overflow(count, moving[k]->size, &count)) return 0;
  number *copy = p->scaled[n] = p->context->allocate(count, sizeof(number), 0);
  if (!copy) return 0;
  const axis row = *(rank ? moving[0] : &still);
  EACH(number_of_row, count / row.size) {
    const number *from = p->data[n];
    for (int64_t k = 1, rest = number_of_row; k < rank; rest /= moving[k++]->size)
      from += rest % moving[k]->size * moving[k]->strides[n];
    scale_row(copy + number_of_row * row.size, from, row.size, row.strides[n], scale);
  }
  for (int64_t k = 0, stride = 1; k < rank; stride *= moving[k++]->size) moving[k]->strides[n] = stride;
  p->data[n] = copy;
  return 1;
}

/* `layout` is whether to add to the target, how many axes are kept and summed, then each one's size and strides.
   Returns whether the order of the work makes no difference. Either way, `release` must follow. */
PLAIN int read_contraction(contraction *p, df_context *context, const int64_t *layout, void *const *operands) {
  p->context = context, p->accumulates = layout[0], p->factor = *(const number *)operands[FACTOR];
  EACH(n, 3) p->data[n] = operands[n], p->scaled[n] = 0;
  /* With a factor of 0, BLAS would not look at the operands, and lose their NaNs. */
  if (p->factor == 0 || p->factor - p->factor != 0 || layout[1] + layout[2] > MOST_AXES) return 0;
  p->kept.count = p->summed.count = 0;
  EACH(k, layout[1] + layout[2]) {
    const int64_t *given = layout + 3 + 4 * k;
    axes *loops = k < layout[1] ? &p->kept : &p->summed;
    if (given[0] < 1) return 0;
    if (given[0] > 1) loops->at[loops->count++] = (axis){given[0], {given[1], given[2], given[3]}};
  }
  if (!keeps_apart(&p->kept)) return 0;
  merge(&p->kept), merge(&p->summed);
  for (int n = LEFT; n <= RIGHT; n++)
    if (!scale_operand(p, n, *(const number *)operands[FACTOR + n]) || needs_factor_first(p, n)) return 0;
  return 1;
}
