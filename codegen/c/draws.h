/* What the samplers share. A routine is one sampler, which the macro CHOSEN names: see draws.py.

   The operands are the generator's slot, a vector for the draws, and the parameters. A sampler declines parameters
   that are wrong or unusual before it draws anything. Python then draws, or raises its own error. */

#pragma once
#include "routine.h"
#include "twister.h"

double log(double), log1p(double), exp(double), pow(double, double), sin(double), cos(double);
#define sqrt __builtin_sqrt

#define REAL(position) (*(const double *)operands[2 + position])
#define WHOLE(position) (*(const int64_t *)operands[2 + position])
#define COUNT layout[0]
#define INDICES ((int64_t *)operands[1])
#define FINITE __builtin_isfinite
#define NON_NEGATIVE(x) ((x) >= 0 && !__builtin_signbit(x))

#define SAMPLER(name) \
  static inline DF_UNUSED int name(const df_stream *stream, const int64_t *layout, void *const *operands)

/* A sampler whose draws are independent. A single one skips setting up the loop. */
#define REPEATED(name, type, is_usual, value)                                      \
  SAMPLER(name) {                                                                  \
    if (!(is_usual)) return 0;                                                     \
    if (__builtin_expect(COUNT == 1, 1)) return *(type *)operands[1] = (value), 1; \
    EACH(at, COUNT) ((type *)operands[1])[at] = (value);                           \
    return 1;                                                                      \
  }

#define SWAP(size, first, second)                                                                  \
  do {                                                                                             \
    char kept[16];                                                                                 \
    __builtin_memcpy(kept, first, size), __builtin_memmove(first, second, size);                   \
    __builtin_memcpy(second, kept, size);                                                          \
  } while (0)

/* Fisher and Yates. `partner` is an expression for a position from 0 to `last`. */
#define SHUFFLE(items, count, stride, size, partner)                                               \
  for (int64_t last = (count) - 1; last > 0; last--) {                                             \
    char *own = (char *)(items) + last * (stride) * (size);                                        \
    char *other = (char *)(items) + (int64_t)(partner) * (stride) * (size);                        \
    if ((size) == 8) SWAP(8, own, other);                                                          \
    else if ((size) == 4) SWAP(4, own, other);                                                     \
    else SWAP(size, own, other);                                                                   \
  }

enum { FEW = 64 }; /* so many items may be kept on the stack, and searched one by one */

static inline int is_among(int64_t value, const int64_t *items, int64_t count) {
  EACH(at, count) if (items[at] == value) return 1;
  return 0;
}

/* How many of some rising values do not exceed the given one. */
static inline int64_t bisect(const double *values, int64_t count, double value) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (value < values[middle]) count = middle;
    else low = middle + 1;
  }
  return low;
}

/* The running sums of the first parameter, a vector, in `few` or in new memory. Null if a weight is negative. */
static inline double *running_sums(const int64_t *layout, void *const *operands, double *few) {
  const double *weights = operands[2];
  const int64_t count = layout[2], stride = layout[3];
  EACH(at, count) if (!(weights[at * stride] >= 0)) return 0;
  double *sums = !count ? 0 : count <= FEW ? few : __builtin_malloc(count * sizeof *sums), sum = 0;
  EACH(at, sums ? count : 0) sums[at] = sum += weights[at * stride];
  return sums;
}

#ifdef CHOSEN
SAMPLER(CHOSEN);

int dataflow_routine(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  df_drawing_context *call = (df_drawing_context *)context;
  const df_stream *stream = context ? 0 : operands[0]; /* the trial in draws.py passes the stream itself */
  const int64_t slot = *(const int64_t *)operands[0];
  for (int64_t at = 0; !stream && at < call->held_count; at++)
    if (call->held[at].slot == slot) stream = &call->held[at].stream;
  if (__builtin_expect(!stream, 0) && !(stream = call->hold(context, slot))) return 0;
  return CHOSEN(stream, layout, operands);
}
#endif
