// Runs a sketch in the interpreter, and compares what runs give.
#pragma once

#include "tests/support/sketch.h"

typedef struct {
  const char *name;
  double *values;
  int64_t count;
  const bool *is_real;  // NULL if all are.
  bool is_integral;     // Such elements are compared exactly.
} Tensor;

// A run starts from inputs and state, and gives outputs and state.
typedef LIST(Tensor) Tensors;

// With poison in all padding.
Tensors draw_inputs(Sketch *sketch, int bucket);
Tensor *tensor_named(const Tensors *tensors, const char *name);
// Fails the test if there is none of that name.
const double *values_of(Sketch *sketch, const Tensors *tensors, const char *name);

// The sketch's module after no more passes than the interpreter needs.
Module *reference_module(Sketch *sketch);
// Options for run_passes, with the sketch's buckets.
PassOptions pass_options(Sketch *sketch, int64_t panel_width);
// The sketch's module after all passes.
Module *lowered_module(Sketch *sketch, const PassOptions *options);

Tensors run_interpreter(Sketch *sketch, Module *module, const char *entry, int bucket, const Tensors *inputs);
// Keeps the tensors' padding, which only a graph before the passes knows.
void take_values(Sketch *sketch, Tensors *tensors, Tensors source);

// The interpreter's inputs and outputs for the sketch as it stands, in its last bucket.
typedef struct {
  Sketch *sketch;
  Tensors inputs, outputs;
} Evaluation;
Evaluation evaluate_sketch(Sketch *sketch);
const double *input_values(const Evaluation *evaluation, const Node *input);
// Element `at` of an output must be `expected` to within `tolerance`, or padding if that is NAN.
void expect_element(const Evaluation *evaluation, const char *output, int64_t at, double expected,
                    double tolerance);
// An output's elements must be these.
void expect_output(const Evaluation *evaluation, const char *output, const double *expected, int64_t count);
#define EXPECT_OUTPUT(evaluation, output, ...) \
  expect_output(evaluation, output, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

// Each real element of `expected` may be off by `tolerance` times its tensor's largest, or times a tenth if
// that is more: a result that cancels to 0 still has the rounding errors of its terms.
double allowed_error(const Tensor *expected, double tolerance);
void expect_close(Sketch *sketch, const char *what, const Tensors *expected, const Tensors *actual,
                  double tolerance);

// For a sketch with output_gradients: each gradient against central differences of the loss.
void check_gradients(Sketch *sketch);
// The interpreter after all passes against the interpreter before them, in each bucket.
void check_passes(Sketch *sketch);
