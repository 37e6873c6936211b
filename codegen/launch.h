// The code of one launch, as each target's schedules write it.
#pragma once

#include "codegen/code.h"
#include "codegen/codegen.h"

typedef struct {
  const char *before_name, *after_name;  // The MLIR module's text around the function's name.
  int64_t count;                         // Of tasks, or of blocks.
  int64_t scratch_bytes;                 // For each thread of a CPU, or for each block of a GPU.
  int threads;                           // In a block.
  Functions subroutines;
  bool is_reversible;  // As runtime/core/program.h has it.
} LaunchCode;

static inline Address argument_address(const Kernel *kernel, int index) {
  return index < kernel->loads.count ? kernel->loads.items[index].address
                                     : kernel->stores.items[index - kernel->loads.count].address;
}

// A StapesKernel.
LaunchCode write_cpu_launch(Arena *arena, const Target *target, const Kernel *kernel);

// The kernels of one launch, whose arguments are theirs, one kernel after another. A wavefront's first
// argument is its round count, and its kernels' addresses are those of its round 0.
typedef struct {
  LIST(const Kernel *) kernels;
  const Step *wavefront;  // Or NULL.
  int loop_depth;         // Of the loops around it.
} Launch;

// A CUDA entry. Its kernels get blocks of their own or, in a wavefront, take turns in every block.
LaunchCode write_cuda_launch(Arena *arena, const Target *target, const Launch *launch);
