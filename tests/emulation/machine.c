/* Built as libcuda.so.1: the way into the emulated driver (driver.py), and the threads of a launch.

   Each thread that waits has a stack of its own. Warps run one at a time, each as far as it can get, and blocks and
   threads start from the last: so whatever relies on an order that no barrier enforces goes wrong. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <ucontext.h>

void *(*find_function)(const char *name, int version);

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
  *function = __builtin_strcmp(name, "cuGetProcAddress") ? find_function(name, version) : (void *)cuGetProcAddress_v2;
  if (status) *status = !*function;
  return 0;
}

enum { FINE, BAD_ACCESS, UNDEFINED_BEHAVIOUR, PARTIAL_BARRIER, PARTIAL_SHUFFLE, MISALIGNED_ATOMIC };
enum { NEW, RUNNING, AT_BARRIER, AT_SHUFFLE, DONE, MOST_THREADS = 1024, STACK_BYTES = 256 << 10 };

struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
int64_t atomics, shuffles, barriers;
static struct { ucontext_t context; int state, lane; unsigned value, received; void *place; } threads[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES];
static ucontext_t scheduler;
static sigjmp_buf escape;
static int current, stacks_used;
static void (*kernel)(void **), **parameters;

static void become(int thread) {
  current = thread, threads[thread].state = RUNNING;
  threadIdx.x = thread % blockDim.x, threadIdx.y = thread / blockDim.x % blockDim.y, threadIdx.z = thread / blockDim.x / blockDim.y;
}

/* A stack whose thread ends serves the next one, so a kernel without barriers never switches. */
static void start(void) {
  for (;; become(current - 1)) {
    kernel(parameters);
    threads[current].state = DONE;
    if (current == 0 || threads[current - 1].state != NEW) return;
  }
}

static void resume(int thread) {
  ucontext_t *context = &threads[thread].context;
  if (threads[thread].state == NEW) {
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stacks[stacks_used++], .ss_size = STACK_BYTES}, context->uc_link = &scheduler;
    makecontext(context, start, 0);
  }
  become(thread);
  swapcontext(&scheduler, context);
}

static void wait_at(int state, void *place) {
  threads[current].state = state, threads[current].place = place;
  swapcontext(&threads[current].context, &scheduler);
}

void __syncthreads(void) { wait_at(AT_BARRIER, __builtin_return_address(0)); }

unsigned emulated_shuffle(unsigned mask, unsigned value, int lane) {
  if (mask != 0xffffffff || lane < 0 || lane > 31) siglongjmp(escape, PARTIAL_SHUFFLE);
  threads[current].value = value, threads[current].lane = lane;
  wait_at(AT_SHUFFLE, __builtin_return_address(0));
  return threads[current].received;
}

void emulated_atomic(const void *address, int size) {
  if ((uint64_t)address % size) siglongjmp(escape, MISALIGNED_ATOMIC);
  atomics++;
}

static int count_like(int first, int end, int state, void *place) {
  int count = 0;
  for (int thread = first; thread < end; thread++) count += threads[thread].state == state && (!place || threads[thread].place == place);
  return count;
}

/* Until all its threads have ended or stand at a barrier. */
static void run_warp(int first, int end) {
  for (;; shuffles++) {
    for (int thread = end - 1; thread >= first; thread--)
      if (threads[thread].state == NEW || threads[thread].state == RUNNING) resume(thread);
    if (!count_like(first, end, AT_SHUFFLE, 0)) return;
    if (count_like(first, end, AT_SHUFFLE, threads[first].place) != 32) siglongjmp(escape, PARTIAL_SHUFFLE);
    for (int thread = first; thread < end; thread++)
      threads[thread].received = threads[first + threads[thread].lane].value, threads[thread].state = RUNNING;
  }
}

static void run_block(int count) {
  for (int thread = stacks_used = 0; thread < count; thread++) threads[thread].state = NEW;
  for (;; barriers++) {
    for (int first = (count - 1) / 32 * 32; first >= 0; first -= 32) run_warp(first, first + 32 < count ? first + 32 : count);
    if (count_like(0, count, DONE, 0) == count) return;
    if (count_like(0, count, AT_BARRIER, threads[0].place) != count) siglongjmp(escape, PARTIAL_BARRIER);
    for (int thread = 0; thread < count; thread++) threads[thread].state = RUNNING;
  }
}

static void on_signal(int signal) { siglongjmp(escape, signal == SIGSEGV || signal == SIGBUS ? BAD_ACCESS : UNDEFINED_BEHAVIOUR); }

int run_grid(void (*run)(void **), void (*poison)(void), void **addresses, const unsigned *sizes) {
  static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
  struct sigaction usual[5], ours = {.sa_handler = on_signal};
  for (int at = 0; at < 5; at++) sigaction(signals[at], &ours, &usual[at]);
  kernel = run, parameters = addresses;
  __builtin_memcpy(&gridDim, sizes, sizeof gridDim), __builtin_memcpy(&blockDim, sizes + 3, sizeof blockDim);
  int outcome = sigsetjmp(escape, 1);
  for (blockIdx.z = gridDim.z; outcome == FINE && blockIdx.z--;)
    for (blockIdx.y = gridDim.y; blockIdx.y--;)
      for (blockIdx.x = gridDim.x; blockIdx.x--;) poison(), run_block(blockDim.x * blockDim.y * blockDim.z);
  for (int at = 0; at < 5; at++) sigaction(signals[at], &usual[at], 0);
  return outcome;
}
