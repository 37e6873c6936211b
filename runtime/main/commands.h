// All that a program that trains does, apart from the process around it.
#pragma once

#include "runtime/main/process.h"

// As run_executable.
int run_program_command(const StapesHeader *image, const StapesKernel *kernels, int count, char *const *words,
                        FILE *output, FILE *messages);
