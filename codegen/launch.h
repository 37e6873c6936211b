// The code of one launch, as each target's schedules write it.
#pragma once

#include "codegen/codegen.h"

typedef struct {
  const char *before_name, *after_name;  // The MLIR module's text around the function's name.
  int64_t count;                         // Of tasks, or of blocks.
  int64_t scratch_bytes;                 // For each thread of a CPU, or for each block of a GPU.
  int threads;                           // In a block.
} LaunchCode;

// A StapesKernel.
LaunchCode write_cpu_launch(Arena *arena, const Target *target, const Kernel *kernel);
// A CUDA entry, whose blocks are shared out among the kernels. Its arguments are theirs, one kernel after
// another.
LaunchCode write_cuda_launch(Arena *arena, const Target *target, int count, const Kernel *const *kernels);
