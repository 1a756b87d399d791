/* Takes the locks of random generators: see streams.h. It is part of the runtime. */

#pragma once
#include "python.h"

enum { STREAM, GENERATOR, BIT_GENERATOR, ACQUIRE, RELEASE }; /* the items of a `streams.Description` */

static const df_stream *stream_in(PyObject *description) {
  return (const df_stream *)PyBytes_AsString(PyTuple_GetItem(description, STREAM));
}

/* Holding the GIL: the description of the generator in a slot, which the call keeps. Null if there is none. */
static PyObject *described(call_context *call, int64_t slot) {
  static PyObject *describe;
  PyObject *generator = slots_of(call) ? PyList_GetItem(call->slots, slot) : 0;
  PyObject **kept = &call->descriptions[slot % DF_MOST_STREAMS];
  if (*kept && PyTuple_GetItem(*kept, GENERATOR) == generator) {
    void *const *field = stream_in(*kept)->bit_generator;
    if (!field || *field == PyTuple_GetItem(*kept, BIT_GENERATOR)) return *kept;
  }
  PyObject *module = generator && !describe ? PyImport_ImportModule("codegen.streams") : 0;
  if (module) describe = PyObject_GetAttrString(module, "describe"), Py_DecRef(module);
  PyObject *found = generator && describe ? PyObject_Vectorcall(describe, &generator, 1, 0) : 0;
  if (!found || found == NONE) return Py_DecRef(found), (PyObject *)0;
  Py_DecRef(*kept);
  return *kept = found;
}

/* A call only waits for a lock while it holds no other, so two calls never wait for each other. */
static df_stream *hold(df_context *context, int64_t slot) {
  call_context *call = (call_context *)context;
  df_drawing_context *drawing = &call->drawing;
  if (drawing->held_count == DF_MOST_STREAMS) let_go(call);
  const int gil = PyGILState_Ensure();
  PyObject *found = described(call, slot), *acquire = found ? PyTuple_GetItem(found, ACQUIRE) : 0;
  PyObject *blocking = PyBool_FromLong(0);
  PyObject *answer = acquire && acquire != NONE ? PyObject_Vectorcall(acquire, &blocking, !!drawing->held_count, 0) : 0;
  const int is_busy = answer == blocking;
  df_held *held = acquire == NONE || (answer && !is_busy) ? &drawing->held[drawing->held_count++] : 0;
  if (held) {
    *held = (df_held){slot, *stream_in(found), answer ? PyTuple_GetItem(found, RELEASE) : 0, gil};
    Py_IncRef(held->release);
  } else if (PyErr_Occurred()) {
    fail_with_exception(call);
  }
  Py_DecRef(answer), Py_DecRef(blocking);
  if (!held || held->release) PyGILState_Release(gil);
  if (is_busy) return let_go(call), hold(context, slot);
  return held ? &held->stream : 0;
}

/* Holding the GIL, at the end of a call. */
static void forget_generators(call_context *call) {
  for (int at = 0; call->slots && at < DF_MOST_STREAMS; at++) Py_DecRef(call->descriptions[at]);
}
