// Where a training step's time goes.
#pragma once

#include <stdio.h>

#include "runtime/core/stapes.h"
#include "runtime/data/loader.h"

// Prints the costliest kernels of the `train` and `update` entries, then the totals of each kind of op, and
// the input's cost.
void print_training_profile(FILE *stream, const StapesHeader *image, const StapesTiming *timings,
                            InputCost input, int64_t steps);
