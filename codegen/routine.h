/* What all routines share. Each defines `dataflow_routine`, which does its work on at most `threads` threads and
   returns 1, or touches nothing and returns 0. */

int dataflow_routine(df_context *context, int64_t threads, const int64_t *layout, void *const *operands);

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) for (int64_t index = 0; index < (count); index++)

/* How hard the compiler works on a function. The first large copy waits for it. */
#ifdef __clang__
#define PLAIN static __attribute__((noinline, minsize))
#define HOT static __attribute__((noinline))
#define VECTORISED static __attribute__((noinline))
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define PLAIN static __attribute__((noinline, optimize("O1")))
#define HOT static __attribute__((noinline, optimize("O2")))
#define VECTORISED static __attribute__((noinline))
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

enum { MOST_AXES = 64 };

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t magnitude(int64_t a) { return most(a, -a); }
INLINE int64_t parts(int64_t whole, int64_t part) { return (whole + part - 1) / part; }
