/* Takes and gives back the locks of random generators: see streams.h. It is part of the runtime. */

#pragma once

PyObject *PyObject_GetAttrString(PyObject *, const char *);

/* Only the thread that has called the program draws, so only that one holds anything. */
static void let_go(call_context *call) {
  df_drawing_context *drawing = &call->drawing;
  while (pthread_equal(pthread_self(), call->caller) && drawing->held_count) {
    const df_held *last = &drawing->held[--drawing->held_count];
    const int gil = last->lock ? PyGILState_Ensure() : last->gil;
    PyObject *done = last->lock ? PyObject_CallMethod(last->lock, "release", 0) : 0;
    if (last->lock && !done) fail_with_exception(call);
    Py_DecRef(done), Py_DecRef(last->lock);
    PyGILState_Release(gil);
  }
}

/* Holding the GIL: what `describe` in streams.py gives for the generator in a slot. Null if an exception is set. */
static PyObject *described(call_context *call, int64_t slot) {
  static PyObject *describe;
  PyObject *module = describe ? 0 : PyImport_ImportModule("codegen.streams");
  if (module) describe = PyObject_GetAttrString(module, "describe"), Py_DecRef(module);
  PyObject *generator = describe && slots_of(call) ? PyList_GetItem(call->slots, slot) : 0;
  return generator ? PyObject_Vectorcall(describe, &generator, 1, 0) : 0;
}

/* A call only waits for a lock while it holds no other, so two calls never wait for each other. */
static df_stream *hold(df_context *context, int64_t slot) {
  call_context *call = (call_context *)context;
  df_drawing_context *drawing = &call->drawing;
  if (drawing->held_count == DF_MOST_STREAMS) let_go(call);
  const int gil = PyGILState_Ensure(), may_wait = !drawing->held_count;
  PyObject *found = described(call, slot), *lock = found && found != NONE ? PyTuple_GetItem(found, 0) : 0;
  PyObject *answer = lock && lock != NONE ? PyObject_CallMethod(lock, "acquire", "i", may_wait) : 0;
  const int is_busy = answer && !PyLong_AsLongLong(answer);
  df_held *held = lock == NONE || (answer && !is_busy) ? &drawing->held[drawing->held_count++] : 0;
  if (held) {
    *held = (df_held){.slot = slot, .lock = answer ? lock : 0, .gil = gil};
    __builtin_memcpy(&held->stream, PyBytes_AsString(PyTuple_GetItem(found, 1)), sizeof held->stream);
    Py_IncRef(held->lock);
  } else if (PyErr_Occurred()) {
    fail_with_exception(call);
  }
  Py_DecRef(answer), Py_DecRef(found);
  if (!held || held->lock) PyGILState_Release(gil);
  if (is_busy) return let_go(call), hold(context, slot);
  return held ? &held->stream : 0;
}
