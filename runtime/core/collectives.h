// How a program reaches the other replicas of its job. runtime/replicas/ fills this in, from MPI or NCCL.
//
// Every replica makes the same calls in the same order. For a GPU, addresses are the device's, and the work
// is only queued on `stream`, which may be under capture. For a CPU, `stream` is NULL.
#pragma once

#include "runtime/core/stapes.h"

typedef struct StapesCollectives StapesCollectives;

struct StapesCollectives {
  // Starts to replace the values by their sums. `number` is below stapes_collective_count.
  StapesStatus (*start_sum)(StapesCollectives *self, int64_t number, float *values, int64_t count,
                            void *stream, StapesError *error);
  // Gives every replica the bytes of replica 0.
  StapesStatus (*broadcast)(StapesCollectives *self, void *bytes, int64_t count, void *stream,
                            StapesError *error);

  // Only for a CPU, whose sums move on just while one of these runs.
  StapesStatus (*advance)(StapesCollectives *self, StapesError *error);
  StapesStatus (*await_sum)(StapesCollectives *self, int64_t number, StapesError *error);

  // Only for a GPU, and called with its context current: before all else, and once no graph is left.
  StapesStatus (*join)(StapesCollectives *self, StapesError *error);
  void (*leave)(StapesCollectives *self);
};

// The most all-reduces that one entry point has.
int64_t stapes_collective_count(const StapesHeader *image);

// Until this is called, the program is the only replica, and its all-reduces change nothing. It must come
// before any entry is prepared or run, and `collectives` must outlive the program.
STAPES_MUST_USE StapesStatus stapes_join(StapesProgram *program, StapesCollectives *collectives,
                                         StapesError *error);

// Gives every replica the state of replica 0, and waits for that.
STAPES_MUST_USE StapesStatus stapes_broadcast_state(StapesProgram *program, StapesError *error);
