/* The random generators that a running call holds.

   A draw changes the generator's own state in place, so Python sees each one, whenever and however the call ends. The
   first draw takes the generator's lock. The runtime gives it back before any of the user's Python can run. */

#pragma once
#include "context.h"

/* As `describe` in streams.py packs it. */
typedef struct {
  void *state;                /* NumPy's `bitgen_t`; for a `random.Random`, the object */
  void *spare;                /* where a `RandomState` keeps the second normal of a pair */
  uint32_t *words, *position; /* of a Mersenne Twister, or null */
  void *const *numpy;         /* NumPy's compiled distributions */
  void *const *bit_generator; /* where one of NumPy's generators points to that. Python can put in another. */
} df_stream;

/* Without a lock to release, the GIL is held, and `gil` is what gives that back. */
typedef struct { int64_t slot; df_stream stream; void *release; int gil; } df_held;

enum { DF_MOST_STREAMS = 8 };

/* What a call's context starts with. */
typedef struct {
  df_context shared;
  df_stream *(*hold)(df_context *, int64_t slot); /* null if only Python can draw from it, or if Python has raised */
  int64_t held_count;
  df_held held[DF_MOST_STREAMS];
} df_drawing_context;
