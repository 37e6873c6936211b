// Runs a sketch as generated code, through the runtime's core, in the sketch's precision. Code for a GPU
// runs under the stand-in driver.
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

Schedule *schedule_of_sketch(Sketch *sketch, const Target *target);
// With its kernels' machine code or PTX, for any target.
Program *program_of_schedule(Sketch *sketch, const Schedule *schedule, const Target *target);
Program *program_of_sketch(Sketch *sketch, const Target *target);
// These two are for a GPU, or a processor that this machine can run or emulate.
Compiled load_program(Sketch *sketch, Program *program);
Compiled compile_sketch(Sketch *sketch, const Target *target);
void unload_sketch(Compiled *compiled);

// Runs on 1, 2 and 3 threads, or twice on a GPU, each time over other garbage in the working memory.
// `expected` says which elements are real, and those must have the same bits each time. It may be NULL if all
// are.
Tensors run_compiled(const Compiled *compiled, const char *entry, int bucket, const Tensors *inputs,
                     const Tensors *expected);

// Without one, every precision gives the same code.
bool has_matrix_product(Sketch *sketch);

// What the interpreter gives before the passes or, for tf32 and bf16, after them, where it rounds as the code
// does.
Tensors expected_results(Sketch *sketch, const Target *target, int bucket, const Tensors *inputs);
// For expect_close against those results. The interpreter sums in f64, so a value near a tie may round the
// other way: by up to 2^-10 of itself in tf32, and 2^-7 in bf16. This allows for four of those, and for two.
double tolerance_of(Precision precision);

// Against expected_results, in each bucket.
void check_program(Sketch *sketch, Program *program, double tolerance);
void check_generated_code(Sketch *sketch, const Target *target);
// For a processor's vector width and tile shape alone, which LLVM's optimizations do not touch.
void check_schedules(Sketch *sketch, const Target *target);
