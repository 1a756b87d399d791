/* What all routines share. Each defines `dataflow_routine`, which does its work on at most `threads` threads and
   returns 1, or declines: it returns 0, and has changed nothing that it reads. */

#pragma once
#include "context.h"

int dataflow_routine(df_context *context, int64_t threads, const int64_t *layout, void *const *operands);

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) for (int64_t index = 0; index < (int64_t)(count); index++)

/* How hard the compiler works on a function. The first large copy waits for it. */
#ifdef __clang__
#define PLAIN static __attribute__((noinline, minsize))
#define HOT static __attribute__((noinline))
#else
#define PLAIN static __attribute__((noinline, optimize("O1")))
#define HOT static __attribute__((noinline, optimize("O2")))
#endif
#define VECTORISED static __attribute__((noinline))

enum { MOST_AXES = 64, LARGEST_INT = 0x7fffffff };

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t magnitude(int64_t a) { return most(a, -a); }
INLINE int64_t parts(int64_t whole, int64_t part) { return (whole + part - 1) / part; }
