// All that a compiled program does, apart from the process around it.
#pragma once

#include <stdio.h>

#include "runtime/core/program.h"

enum { EXIT_USAGE = 2, EXIT_BY_SIGNAL = 128 };

// Returns an exit status, or EXIT_BY_SIGNAL plus the signal that stopped a training run.
int run_program_command(const StapesHeader *image, const StapesKernel *kernels, int count, char *const *words,
                        FILE *output, FILE *messages);
