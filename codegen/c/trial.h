/* Finds out, by timing a sequential loop, whether threads speed up the parallel loops in its body. See
   passes/trials.py.

   A round is three iterations on threads, three alone, and then many in the faster way. Each round is longer. */

#pragma once
#include "context.h"

/* Generated code holds it as an array of doubles that start as zeros, and reads only the first. Times are seconds. */
typedef struct { double alone, iterations, rounds, started, best_on_threads, best_alone; } df_trial_state;
_Static_assert(sizeof(df_trial_state) == 6 * sizeof(double), "change _STATE_SIZE in passes/trials.py");

enum { DF_TIMED_ON_THREADS = 3, DF_TIMED = 6 };

/* Takes the time of the iteration that has just ended, and chooses how the next one runs. `done` counts them. */
static inline void df_trial_choose(df_trial_state *trial, int64_t done, double took, double longest) {
  const int is_first = done == 1 || done == DF_TIMED_ON_THREADS + 1;
  double *best = done <= DF_TIMED_ON_THREADS ? &trial->best_on_threads : &trial->best_alone;
  if (is_first || took < *best) *best = took;

  /* Trying costs time too, so give up where threads are sure to win. Short times are too noisy to be sure. */
  const double on_threads = trial->best_on_threads;
  const int is_long = done == DF_TIMED_ON_THREADS && on_threads > longest;
  const int has_lost = done == DF_TIMED_ON_THREADS + 1 && on_threads > 0.0003 && took > 1.3 * on_threads;
  if (is_long || has_lost) trial->alone = 0, trial->iterations = DF_TIMED + 1;
  else if (done == DF_TIMED) trial->alone = trial->best_alone < on_threads;
  else trial->alone = done >= DF_TIMED_ON_THREADS;
}

static inline void df_trial_advance(df_trial_state *trial, double (*clock)(void), double longest) {
  const int64_t done = trial->iterations++;
  if (done <= DF_TIMED) {
    const double now = clock();
    if (done) df_trial_choose(trial, done, now - trial->started, longest);
    trial->started = now;
  } else if (done > 64 + 256 * trial->rounds) {
    trial->alone = trial->iterations = 0, trial->rounds++;
  }
}

/* Called as each iteration starts. An iteration that takes over `longest` on threads is never tried alone. */
static __attribute__((noinline)) void df_trial(DF_UNUSED df_context *context, DF_UNUSED double *state,
                                               DF_UNUSED double longest) {
#ifdef _OPENMP
  double omp_get_wtime(void);
  df_trial_advance((df_trial_state *)state, omp_get_wtime, longest);
#endif
}
