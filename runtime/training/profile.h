// Where a training step's time goes.
#pragma once

#include <stdio.h>

#include "runtime/recognizer/recognizer.h"

// Without a path there is no profile. With one, the program must have been loaded for profiling.
typedef struct {
  const char *trace_path;
  FILE *tables;
} ProfileOutput;

// Fails if the trace could not be written, so that no run is in vain. The program then holds `trace`.
bool start_profile(Recognizer *recognizer, ProfileOutput output, StapesTrace *trace);

// Writes the trace of the `steps` after `first_step`, and prints their costliest layers and kernels, the
// totals of each kind of op, and the input's cost.
bool finish_profile(Recognizer *recognizer, ProfileOutput output, const StapesTrace *trace, InputCost input,
                    int64_t first_step, int64_t steps);
