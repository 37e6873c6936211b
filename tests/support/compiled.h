// Runs a sketch as generated code, through the runtime's core.
#pragma once

#include "codegen/codegen.h"
#include "tests/support/runs.h"

typedef struct {
  Sketch *sketch;
  Program *program;
  LoadedKernels *kernels;
  const char *executable;  // In place of `kernels`, for the emulator.
} Compiled;

bool can_run(const Target *target);
// The target if this machine runs it, or else its vector width and tile shape in this machine's instructions.
const Target *runnable_form(Arena *arena, const Target *target);

// With its kernels' machine code, for any target.
Program *program_of_sketch(Sketch *sketch, const Target *target);
// For a target that this machine can run or emulate.
Compiled compile_sketch(Sketch *sketch, const Target *target);
void unload_sketch(Compiled *compiled);

// Runs on 1, 2 and 3 threads, each time over other garbage in the working memory. `expected` says which
// elements are real, and those must have the same bits each time. It may be NULL if all are.
Tensors run_compiled(const Compiled *compiled, const char *entry, int bucket, const Tensors *inputs,
                     const Tensors *expected);

// Generated code against the interpreter before the passes, in each bucket.
void check_generated_code(Sketch *sketch, const Target *target);
