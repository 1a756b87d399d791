/* What the parts of the runtime share: the state of one call, and the way into Python. Only CPython's stable ABI is
   used, declared here so that no development headers are needed. */

#pragma once
#include "streams.h"

#include <pthread.h>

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
typedef struct { const char *name; void *function; int flags; const char *doc; } PyMethodDef;
enum { METH_FASTCALL = 0x80, PyBUF_STRIDES = 0x18, PyBUF_FORMAT = 0x4 };

PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *, PyObject *), *Py_BuildValue(const char *, ...);
PyObject *PyObject_Type(PyObject *), *PyObject_CallObject(PyObject *, PyObject *);
PyObject *PyDict_GetItem(PyObject *, PyObject *);
PyObject *PyTuple_New(py_size), *PyTuple_GetItem(PyObject *, py_size), *PyLong_FromLongLong(long long);
PyObject *PyImport_ImportModule(const char *), *PyObject_CallMethod(PyObject *, const char *, const char *, ...);
PyObject *PyErr_Occurred(void), *PyList_GetItem(PyObject *, py_size);
extern PyObject _Py_NoneStruct, *PyExc_SystemError;
#define NONE (&_Py_NoneStruct)
int PyList_SetItem(PyObject *, py_size, PyObject *);
py_size PyTuple_Size(PyObject *), PyDict_Size(PyObject *), PyObject_Size(PyObject *);
void PyErr_SetString(PyObject *, const char *);
int PyTuple_SetItem(PyObject *, py_size, PyObject *), PyObject_GetBuffer(PyObject *, Py_buffer *, int);
int PyErr_CheckSignals(void), PyGILState_Ensure(void), PyList_Append(PyObject *, PyObject *), omp_get_max_threads(void);
void PyErr_SetObject(PyObject *, PyObject *), PyErr_Clear(void), Py_DecRef(PyObject *), PyBuffer_Release(Py_buffer *);
void PyErr_Fetch(PyObject **, PyObject **, PyObject **), PyErr_Restore(PyObject *, PyObject *, PyObject *);
void *PyEval_SaveThread(void), PyEval_RestoreThread(void *), PyGILState_Release(int), *PyLong_AsVoidPtr(PyObject *);
char *PyBytes_AsString(PyObject *);
long long PyLong_AsLongLong(PyObject *);
double PyFloat_AsDouble(PyObject *), PyComplex_RealAsDouble(PyObject *), PyComplex_ImagAsDouble(PyObject *);
PyObject *PyObject_Vectorcall(PyObject *, PyObject *const *, __SIZE_TYPE__, PyObject *);
PyObject *PyFloat_FromDouble(double), *PyComplex_FromDoubles(double, double), *PyBool_FromLong(long);
PyObject *PyLong_FromUnsignedLongLong(unsigned long long), *PyObject_GetAttrString(PyObject *, const char *);
void Py_IncRef(PyObject *), *PyCapsule_GetPointer(PyObject *, const char *);

enum { MOST_FAULT_VALUES = 64 };

typedef union { int8_t i8; int16_t i16; int32_t i32; int64_t i64; float f32[2]; double f64[2]; } number;
typedef struct {
  PyObject *object, *type;
  Py_buffer view;
  number scalar;
  int64_t size;
  void *address;
  char *low, *high;
  int held, written;
} argument;

typedef struct {
  union { df_context shared; df_drawing_context drawing; };
  pthread_t caller;
  PyObject *results, *error_type, *error, *traceback;
  const argument *arguments;
  py_size argument_count;
  PyObject *slots; /* see python.h */
  struct shared_array *shared_arrays;
  PyObject *descriptions[DF_MOST_STREAMS]; /* see locks.h */
  int64_t last_poll, lock, failed_part, value_count, values[MOST_FAULT_VALUES];
} call_context;

/* Holding the GIL, on any thread: end the call, and keep Python's exception for the caller. */
static void fail_with_exception(call_context *call) {
  if (call->error_type) PyErr_Clear();
  else PyErr_Fetch(&call->error_type, &call->error, &call->traceback);
  __atomic_store_n(&call->shared.failed, DF_PYTHON_RAISED, __ATOMIC_SEQ_CST);
}

/* Gives back the locks of random generators (see locks.h). Only the thread that has called the program holds any. */
static void let_go(call_context *call) {
  df_drawing_context *drawing = &call->drawing;
  while (pthread_equal(pthread_self(), call->caller) && drawing->held_count) {
    const df_held *last = &drawing->held[--drawing->held_count];
    const int gil = last->release ? PyGILState_Ensure() : last->gil;
    PyObject *done = last->release ? PyObject_Vectorcall(last->release, 0, 0, 0) : 0;
    if (last->release && !done) fail_with_exception(call);
    Py_DecRef(done), Py_DecRef(last->release);
    PyGILState_Release(gil);
  }
}

/* Takes the GIL, before any Python code runs. */
static int enter_python(call_context *call) { return let_go(call), PyGILState_Ensure(); }

/* Nobody else holds a result yet, so its memory stays where it is. Returns whether all went well. */
static int find_memory(PyObject *result, void **address) {
  Py_buffer view;
  if (PyObject_GetBuffer(result, &view, PyBUF_STRIDES)) return 0;
  *address = view.buf;
  PyBuffer_Release(&view);
  return 1;
}
