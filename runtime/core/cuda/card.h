// One GPU, with a program's kernels loaded on it.
#pragma once

#include "runtime/core/cuda/driver.h"

typedef struct {
  CudaDriver driver;
  int handle, capability;  // 86 is sm_86.
  char name[128];
  CudaContext context;
  CudaModule module, gate_module;
  const StapesCudaKernel *kernels;
  CudaFunction *functions;  // One for each kernel.

  // gate(control, result, test, guard, threshold), on one thread, stores an i32 at `result`: 0 unless
  // *guard > threshold, and otherwise what `test` makes of *control. `result` may be `guard`.
  CudaFunction gate;
} Card;

typedef enum { GATE_VALUE, GATE_IS_TRUE, GATE_IS_FALSE } GateTest;

// `card` starts as zeros, and is to be closed even after a failure. Leaves its context current.
StapesStatus stapes_open_card(Card *card, const StapesHeader *image, int ordinal, StapesError *error);
void stapes_close_card(Card *card);
