// A small graph for each op and each way to use it, over ragged inputs with filler rows.
#pragma once

#include "tests/support/sketch.h"
#include "tests/support/suite.h"

typedef struct {
  const char *name;
  // Returns an f32 value. Whatever `variant` does not decide, the sketch's seed may.
  Node *(*build)(Sketch *sketch, Builder *builder, int variant);
  int variant_count;
} OpCase;

typedef struct {
  const OpCase *cases;
  int count;
} OpCases;

extern const OpCases plain_op_cases, control_op_cases, large_op_cases;

// A test for each variant of each case. It makes its sketch with sketch_of_case(*state).
void add_case_tests(Suite *suite, const char *name, CMUnitTestFunction test, OpCases cases);
void add_op_case_tests(Suite *suite, const char *name, CMUnitTestFunction test);

// It outputs the case's "value", and the gradients of a weighted sum of that.
Sketch *sketch_of_case(const void *state);

// [4 with a filler row, frames padded by row, width]. The frames are symbolic in half of the sketches.
Node *ragged_input(Sketch *sketch, int64_t width);
// tanh(encoded + predicted) by the matrix that is its context.
Joint additive_joint;
