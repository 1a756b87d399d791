/* What the host's part of a program for a GPU calls. Each function that returns an int gives 0 once the call has
   failed. */

#pragma once
#include "context.h"

/* Filled in by driver.py, from cuGetProcAddress. A device address has the size of a pointer. */
typedef struct {
  int (*push)(void *context);
  int (*pop)(void **context);
  int (*launch)(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared_bytes,
                void *stream, void **parameters, void **extra);
  int (*allocate)(void **memory, uint64_t bytes, void *pool, void *stream);
  int (*free)(void *memory, void *stream);
  int (*fill)(void *memory, unsigned char byte, uint64_t bytes, void *stream);
  int (*download)(void *target, const void *source, uint64_t bytes, void *stream);
  int (*wait)(void *stream);
  void *context, *pool;
  int64_t capacity;
} df_driver;
enum { DF_PUSH, DF_POP, DF_LAUNCH, DF_ALLOCATE, DF_FREE, DF_FILL, DF_DOWNLOAD, DF_WAIT };
enum { DF_DRIVER_FAILED = -100, DF_CUDA_OUT_OF_MEMORY = 2, DF_RESULT_WORDS = 67 };

/* As in device.cuh. */
typedef struct { int64_t launch, code, count, values[61]; } df_fault;
/* Packed by library.py. */
typedef struct { const df_driver *driver; void *const *kernels; void *stream; int64_t (*results)[DF_RESULT_WORDS]; } df_call;
typedef struct { df_call call; df_context *context; df_fault *fault; int64_t launches, checked; int entered; } df_gpu;
typedef struct { df_gpu *gpu; void *memory; } df_held;

static int df_went_well(df_gpu *gpu, int function, int status) {
  if (status) gpu->context->fail(gpu->context, DF_DRIVER_FAILED, 2, (const int64_t[]){function, status});
  return !status;
}

/* Null if there is no room. */
static void *df_allocate(df_gpu *gpu, int64_t count, int64_t size, int zeroed) {
  const df_driver *driver = gpu->call.driver;
  void *memory = 0;
  if (count < 0 || count > driver->capacity / size) return 0;
  int status = driver->allocate(&memory, count ? count * size : 1, driver->pool, gpu->call.stream);
  if (status == DF_CUDA_OUT_OF_MEMORY || !df_went_well(gpu, DF_ALLOCATE, status)) return 0;
  if (zeroed && count) df_went_well(gpu, DF_FILL, driver->fill(memory, 0, count * size, gpu->call.stream));
  return memory;
}

static void df_release(df_held *held) {
  df_gpu *gpu = held->gpu;
  if (held->memory) df_went_well(gpu, DF_FREE, gpu->call.driver->free(held->memory, gpu->call.stream));
}

/* Memory that becomes the caller's, in place of what the slot held. The slot gets its address, type, rank and shape. */
static inline void *df_result(df_gpu *gpu, int slot, char type, int64_t size, int rank, const int64_t *shape, int zeroed) {
  int64_t *words = gpu->call.results[slot], count = 1;
  for (int axis = 0; axis < rank; axis++)
    if (__builtin_mul_overflow(count, shape[axis], &count)) return 0;
  void *memory = df_allocate(gpu, count, size, zeroed);
  df_release(&(df_held){gpu, (void *)words[0]});
  words[0] = (int64_t)memory, words[1] = type, words[2] = rank;
  for (int axis = 0; axis < rank; axis++) words[3 + axis] = shape[axis];
  return memory;
}

static int df_download(df_gpu *gpu, void *target, const void *source, int64_t bytes) {
  const df_driver *driver = gpu->call.driver;
  return df_went_well(gpu, DF_DOWNLOAD, driver->download(target, source, bytes, gpu->call.stream)) &&
         df_went_well(gpu, DF_WAIT, driver->wait(gpu->call.stream));
}

/* If kernels can fail, waits for those that have been launched, and takes over their fault. */
static int df_no_fault(df_gpu *gpu) {
  df_fault fault;
  if (gpu->fault && !gpu->context->failed && gpu->checked < gpu->launches) {
    gpu->checked = gpu->launches;
    if (df_download(gpu, &fault, gpu->fault, sizeof fault) && fault.launch)
      gpu->context->fail(gpu->context, fault.code, fault.count, fault.values);
  }
  return !gpu->context->failed;
}

static inline int df_fetch(df_gpu *gpu, void *target, const void *source, int64_t bytes) {
  return df_no_fault(gpu) && df_download(gpu, target, source, bytes);
}

static int df_launch(df_gpu *gpu, int kernel, const int64_t *grid, const int64_t *block, void **parameters) {
  if (gpu->context->failed || grid[0] < 1 || grid[1] < 1 || grid[2] < 1) return !gpu->context->failed;
  gpu->launches++;
  return df_went_well(gpu, DF_LAUNCH, gpu->call.driver->launch(gpu->call.kernels[kernel], grid[0], grid[1], grid[2],
                                                               block[0], block[1], block[2], 0, gpu->call.stream, parameters, 0));
}

static int df_begin(df_gpu *gpu, int with_faults) {
  gpu->entered = df_went_well(gpu, DF_PUSH, gpu->call.driver->push(gpu->call.driver->context));
  if (gpu->entered && with_faults && !(gpu->fault = df_allocate(gpu, 1, sizeof(df_fault), 1)))
    gpu->context->fail(gpu->context, DF_NO_MEMORY, 0, 0);
  return !gpu->context->failed;
}

static void df_end(df_gpu *gpu) {
  void *popped;
  if (!gpu->entered) return;
  df_no_fault(gpu);
  df_release(&(df_held){gpu, gpu->fault});
  df_went_well(gpu, DF_POP, gpu->call.driver->pop(&popped));
}

static inline int64_t df_power_of_two(int64_t value) { return value < 2 ? 1 : (int64_t)2 << (63 - __builtin_clzll(value - 1)); }
