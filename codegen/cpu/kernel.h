// One kernel for a processor: its loops, vectors and tasks.
#pragma once

#include "codegen/codegen.h"

typedef struct {
  const char *signature, *body;  // Of an MLIR function that is a StapesKernel.
  int64_t task_count, scratch_bytes;
} CpuFunction;

CpuFunction write_cpu_kernel(Arena *arena, const Target *target, const Kernel *kernel);
