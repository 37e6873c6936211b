// What fusion and the memory plan must achieve. tests/codegen checks that their programs compute the right
// values.
#include "ir/masks.h"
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

// The sum is stored for its two users, and not its masked form, in which the product could not see the mask.
static void a_product_sees_the_mask_of_its_padded_rows(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Axis rows = batch_axis(sketch);
  Type type = SHAPED(F32, rows, ragged_axis(sketch, rows, 50, 1), DENSE(64));
  Node *sum = op_add(builder, real_input(sketch, type), real_input(sketch, type));
  op_output(builder, "first", op_matmul(builder, sum, real_input(sketch, TENSOR(F32, 64, 32))));
  op_output(builder, "second", op_matmul(builder, sum, real_input(sketch, TENSOR(F32, 64, 32))));
  const StepList *steps = &schedule_sketch(sketch)->steps;
  const Kernel *product = steps->items[steps->count - 1]->kernel;
  const Node *left = operand(product->anchor, 0);
  assert_true(masks_whole_lines(left, INTEGERS(2)));
  assert_false(masks_whole_lines(left, INTEGERS(1)));
  bool loads_the_sum = false;
  for (int index = 0; index < product->loads.count; index++)
    loads_the_sum |= product->loads.items[index].value == operand(left, 1);
  assert_true(loads_the_sum);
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

// With `are_accumulated`, the values are state that their sums replace.
static const ScheduledEntry *schedule_sums(Sketch *sketch, bool are_accumulated) {
  Builder *builder = &sketch->builder;
  Node *value = real_input(sketch, TENSOR(F32, 512, 512)), *parts[3];
  for (int index = 0; index < COUNT_OF(parts); index++) {
    value = op_matmul(builder, value, real_input(sketch, TENSOR(F32, 512, 512)));
    parts[index] = are_accumulated ? real_variable(sketch, builder, value->type)
                                   : op_dot(builder, "ki,kj->ij", value, real_input(sketch, value->type));
  }
  Node *sums[COUNT_OF(parts)];
  for (int index = 0; index < COUNT_OF(parts); index++) sums[index] = op_all_reduce(builder, parts[index]);
  for (int index = 0; are_accumulated && index < COUNT_OF(parts); index++)
    op_assign(builder, parts[index]->attributes.name, sums[index]);
  if (!are_accumulated)
    op_output(builder, "output", op_add(builder, op_add(builder, sums[0], sums[1]), sums[2]));
  return schedule_sketch(sketch);
}

static void sums_start_early_and_need_no_copy(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  const ScheduledEntry *entry = schedule_sums(sketch, false);
  Text order = text_create(sketch->arena);
  for (int position = 0; position < entry->steps.count; position++) {
    const Step *step = entry->steps.items[position];
    const Node *anchor = step->kernel != NULL ? step->kernel->anchor : NULL;
    if (step->collective != NULL)
      text_print(&order, "%s ", step->kind == STEP_AWAIT ? "await" : "start");
    else if (anchor == NULL || anchor->op == OP_DOT)
      text_print(&order, "%s ", anchor != NULL ? "dot" : "map");
  }
  assert_string_equal(order.bytes, "dot dot start dot dot start dot dot start await await await map ");
  sketch_destroy(sketch);
}

static void accumulated_sums_stay_in_the_state(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  const ScheduledEntry *entry = schedule_sums(sketch, true);
  assert_int_equal(entry->steps.count, 6);
  for (int position = 0; position < entry->steps.count; position++)
    assert_true(entry->steps.items[position]->collective->buffer->is_permanent);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, bias_and_activation_ride_in_the_product);
  ADD_TEST(&suite, views_and_masks_ride_in_the_reduction);
  ADD_TEST(&suite, a_product_sees_the_mask_of_its_padded_rows);
  ADD_TEST(&suite, a_deep_chain_reuses_its_memory);
  ADD_TEST(&suite, state_is_updated_in_place);
  ADD_TEST(&suite, sums_start_early_and_need_no_copy);
  ADD_TEST(&suite, accumulated_sums_stay_in_the_state);
  return run_suite(&suite, argument_count, arguments);
}
