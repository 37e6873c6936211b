// Runs a sketch as generated code, through the runtime's core.
#pragma once

#include "codegen/codegen.h"
#include "tests/support/runs.h"

typedef struct {
  Sketch *sketch;
  Program *program;
  LoadedKernels *kernels;
} Compiled;

bool can_run(const Target *target);
Compiled compile_sketch(Sketch *sketch, const Target *target);
void unload_sketch(Compiled *compiled);

// Runs on 1, 2 and 3 threads, each time over other garbage in the working memory. `expected` says which
// elements are real, and those must have the same bits each time. It may be NULL if all are.
Tensors run_compiled(const Compiled *compiled, const char *entry, int bucket, const Tensors *inputs,
                     const Tensors *expected);

// Generated code against the interpreter before the passes, in each bucket.
void check_generated_code(Sketch *sketch, const Target *target);
