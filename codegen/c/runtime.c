/* Compiled once for each toolchain. It matches a call's arguments against plans that
   Python has checked (see plans.py), runs the program without the GIL, and handles its failures and signals. */

/* First, since it chooses what the system's headers declare. */
#include "memory.h"

#include "locks.h"
#include "plan.h"
#include "python.h"

#include <stdio.h>
#include <time.h>

/* Threads */

int dataflow_one_thread; /* set from Python, in the child of a fork */

/* 0 if there is no OpenMP. */
int dataflow_threads(void) {
#ifdef _OPENMP
  return dataflow_one_thread ? 1 : omp_get_max_threads();
#else
  return 0;
#endif
}

/* What a running program may ask for */

enum { POLL_NANOSECONDS = 50000000 };

/* A new tuple, or null with an exception set. */
static PyObject *integers(py_size count, const int64_t *values) {
  PyObject *tuple = PyTuple_New(count);
  for (py_size at = 0; tuple && at < count; at++) {
    PyObject *item = PyLong_FromLongLong(values[at]);
    if (!item || PyTuple_SetItem(tuple, at, item)) return Py_DecRef(tuple), (PyObject *)0;
  }
  return tuple;
}

/* Of the failures in a parallel loop, that of the first part counts, whichever thread comes to its own first. */
static __thread int64_t current_part;

static int must_stop(df_context *context) {
  const int failed = __atomic_load_n(&context->failed, __ATOMIC_ACQUIRE);
  if (failed <= 0) return failed < 0;
  return current_part >= __atomic_load_n(&((call_context *)context)->failed_part, __ATOMIC_RELAXED);
}

static int begin_part(df_context *context, int64_t part) {
  let_go((call_context *)context); /* other threads may need the GIL */
  current_part = part;
  return !must_stop(context);
}

static void fail(df_context *context, int code, int count, const int64_t *values) {
  call_context *call = (call_context *)context;
  while (__atomic_exchange_n(&call->lock, 1, __ATOMIC_ACQUIRE)) {}
  const int before = context->failed;
  if (!before || (before > 0 && current_part < call->failed_part)) {
    __atomic_store_n(&call->failed_part, current_part, __ATOMIC_RELAXED);
    for (call->value_count = 0; call->value_count < count && call->value_count < MOST_FAULT_VALUES; call->value_count++)
      call->values[call->value_count] = values[call->value_count];
    __sync_bool_compare_and_swap(&context->failed, before, code); /* unless Python has raised meanwhile */
  }
  __atomic_store_n(&call->lock, 0, __ATOMIC_RELEASE);
}

/* Taking the GIL can mean waiting for another thread, so it is done rarely. */
static int poll_signals(df_context *context) {
  call_context *call = (call_context *)context;
  if (context->failed || !pthread_equal(pthread_self(), call->caller)) return must_stop(context);
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  int64_t now = time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
  if (!call->last_poll) call->last_poll = now;
  if (now - call->last_poll < POLL_NANOSECONDS) return 0;
  call->last_poll = now;
  int gil = enter_python(call);
  if (PyErr_CheckSignals()) fail_with_exception(call);
  PyGILState_Release(gil);
  return must_stop(context);
}

/* The routine "python": see callbacks.py. Its first operand describes the function. */
static int call_python(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  int gil = enter_python((call_context *)context);
  PyObject *module = PyImport_ImportModule("codegen.callbacks");
  PyObject *done = module ? PyObject_CallMethod(module, "call", "snn", operands[0], layout, operands + 1) : 0;
  const int is_done = done && PyLong_AsLongLong(done);
  if (!done) fail_with_exception((call_context *)context);
  Py_DecRef(module), Py_DecRef(done);
  PyGILState_Release(gil);
  return is_done;
}

/* A result whose size only the run knows. Null if NumPy cannot make it, which the program then reports. */
static void *new_result(df_context *context, int slot, const char *dtype, int zeroed, int rank, const int64_t *shape) {
  int gil = PyGILState_Ensure();
  void *address = 0;
  PyObject *numpy = PyImport_ImportModule("numpy"), *sizes = numpy ? integers(rank, shape) : 0;
  PyObject *array = sizes ? PyObject_CallMethod(numpy, zeroed ? "zeros" : "empty", "Os", sizes, dtype) : 0;
  if (!array || PyList_SetItem(((call_context *)context)->results, slot, array) || !find_memory(array, &address))
    PyErr_Clear();
  Py_DecRef(numpy), Py_DecRef(sizes);
  PyGILState_Release(gil);
  return address;
}

static void *find_routine(df_context *context, const char *name) {
  if (!__builtin_strcmp(name, "python")) return (void *)call_python;
  if (!__builtin_strcmp(name, "object")) return (void *)call_object;
  if (!__builtin_strcmp(name, "share")) return (void *)share_array;
  int gil = PyGILState_Ensure();
  PyObject *module = PyImport_ImportModule("codegen.routines");
  PyObject *found = module ? PyObject_CallMethod(module, "address", "s", name) : 0;
  void *address = found ? PyLong_AsVoidPtr(found) : 0;
  if (PyErr_Occurred()) fail_with_exception((call_context *)context);
  Py_DecRef(module), Py_DecRef(found);
  PyGILState_Release(gil);
  return address;
}

/* Matching arguments. Each `take` reads one record of a plan, and returns the next, or null if it does not fit. */

enum { WORDS, TYPES, MAKE_RESULTS }; /* the items of a `plans.Plan` */
enum { UNKNOWN = -1 };

/* The first to say what a size is sets it, and the others must agree. */
static int agrees(argument *size, int64_t value) {
  if (size->size == UNKNOWN) size->size = value;
  return value >= 0 && size->size == value;
}

static int take_view(const buffer_record *record, argument *into) {
  Py_buffer *view = &into->view;
  if (!into->held && !(into->held = !PyObject_GetBuffer(into->object, view, PyBUF_STRIDES | PyBUF_FORMAT))) return 0;
  if (view->ndim != record->rank || (view->ndim && !view->strides) || (record->written && view->readonly)) return 0;
  if (view->len && ((uint64_t)view->buf & (record->alignment - 1))) return 0;
  if (!view->format || __builtin_strcmp(view->format, (const char *)&record->format)) return 0;
  into->written = record->written, into->address = view->buf;
  if (view->len) into->low = view->buf, into->high = into->low + view->itemsize;
  for (int axis = 0; view->len && axis < view->ndim; axis++)
    *(view->strides[axis] < 0 ? &into->low : &into->high) += view->strides[axis] * (view->shape[axis] - 1);
  return 1;
}

static const void *take_exact_axes(const exact_axis *rule, const Py_buffer *view) {
  for (int axis = 0; axis < view->ndim; axis++, rule++)
    if (view->shape[axis] != rule->length || view->strides[axis] != rule->stride) return 0;
  return rule;
}

static const void *take_packed_axes(const packed_axis *rules, const Py_buffer *view, argument *all) {
  py_size stride = view->itemsize;
  for (int axis = view->ndim - 1; axis >= 0; stride *= view->shape[axis--]) {
    const packed_axis *rule = rules + axis;
    const int64_t length = view->shape[axis], size = length - rule->extra;
    if (view->len && length > 1 && view->strides[axis] != stride) return 0;
    if (size > rule->most || !(rule->size < 0 ? size == 0 : agrees(&all[rule->size], size))) return 0;
  }
  return rules + view->ndim;
}

static const void *take_integer(const integer_record *record, argument *into) {
  const int64_t value = PyLong_AsLongLong(into->object);
  if ((value == -1 && PyErr_Occurred()) || value < record->least || value > record->most) return 0;
  if (record->width == 1) into->scalar.i8 = value;
  else if (record->width == 2) into->scalar.i16 = value;
  else if (record->width == 4) into->scalar.i32 = value;
  else into->scalar.i64 = value;
  return record + 1;
}

static const void *take_floats(const float_record *record, double real, double imaginary, number *into) {
  if (real == -1 && PyErr_Occurred()) return 0;
  if (record->width == 8) return into->f64[0] = real, into->f64[1] = imaginary, record + 1;
  into->f32[0] = real, into->f32[1] = imaginary;
  return __builtin_fabs(real) > __FLT_MAX__ || __builtin_fabs(imaginary) > __FLT_MAX__ ? 0 : record + 1;
}

static const void *take(const void *record, PyObject *type, argument *into, argument *all) {
  const bare_record *bare = record;
  const absent_record *absent = record;
  const buffer_record *buffer = record;
  PyObject *object = into->object;
  into->written = 0, into->low = into->high = 0, into->address = &into->scalar;
  if (bare->kind == ABSENT) return into->scalar.i64 = absent->value, object ? 0 : absent + 1;
  if (bare->kind == SIZE) into->address = &into->size;
  if (bare->kind == SIZE && !object) return bare + 1;
  if (into->type != type) return 0;
  switch (bare->kind) {
    case SIZE: return agrees(into, PyLong_AsLongLong(object)) ? bare + 1 : 0;
    case BUFFER: return take_view(buffer, into) ? take_exact_axes((const void *)(buffer + 1), &into->view) : 0;
    case PACKED: return take_view(buffer, into) ? take_packed_axes((const void *)(buffer + 1), &into->view, all) : 0;
    case INTEGER: return take_integer(record, into);
    case REAL: return take_floats(record, PyFloat_AsDouble(object), 0, &into->scalar);
    case COMPLEX:
      return take_floats(record, PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object), &into->scalar);
    default: return bare + 1;
  }
}

/* What follows a plan's header. They are macros because the runtime is compiled without optimisation. */
#define SOURCES(plan) ((const int64_t *)((plan) + 1))
#define SIZES(plan) (SOURCES(plan) + (plan)->parameter_count)
#define RECORDS(plan) (SIZES(plan) + (plan)->size_count)

static int fits(const plan_header *plan, PyObject *types, py_size count, argument *arguments) {
  const void *record = RECORDS(plan);
  for (py_size at = 0; at < count; at++) arguments[at].size = UNKNOWN;
  for (py_size at = 0; at < count; at++)
    if (!(record = take(record, PyTuple_GetItem(types, at), &arguments[at], arguments))) return PyErr_Clear(), 0;
  for (py_size a = 0; a < count && !plan->may_overlap; a++)
    for (py_size b = 0; b < count && arguments[a].written; b++)
      if (a != b && arguments[a].low < arguments[b].high && arguments[b].low < arguments[a].high) return 0;
  return 1;
}

/* Running */

static void raise_fault(PyObject *fault_type, const call_context *call) {
  int64_t values[1 + MOST_FAULT_VALUES] = {call->shared.failed};
  __builtin_memcpy(values + 1, call->values, call->value_count * sizeof *values);
  PyObject *details = integers(1 + call->value_count, values);
  if (details) PyErr_SetObject(fault_type, details);
  Py_DecRef(details);
}

/* Returns whether all went well; if not, an exception is set. */
static int run(const plan_header *plan, const argument *given, py_size count, PyObject *results, PyObject *fault_type) {
  void *parameters[plan->parameter_count + 1];
  for (int64_t at = 0; at < plan->parameter_count; at++) {
    int64_t source = SOURCES(plan)[at];
    if (source < count) parameters[at] = source < 0 ? (void *)~source : given[source].address;
    else if (!find_memory(PyList_GetItem(results, source - count), &parameters[at])) return 0;
  }
  int64_t threads = dataflow_threads();
  call_context call;
  call.shared = (df_context){
      .threads = !threads ? 1 : threads < plan->most_threads ? threads : plan->most_threads,
      .fail = fail, .poll = poll_signals, .allocate = allocate, .grow = grow, .routine = find_routine,
      .result = new_result, .begin_part = begin_part, .must_stop = must_stop,
  };
  call.caller = pthread_self(), call.results = results, call.last_poll = call.value_count = 0, call.error_type = 0;
  call.lock = call.failed_part = 0;
  call.arguments = given, call.argument_count = count, call.slots = 0, call.shared_arrays = 0;
  call.drawing.hold = hold, call.drawing.held_count = 0;
  __builtin_memset(call.descriptions, 0, sizeof call.descriptions);
  void *thread = PyEval_SaveThread();
  ((void (*)(df_context *, void **))plan->entry)(&call.shared, parameters);
  let_go(&call);
  if (plan->prints) fflush(stdout);
  PyEval_RestoreThread(thread);
  forget_generators(&call);
  if (call.error_type) PyErr_Restore(call.error_type, call.error, call.traceback);
  else if (call.shared.failed) raise_fault(fault_type, &call);
  return !call.shared.failed;
}

/* See `Results` in plans.py. */
static PyObject *make_results(PyObject *make, const plan_header *plan, const argument *arguments) {
  if (make == NONE) return PyTuple_New(0);
  int64_t values[plan->size_count + 1];
  for (int64_t at = 0; at < plan->size_count; at++) values[at] = *(int64_t *)arguments[SIZES(plan)[at]].address;
  PyObject *sizes = integers(plan->size_count, values), *results = sizes ? PyObject_CallObject(make, sizes) : 0;
  Py_DecRef(sizes);
  return results;
}

static PyObject *run_first_fit(PyObject *plans, py_size count, argument *arguments, PyObject *fault_type) {
  for (py_size n = 0, plan_count = PyTuple_Size(plans); n < plan_count; n++) {
    PyObject *items = PyTuple_GetItem(plans, n);
    const plan_header *plan = (const plan_header *)PyBytes_AsString(PyTuple_GetItem(items, WORDS));
    if (!fits(plan, PyTuple_GetItem(items, TYPES), count, arguments)) continue;
    PyObject *results = make_results(PyTuple_GetItem(items, MAKE_RESULTS), plan, arguments);
    if (results == NONE || (results && run(plan, arguments, count, results, fault_type))) return results;
    return Py_DecRef(results), (PyObject *)0;
  }
  return Py_BuildValue("");
}

/* call(plans, names, most_positional, args, kwargs): see `Library.call`. */
static PyObject *call(PyObject *fault_type, PyObject *const *items, DF_UNUSED py_size item_count) {
  PyObject *plans = items[0], *names = items[1], *args = items[3], *kwargs = items[4];
  py_size count = PyTuple_Size(names), given = PyTuple_Size(args), unmatched = PyDict_Size(kwargs);
  if (given > PyLong_AsLongLong(items[2])) return Py_BuildValue("");
  argument arguments[count + 1];
  for (py_size at = 0; at < count; at++) {
    argument *one = &arguments[at];
    if (at < given) one->object = PyTuple_GetItem(args, at);
    else if ((one->object = unmatched ? PyDict_GetItem(kwargs, PyTuple_GetItem(names, at)) : 0)) unmatched--;
    one->type = one->object ? PyObject_Type(one->object) : 0, one->held = 0;
  }
  PyObject *results = unmatched ? Py_BuildValue("") : run_first_fit(plans, count, arguments, fault_type);
  for (py_size at = 0; at < count; at++) {
    if (arguments[at].held) PyBuffer_Release(&arguments[at].view);
    Py_DecRef(arguments[at].type);
  }
  return results;
}

/* Hands Python `call` as a built-in function, which costs far less to reach than one through cffi. */
void dataflow_append_caller(PyObject *list, PyObject *fault_type) {
  static PyMethodDef definition = {"call", (void *)call, METH_FASTCALL, 0};
  int gil = PyGILState_Ensure();
  PyObject *function = PyCFunction_NewEx(&definition, fault_type, 0);
  if (!function || PyList_Append(list, function)) PyErr_Clear();
  Py_DecRef(function);
  PyGILState_Release(gil);
}
