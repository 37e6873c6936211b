// What fusion and the memory plan must achieve. tests/codegen checks that their programs compute the right
// values.
#include "passes/schedule.h"
#include "tests/support/runs.h"
#include "tests/support/suite.h"

static const ScheduledEntry *schedule_sketch(Sketch *sketch) {
  PassOptions options = pass_options(sketch, 16);
  Schedule *schedule = fuse(lowered_module(sketch, &options), &options);
  if (schedule == NULL) fail_sketch(sketch, "fusion failed");
  plan_memory(schedule);
  return &schedule->entries.items[0];
}

static Node *activations(Sketch *sketch) {
  Axis rows = batch_axis(sketch);
  return real_input(sketch, SHAPED(F32, rows, ragged_axis(sketch, rows, 100, 1), DENSE(64)));
}

static Node *dense_layer(Sketch *sketch, Node *input, Node *kernel) {
  Builder *builder = &sketch->builder;
  Node *product = op_matmul(builder, input, kernel);
  return op_unary(builder, OP_TANH, op_add(builder, product, real_input(sketch, TENSOR(F32, 64))));
}

static void bias_and_activation_ride_in_the_product(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Node *input = activations(sketch);
  op_output(&sketch->builder, "output", dense_layer(sketch, input, real_input(sketch, TENSOR(F32, 64, 64))));
  const StepList *steps = &schedule_sketch(sketch)->steps;
  assert_int_equal(steps->count, 2);
  assert_int_equal(steps->items[0]->kernel->anchor->op, OP_PACK);
  assert_int_equal(steps->items[1]->kernel->anchor->op, OP_DOT);
  assert_int_equal(steps->items[1]->kernel->stores.count, 1);
  sketch_destroy(sketch);
}

static void views_and_masks_ride_in_the_reduction(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *turned = op_transpose(builder, op_slice(builder, activations(sketch), 2, 8, 40), INTEGERS(0, 2, 1));
  op_output(builder, "output", op_reduce_sum(builder, op_unary(builder, OP_EXP, turned), INTEGERS(2)));
  assert_int_equal(schedule_sketch(sketch)->steps.count, 1);
  sketch_destroy(sketch);
}

static void a_deep_chain_reuses_its_memory(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Node *value = activations(sketch), *kernel = real_input(sketch, TENSOR(F32, 64, 64));
  for (int layer = 0; layer < 20; layer++) value = dense_layer(sketch, value, kernel);
  op_output(&sketch->builder, "output", value);
  int64_t activation_bytes = ELEMENT_BYTES * element_count(&value->type);
  assert_in_range(schedule_sketch(sketch)->working_bytes, 2 * activation_bytes, 3 * activation_bytes);
  sketch_destroy(sketch);
}

static void state_is_updated_in_place(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *weights = real_variable(sketch, builder, TENSOR(F32, 1000));
  op_assign(builder, weights->attributes.name, op_scale(builder, weights, 0.5));
  const ScheduledEntry *entry = schedule_sketch(sketch);
  assert_int_equal(entry->steps.count, 1);
  assert_int_equal(entry->working_bytes, 0);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, bias_and_activation_ride_in_the_product);
  ADD_TEST(&suite, views_and_masks_ride_in_the_reduction);
  ADD_TEST(&suite, a_deep_chain_reuses_its_memory);
  ADD_TEST(&suite, state_is_updated_in_place);
  return run_suite(&suite, argument_count, arguments);
}
