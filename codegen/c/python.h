/* Calls of Python objects, and the memory that they share with a program. It is part of the runtime.

   A run keeps its Python objects in a list, the slots (see callbacks.py). Programs name them by position, so their C
   holds no address and can be cached. All of this runs on the thread that has called the program. */

#pragma once
#include "call.h"

/* How a value passes between C and Python. */
enum { AS_OBJECT, AS_BOOL, AS_INT, AS_UNSIGNED, AS_FLOAT, AS_COMPLEX, AS_SCALAR, AS_ARRAY };

/* NumPy's table of C functions. Their positions are part of its ABI. */
static void **numpy;
#define NUMPY(position, ...) ((PyObject * (*)(__VA_ARGS__)) numpy[position])
#define ARRAY_TYPE numpy[2]
#define dtype_numbered NUMPY(45, int)
#define new_scalar NUMPY(60, void *, PyObject *, PyObject *)
#define new_view NUMPY(94, void *, PyObject *, int, const py_size *, const py_size *, void *, int, PyObject *)
#define new_zeros NUMPY(183, int, const py_size *, PyObject *, int)
#define new_empty NUMPY(184, int, const py_size *, PyObject *, int)
#define set_base ((int (*)(PyObject *, PyObject *))numpy[282])
#define WRITEABLE 0x400

/* An array's address follows its header. That is ABI too, and much quicker to read than a buffer is to ask for. */
static py_size header_size;
#define address_of(array) (*(void **)((char *)(array) + header_size))
#define is_array(object) (((void **)((char *)(object) + header_size))[-1] == ARRAY_TYPE)

/* A NumPy array that a program uses as one of its buffers. */
typedef struct shared_array {
  struct shared_array *next, **link;
  PyObject *array;
  df_block block; /* last, since `df_free` looks just before what it is given */
} shared_array;

/* Holding the GIL. Null if an exception is set. */
static PyObject *slots_of(call_context *call) {
  if (call->slots) return call->slots;
  static PyObject *find; /* importing takes longer than a short call does */
  PyObject *module = find ? 0 : PyImport_ImportModule("codegen.callbacks");
  if (module) find = PyObject_GetAttrString(module, "slots_and_numpy");
  PyObject *found = find ? PyObject_Vectorcall(find, 0, 0, 0) : 0;
  if (found) header_size = PyLong_AsLongLong(PyTuple_GetItem(found, 2));
  if (found && (numpy = PyCapsule_GetPointer(PyTuple_GetItem(found, 1), 0))) call->slots = PyTuple_GetItem(found, 0);
  Py_DecRef(module), Py_DecRef(found);
  return call->slots; /* whoever has started the run holds it */
}

/* The object whose memory a buffer is. `view` is what is known of it, if it is an argument. */
static PyObject *owner_of(call_context *call, void *buffer, const Py_buffer **view) {
  for (shared_array *one = call->shared_arrays; one; one = one->next)
    if (one->block.start == buffer) return one->array;
  for (py_size at = 0; at < call->argument_count; at++)
    if (call->arguments[at].held && call->arguments[at].address == buffer)
      return *view = &call->arguments[at].view, call->arguments[at].object;
  for (py_size at = 0, count = PyObject_Size(call->results); at < count; at++) {
    PyObject *result = PyList_GetItem(call->results, at);
    if (is_array(result) && address_of(result) == buffer) return result;
  }
  return PyErr_SetString(PyExc_SystemError, "compiled code has passed memory that no array owns"), (PyObject *)0;
}

typedef struct { int64_t kind, dtype, itemsize, writable, start, rank; } array_record; /* then shape and strides */

static int is_all_of(const Py_buffer *whole, const array_record *record) {
  const int64_t *shape = (const int64_t *)(record + 1), *strides = shape + record->rank;
  if (record->start || whole->ndim != record->rank || whole->itemsize != record->itemsize) return 0;
  for (int axis = 0; axis < whole->ndim; axis++)
    if (whole->shape[axis] != shape[axis] || whole->strides[axis] != strides[axis]) return 0;
  return record->writable || whole->readonly;
}

/* The view keeps its owner alive, so Python may keep the view. */
static PyObject *view_of(call_context *call, const array_record *record, char *buffer) {
  const Py_buffer *whole = 0;
  PyObject *owner = owner_of(call, buffer, &whole);
  if (!owner || (whole && is_all_of(whole, record))) return Py_IncRef(owner), owner;
  const py_size *shape = (const py_size *)(record + 1);
  const int flags = record->writable && !(whole && whole->readonly) ? WRITEABLE : 0;
  PyObject *dtype = dtype_numbered(record->dtype);
  PyObject *view = new_view(ARRAY_TYPE, dtype, record->rank, shape, shape + record->rank, buffer + record->start, flags, 0);
  if (view && (Py_IncRef(owner), set_base(view, owner))) return Py_DecRef(view), (PyObject *)0;
  return view;
}

/* Makes the next argument, and moves on in the layout and the operands. */
static PyObject *boxed(call_context *call, const int64_t **layout, void *const **operands) {
  const int64_t *record = *layout;
  *layout += 2;
  if (record[0] == AS_OBJECT) {
    PyObject *object = PyList_GetItem(call->slots, record[1]);
    return Py_IncRef(object), object;
  }
  void *value = *(*operands)++;
  switch (record[0]) {
    case AS_BOOL: return PyBool_FromLong(*(_Bool *)value);
    case AS_INT: return PyLong_FromLongLong(*(int64_t *)value);
    case AS_UNSIGNED: return PyLong_FromUnsignedLongLong(*(uint64_t *)value);
    case AS_FLOAT: return PyFloat_FromDouble(*(double *)value);
    case AS_COMPLEX: return PyComplex_FromDoubles(((double *)value)[0], ((double *)value)[1]);
    case AS_SCALAR: {
      PyObject *dtype = dtype_numbered(record[1]), *scalar = new_scalar(value, dtype, 0);
      return Py_DecRef(dtype), scalar;
    }
  }
  const array_record *array = (const array_record *)record;
  *layout = (const int64_t *)(array + 1) + 2 * array->rank;
  return view_of(call, array, value);
}

/* Stores one result, which Python has checked. */
static void unbox(call_context *call, PyObject *result, const int64_t *record, void *const **operands) {
  if (record[0] == AS_OBJECT) {
    Py_IncRef(result), PyList_SetItem(call->slots, record[1], result);
    return;
  }
  void *place = *(*operands)++;
  if (record[0] == AS_INT) *(int64_t *)place = PyLong_AsLongLong(result);
  else if (record[0] == AS_FLOAT) *(double *)place = PyFloat_AsDouble(result);
  else ((double *)place)[0] = PyComplex_RealAsDouble(result), ((double *)place)[1] = PyComplex_ImagAsDouble(result);
}

/* The routine "object". The layout has the counts of arguments and of results, then a record for each. The first
   argument is what is called. Several results come as a tuple. */
static int call_object(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  call_context *call = (call_context *)context;
  const int64_t count = layout[0], results = layout[1];
  PyObject *arguments[count], *returned = 0;
  int64_t made = 0;
  const int gil = enter_python(call);
  layout += 2;
  if (slots_of(call))
    while (made < count && (arguments[made] = boxed(call, &layout, &operands))) made++;
  if (made == count) returned = PyObject_Vectorcall(arguments[0], arguments + 1, count - 1, 0);
  for (int64_t at = 0; returned && at < results; at++)
    unbox(call, results > 1 ? PyTuple_GetItem(returned, at) : returned, layout + 2 * at, &operands);
  if (!returned || PyErr_Occurred()) fail_with_exception(call);
  while (made) Py_DecRef(arguments[--made]);
  Py_DecRef(returned);
  PyGILState_Release(gil);
  return 1;
}

static void release_shared(df_block *block) {
  shared_array *one = (shared_array *)(block + 1) - 1;
  if ((*one->link = one->next)) one->next->link = one->link;
  const int gil = PyGILState_Ensure();
  Py_DecRef(one->array);
  PyGILState_Release(gil);
  __builtin_free(one);
}

/* The routine "share": a buffer that is a NumPy array. It is new, or the one in the slot `adopted`, and becomes the
   result of that number if there is one. The operands get what to free and the buffer, or stay null. */
static int share_array(df_context *context, DF_UNUSED int64_t threads, const int64_t *layout, void *const *operands) {
  call_context *call = (call_context *)context;
  const int64_t dtype = layout[1], zeroed = layout[2], adopted = layout[3], result = layout[4];
  const int gil = enter_python(call);
  PyObject *array = 0;
  if (slots_of(call) && adopted >= 0) {
    Py_IncRef(array = PyList_GetItem(call->slots, adopted));
    Py_IncRef(NONE), PyList_SetItem(call->slots, adopted, NONE);
  } else if (call->slots) {
    array = (zeroed ? new_zeros : new_empty)(1, (const py_size *)layout, dtype_numbered(dtype), 0);
  }
  shared_array *one = array ? __builtin_malloc(sizeof *one) : 0;
  if (one) {
    one->block.start = address_of(array);
    one->array = array, one->block.release = release_shared, one->link = &call->shared_arrays;
    if ((one->next = call->shared_arrays)) one->next->link = &one->next;
    call->shared_arrays = one;
    *(void **)operands[0] = one + 1, *(void **)operands[1] = one->block.start;
    if (result >= 0) Py_IncRef(array), PyList_SetItem(call->results, result, array);
  } else {
    PyErr_Clear(), Py_DecRef(array), __builtin_free(one);
  }
  PyGILState_Release(gil);
  return 1;
}
