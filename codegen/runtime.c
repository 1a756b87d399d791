/* Compiled once for each toolchain. It matches a call's arguments against plans that Python has checked (see
   binding.py), runs the program without the GIL, and lends it memory, failure reports and signal handling.
   Only CPython's stable ABI is used, declared here so that no development headers are needed. */

#include <pthread.h>
#include <stdio.h>
#include <time.h>

typedef struct PyObject PyObject;
typedef __PTRDIFF_TYPE__ py_size;
typedef struct {
  void *buf;
  PyObject *obj;
  py_size len, itemsize;
  int readonly, ndim;
  char *format;
  py_size *shape, *strides, *suboffsets;
  void *internal;
} Py_buffer;
extern PyObject PyFloat_Type;
int PyGILState_Ensure(void), PyErr_CheckSignals(void), PyList_Append(PyObject *, PyObject *);
int PyObject_GetBuffer(PyObject *, Py_buffer *, int), PyObject_IsInstance(PyObject *, PyObject *);
void PyGILState_Release(int), PyErr_Clear(void), PyBuffer_Release(Py_buffer *), PyEval_RestoreThread(void *);
void PyErr_Fetch(PyObject **, PyObject **, PyObject **), PyErr_NormalizeException(PyObject **, PyObject **, PyObject **);
void Py_DecRef(PyObject *), *PyEval_SaveThread(void);
PyObject *PyTuple_GetItem(PyObject *, py_size), *PyDict_GetItem(PyObject *, PyObject *), *PyErr_Occurred(void);
PyObject *PyLong_FromLongLong(long long);
py_size PyTuple_Size(PyObject *), PyDict_Size(PyObject *);
char *PyBytes_AsString(PyObject *);
long long PyLong_AsLongLong(PyObject *);
double PyFloat_AsDouble(PyObject *);
int omp_get_max_threads(void);

enum { STRIDED_WITH_FORMAT = 0x1c, MOST_FAULT_VALUES = 64, POLL_NANOSECONDS = 50000000 };
enum { BUFFER, INTEGER, REAL, FIXED, FIXED_OR_ABSENT, ABSENT, IGNORED };
enum { ENTRY, PRINTS, MOST_POSITIONAL, PARAMETER_COUNT, PARAMETERS }; /* how a plan starts */

typedef struct {
  df_context shared;
  pthread_t caller;
  int64_t last_poll, value_count, values[MOST_FAULT_VALUES];
  PyObject *report;
} call_context;

typedef union { int8_t i8; int16_t i16; int32_t i32; int64_t i64; float f32; double f64; } number;
typedef struct { Py_buffer view; number scalar; char *low, *high; int held, written; } argument;

/* OpenMP's threads do not survive a fork, and a child that asked for them would wait for ever. */
static int forked;
static void note_fork(void) { forked = 1; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(0, 0, note_fork); }

int64_t dataflow_threads(void) {
#ifdef _OPENMP
  if (!forked) return omp_get_max_threads();
#endif
  return 1;
}

static void fail(df_context *context, int code, int count, const int64_t *values) {
  call_context *call = (call_context *)context;
  if (!__sync_bool_compare_and_swap(&context->failed, 0, code)) return;
  for (; call->value_count < count && call->value_count < MOST_FAULT_VALUES; call->value_count++)
    call->values[call->value_count] = values[call->value_count];
}

static int poll_signals(df_context *context) {
  call_context *call = (call_context *)context;
  if (context->failed || !pthread_equal(pthread_self(), call->caller)) return context->failed;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  int64_t now = time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
  if (!call->last_poll) call->last_poll = now;
  if (now - call->last_poll < POLL_NANOSECONDS) return 0;
  call->last_poll = now;
  int gil = PyGILState_Ensure();
  if (PyErr_CheckSignals()) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyList_Append(call->report, error);
    Py_DecRef(type), Py_DecRef(error), Py_DecRef(traceback);
    __atomic_store_n(&context->failed, DF_INTERRUPTED, __ATOMIC_SEQ_CST);
  }
  PyGILState_Release(gil);
  return context->failed;
}

static void *allocate(int64_t count, int64_t size, int zeroed) {
  int64_t bytes;
  if (count < 0 || __builtin_mul_overflow(count ? count : 1, size, &bytes)) return 0;
  return zeroed ? __builtin_calloc(bytes, 1) : __builtin_malloc(bytes);
}

static int grow(df_queue *queue, int64_t size) {
  if (queue->head) __builtin_memmove(queue->items, queue->items + queue->head * size, queue->length * size);
  queue->head = 0;
  int64_t capacity = 2 * queue->length + 64;
  char *items = __builtin_realloc(queue->items, capacity * size);
  if (items) queue->items = items, queue->capacity = capacity;
  return items != 0;
}

/* Each `take` reads one record of a plan and returns the next, or null if the object does not fit. */

static const int64_t *take_buffer(const int64_t *plan, PyObject *object, argument *into) {
  int64_t written = plan[0], alignment = plan[1], rank = plan[3];
  const int64_t *shape = plan + 4, *strides = shape + rank;
  Py_buffer *view = &into->view;
  if (!into->held && !(into->held = !PyObject_GetBuffer(object, view, STRIDED_WITH_FORMAT))) return 0;
  if (view->ndim != rank || (written && view->readonly) || (view->len && (uint64_t)view->buf % alignment)) return 0;
  if (!view->format || __builtin_strcmp(view->format, (const char *)(plan + 2))) return 0;
  into->written = written, into->low = view->buf, into->high = into->low + view->itemsize;
  for (int axis = 0; axis < rank; axis++) {
    if (view->shape[axis] != shape[axis] || view->strides[axis] != strides[axis]) return 0;
    *(strides[axis] < 0 ? &into->low : &into->high) += strides[axis] * (shape[axis] - 1);
  }
  if (!view->len) into->low = into->high = 0;
  return strides + rank;
}

static const int64_t *take_number(int64_t kind, const int64_t *plan, PyObject *object, number *into) {
  int64_t size = plan[0], least = plan[1], most = plan[2];
  if (kind == REAL && PyObject_IsInstance(object, &PyFloat_Type) == 1) {
    double real = PyFloat_AsDouble(object);
    if (size == 4) into->f32 = real; else into->f64 = real;
    return plan + 3;
  }
  int64_t whole = object ? PyLong_AsLongLong(object) : least;
  if ((whole == -1 && PyErr_Occurred()) || whole < least || whole > most) return 0;
  if (kind == REAL) { if (size == 4) into->f32 = whole; else into->f64 = whole; }
  else if (size == 1) into->i8 = whole;
  else if (size == 2) into->i16 = whole;
  else if (size == 4) into->i32 = whole;
  else into->i64 = whole;
  return plan + 3;
}

static int fits(const int64_t *plan, py_size count, PyObject **objects, argument *arguments, void **pointers) {
  int may_interleave = *plan++;
  for (py_size at = 0; at < count; at++) {
    int64_t kind = *plan++;
    argument *one = &arguments[at];
    one->written = 0, one->low = one->high = 0;
    if (kind == IGNORED || (kind == ABSENT && !objects[at])) continue;
    if (kind == ABSENT) return 0;
    if (!objects[at] && kind != FIXED_OR_ABSENT) return 0;
    plan = kind == BUFFER ? take_buffer(plan, objects[at], one) : take_number(kind, plan, objects[at], &one->scalar);
    if (!plan) return PyErr_Clear(), 0;
    pointers[at] = kind == BUFFER ? one->view.buf : &one->scalar;
  }
  for (py_size a = 0; a < count && !may_interleave; a++)
    for (py_size b = 0; b < count && arguments[a].written; b++)
      if (a != b && arguments[a].low < arguments[b].high && arguments[b].low < arguments[a].high) return 0;
  return 1;
}

static int run(void (*entry)(df_context *, void **), void **pointers, int prints, PyObject *report) {
  call_context call;
  call.shared = (df_context){dataflow_threads(), 0, fail, poll_signals, allocate, grow};
  call.caller = pthread_self(), call.last_poll = call.value_count = 0, call.report = report;
  void *thread = PyEval_SaveThread();
  entry(&call.shared, pointers);
  if (prints) fflush(stdout);
  PyEval_RestoreThread(thread);
  for (int at = 0; at < call.value_count; at++) {
    PyObject *value = PyLong_FromLongLong(call.values[at]);
    if (value) PyList_Append(report, value), Py_DecRef(value);
  }
  return call.shared.failed;
}

/* `program` is (names, plans). Returns 0, a fault's code with its values in `report`, or DF_DECLINED. */
int dataflow_call(uint64_t program, uint64_t positional, uint64_t keywords, uint64_t report) {
  int gil = PyGILState_Ensure(), status = DF_DECLINED;
  PyObject *names = PyTuple_GetItem((PyObject *)program, 0), *plans = PyTuple_GetItem((PyObject *)program, 1);
  py_size count = PyTuple_Size(names), given = PyTuple_Size((PyObject *)positional), found = 0;
  PyObject *objects[count + 1];
  argument arguments[count + 1];
  void *pointers[count + 1], *parameters[count + 1];
  for (py_size at = 0; at < count; at++) {
    objects[at] = at < given ? PyTuple_GetItem((PyObject *)positional, at)
                             : PyDict_GetItem((PyObject *)keywords, PyTuple_GetItem(names, at));
    found += objects[at] != 0;
    arguments[at].held = 0;
  }
  if (found == given + PyDict_Size((PyObject *)keywords))
    for (py_size at = 0; at < PyTuple_Size(plans) && status == DF_DECLINED; at++) {
      int64_t *plan = (int64_t *)PyBytes_AsString(PyTuple_GetItem(plans, at));
      if (given > plan[MOST_POSITIONAL]) continue;
      if (!fits(plan + PARAMETERS + plan[PARAMETER_COUNT], count, objects, arguments, pointers)) continue;
      for (int64_t n = 0; n < plan[PARAMETER_COUNT]; n++) parameters[n] = pointers[plan[PARAMETERS + n]];
      status = run((void (*)(df_context *, void **))plan[ENTRY], parameters, plan[PRINTS], (PyObject *)report);
    }
  for (py_size at = 0; at < count; at++)
    if (arguments[at].held) PyBuffer_Release(&arguments[at].view);
  PyGILState_Release(gil);
  return status;
}
