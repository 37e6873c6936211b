// A module under test, with one entry point and a recipe for its inputs. A seed decides everything in it.
#pragma once

#include "ir/interpreter.h"
#include "ir/ops.h"
#include "passes/passes.h"

#define SKETCH_ENTRY "main"

// Elements are uniform in [low, high], unless `values` has them.
typedef struct {
  Node *node;  // A parameter or variable.
  double low, high;
  const double *values;
  bool is_lengths;  // Then `bound` stands for `high`, and rows that `row_count` leaves out have the length 0.
  Size bound;
  Node *row_count;
} Input;

enum { SKETCH_BUCKETS = 2 };

typedef struct {
  Arena *arena;
  Diagnostics diagnostics;
  char *messages;  // What has been reported so far.
  size_t message_bytes;
  Module *module;
  Builder builder;  // At the end of the entry point.
  uint64_t random_state;
  int64_t memory_budget;  // For the passes,
  Precision precision;    // and so is this.
  LIST(Input) inputs;
  LIST(SizeBinding) bindings[SKETCH_BUCKETS];
} Sketch;

Sketch *sketch_create(uint64_t seed);
void sketch_destroy(Sketch *sketch);

double random_real(Sketch *sketch, double low, double high);
int random_integer(Sketch *sketch, int64_t low, int64_t high);  // Both included.
bool one_in(Sketch *sketch, int chances);
#define RANDOM_ITEM(sketch, ...) \
  ((int[]){__VA_ARGS__})[random_integer(sketch, 0, COUNT_OF(((int[]){__VA_ARGS__})) - 1)]

// A type from its axes, as in SHAPED(F32, rows, frames, DENSE(5)).
#define DENSE(size) ((Axis){size, NULL})
#define SHAPED(element, ...) ((Type){element, COUNT_OF(((Axis[]){__VA_ARGS__})), {__VA_ARGS__}})

// The lengths in these types must be inputs themselves.
Node *input_between(Sketch *sketch, Type type, double low, double high);
Node *real_input(Sketch *sketch, Type type);  // In [-1, 1].
Node *given_input(Sketch *sketch, Type type, const double *values);
#define GIVEN(sketch, type, ...) given_input(sketch, type, (double[]){__VA_ARGS__})
// Each run finds it in [-1, 1].
Node *real_variable(Sketch *sketch, Builder *builder, Type type);

// A new symbol, which has these values in the two buckets.
Size symbolic_size(Sketch *sketch, int64_t first, int64_t second);
int bucket_count(const Sketch *sketch);  // 1 without symbols.
int64_t size_in_bucket(const Sketch *sketch, Size size, int bucket);
Axis batch_axis(Sketch *sketch);  // Three real rows and a filler row.
Axis padded_axis(Sketch *sketch, Size size, int shortest);
Axis ragged_axis(Sketch *sketch, Axis rows, Size size, int shortest);

// The sum of the real elements, under random weights.
Node *weighted_sum(Sketch *sketch, Node *value);
// Outputs "loss", and its gradient by each f32 input as "d_" and the input's name. Returns the gradients in
// the order of the inputs, with NULL for those that are not f32.
Node **output_gradients(Sketch *sketch, Node *loss);

// NULL if it does not parse. Errors are said to be in the file "text".
Module *parse_text(Sketch *sketch, const char *text);
const char *module_text(Arena *arena, const Module *module);
// A copy of the module, by way of its text, which must be stable. Fails the test if anything has gone wrong.
Module *copy_module(Sketch *sketch, const Module *module);
// Prints the messages and the sketch's module, and fails the test.
_Noreturn void fail_sketch(Sketch *sketch, const char *format, ...) PRINTF_LIKE(2);
