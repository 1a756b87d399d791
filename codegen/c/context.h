/* What every program and routine starts with. It includes no system header: those take longer to compile than most
   programs do. */

#pragma once

typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;

/* A product that no sum may absorb. See multiply_add.py. */
#if __GNUC__ == 12 && !defined __clang__
#define DF_ROUNDED(product) __builtin_assoc_barrier(product)
#else
#define DF_ROUNDED(product) (product)
#endif

/* Before a loop: no iteration touches memory that another writes. */
#ifdef __clang__
#define DF_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define DF_INDEPENDENT _Pragma("GCC ivdep")
#endif
#define DF_UNUSED __attribute__((unused))

typedef struct { char *items; int64_t head, length, capacity; } df_queue;
typedef struct { df_queue *at; int64_t count; } df_queues;

/* One call's link to the runtime. After a failure, every function returns as soon as it can. */
typedef struct df_context df_context;
struct df_context {
  int64_t threads;
  volatile int failed;
  void (*fail)(df_context *, int code, int count, const int64_t *values);
  int (*poll)(df_context *);
  void *(*allocate)(int64_t count, int64_t size, int zeroed);
  int (*grow)(df_queue *, int64_t size);
  void *(*routine)(df_context *, const char *name); /* see routines.py; null if there is none, or if asking failed */
  void *(*result)(df_context *, int slot, const char *dtype, int zeroed, int rank, const int64_t *shape); /* an array */
  int (*begin_part)(df_context *, int64_t part); /* of a parallel loop; 0 if an earlier part has failed */
  int (*must_stop)(df_context *); /* 0 unless this part or an earlier one has failed: it may yet fail itself, and first */
};
#define DF_AFTER_ALL_PARTS __INT64_MAX__
#define DF_MUST_STOP(context) ((context)->failed && (context)->must_stop(context))
enum { DF_PYTHON_RAISED = -2, DF_NO_MEMORY = -3 };

/* Defines `caller`, which looks a routine up on its first use. It gives 0 if the routine is missing or declines. */
#define DF_ROUTINE(caller, name)                                                                            \
  static int caller(df_context *context, int64_t threads, const int64_t *layout, void *const *operands) {   \
    static void *found;                                                                                     \
    __typeof__(&caller) routine = __atomic_load_n(&found, __ATOMIC_ACQUIRE);                                \
    if (!routine && context->routine && (routine = context->routine(context, name)))                        \
      __atomic_store_n(&found, (void *)routine, __ATOMIC_RELEASE);                                          \
    return (routine && routine(context, threads, layout, operands)) || DF_MUST_STOP(context);               \
  }

/* Lies just before the memory that `allocate` gives, which starts a cache line. */
typedef struct df_block { void (*release)(struct df_block *); void *start; int64_t bytes; } df_block;

/* Takes the address of a variable that holds what `allocate` gave, as a cleanup function must. */
static inline void df_free(void *variable) {
  df_block *memory = *(void **)variable;
  if (memory) memory[-1].release(memory - 1);
}
static inline void df_free_queues(df_queues *queues) {
  for (int64_t n = 0; queues->at && n < queues->count; n++) __builtin_free(queues->at[n].items);
  void *memory = queues->at;
  df_free(&memory);
}
