// Steps that people cannot get XLA to compile, or that it compiles to something unsafe. Each is compiled
// here, and run from its own init.
#include "tests/support/compiled.h"
#include "tests/support/op_cases.h"

typedef struct {
  Compiled compiled;
  Evaluation last;  // Its outputs hold the state.
} Training;

static Training start(Sketch *sketch) {
  Training training = {compile_sketch(sketch, find_target(NULL)), {.sketch = sketch}};
  if (training.compiled.program->image->state_count == 0) return training;
  Tensors seed = {&(Tensor){.name = "seed", .values = (double[]){7}, .count = 1}, 1, 1};
  training.last.outputs = run_compiled(&training.compiled, "init", -1, &seed, NULL);
  return training;
}

// Runs one step, with `value` in the scalar input `control`, if that is not NULL.
static const Evaluation *step(Training *training, const Node *control, double value) {
  Sketch *sketch = training->last.sketch;
  Tensors inputs = draw_inputs(sketch, 0);
  if (control != NULL) tensor_named(&inputs, control->attributes.name)->values[0] = value;
  for (int index = 0; index < training->last.outputs.count; index++)
    APPEND(sketch->arena, inputs, training->last.outputs.items[index]);
  training->last.outputs = run_compiled(&training->compiled, SKETCH_ENTRY, 0, &inputs, NULL);
  return &training->last;
}

static void finish(Training *training) {
  unload_sketch(&training->compiled);
  sketch_destroy(training->last.sketch);
}

static Node *constant_initializer(Builder *builder, Node *key, Type type, const void *value) {
  (void)key;
  return op_constant(builder, type, *(const double *)value);
}

static Node *variable(Builder *builder, const char *name, Type type, Role role, double first) {
  return op_variable(builder, name, type, role, constant_initializer, &first);
}

// loss = sum(x * gain^rounds), with the gain first asked for in the body, and asked for again to train it.
static void a_variable_first_asked_for_in_a_scan_body_is_trained(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *rounds = GIVEN(sketch, SCALAR(I32), 0), *first = GIVEN(sketch, TENSOR(F32, 2), 1, 3), *slope = NULL;
  Node *loop = begin_scan(builder, 5, rounds);
  Builder body = builder_in_body(builder, loop, 0);
  Node *carry = add_carry(builder, loop, first);
  Node *last =
      set_next(loop, carry, op_multiply(&body, carry, variable(&body, "gain", first->type, ROLE_WEIGHT, 2)));
  finish_node(builder, loop);
  Node *loss = op_reduce_sum(builder, last, INTEGERS(0)),
       *gain = variable(builder, "gain", first->type, ROLE_WEIGHT, 2);
  op_gradient(builder, loss, 1, &gain, &slope);
  op_assign(builder, "gain", op_subtract(builder, gain, op_scale(builder, slope, 0.125)));
  op_output(builder, "loss", loss);

  Training training = start(sketch);
  EXPECT_OUTPUT(&training.last, "gain", 2, 2);
  EXPECT_OUTPUT(step(&training, rounds, 3), "loss", 32);
  EXPECT_OUTPUT(&training.last, "gain", 0.5, -2.5);
  EXPECT_OUTPUT(step(&training, rounds, 2), "loss", 19);
  finish(&training);
}

static void a_variable_first_asked_for_in_a_branch_changes_only_there(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *is_taken = GIVEN(sketch, SCALAR(BOOL), 0), *otherwise = op_integer(builder, -1), *result = NULL;
  Node *cond = begin_cond(builder, is_taken);
  Builder if_true = builder_in_body(builder, cond, 0);
  Node *visits = op_offset(&if_true, variable(&if_true, "visits", SCALAR(I32), ROLE_STATISTIC, 10), 1);
  op_assign(&if_true, "visits", visits);
  finish_cond(builder, cond, 1, &visits, &otherwise, &result);
  op_output(builder, "result", result);

  Training training = start(sketch);
  EXPECT_OUTPUT(step(&training, is_taken, 0), "result", -1);
  EXPECT_OUTPUT(step(&training, is_taken, 1), "result", 11);
  EXPECT_OUTPUT(step(&training, is_taken, 0), "visits", 11);
  EXPECT_OUTPUT(step(&training, is_taken, 1), "visits", 12);
  finish(&training);
}

// Descent with momentum on weight^2 / 2, applied on every second micro-batch. The accumulator is first asked
// for after the gradient, and the optimizer's slot in the branch that applies it.
static void an_accumulator_and_an_optimizer_slot_are_lifted(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Type type = SCALAR(F32);
  Node *applies = GIVEN(sketch, SCALAR(BOOL), 0), *weight = variable(builder, "weight", type, ROLE_WEIGHT, 8),
       *slope = NULL;
  op_gradient(builder, op_scale(builder, op_multiply(builder, weight, weight), 0.5), 1, &weight, &slope);
  Node *sum = op_add(builder, variable(builder, "accumulator", type, ROLE_SLOT, 0), slope);
  op_assign(builder, "accumulator", sum);
  Node *cond = begin_cond(builder, applies);
  Builder update = builder_in_body(builder, cond, 0);
  Node *momentum =
      op_add(&update, op_scale(&update, variable(&update, "momentum", type, ROLE_SLOT, 0), 0.5), sum);
  op_assign(&update, "momentum", momentum);
  op_assign(&update, "weight", op_subtract(&update, weight, op_scale(&update, momentum, 0.125)));
  op_assign(&update, "accumulator", op_real(&update, 0));
  finish_cond(builder, cond, 0, NULL, NULL, NULL);

  Training training = start(sketch);
  static const double expected[][3] = {{8, 8, 0}, {6, 0, 16}, {6, 6, 16}, {3.5, 0, 20}};
  for (int index = 0; index < COUNT_OF(expected); index++) {
    const Evaluation *run = step(&training, applies, index % 2);
    EXPECT_OUTPUT(run, "weight", expected[index][0]);
    EXPECT_OUTPUT(run, "accumulator", expected[index][1]);
    EXPECT_OUTPUT(run, "momentum", expected[index][2]);
  }
  finish(&training);
}

static void masks_and_ranges_take_run_time_bounds(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *length = GIVEN(sketch, SCALAR(I32), 0), *lengths = GIVEN(sketch, TENSOR(I32, 3), 2, 0, 9);
  op_output(builder, "mask", op_sequence_mask(builder, SHAPED(BOOL, DENSE(3), ((Axis){3, lengths})), 1));
  op_output(builder, "sum", op_reduce_sum(builder, op_range(builder, length, 1000), INTEGERS(0)));

  Training training = start(sketch);
  EXPECT_OUTPUT(step(&training, length, 101), "sum", 5050);
  EXPECT_OUTPUT(step(&training, length, 0), "sum", 0);
  EXPECT_OUTPUT(&training.last, "mask", 1, 1, 0, 0, 0, 0, 1, 1, 1);
  finish(&training);
}

static void branches_of_8192_and_0_elements_get_one_shape(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *length = GIVEN(sketch, SCALAR(I32), 0), *result = NULL;
  Node *cond = begin_cond(builder, op_with_number(builder, OP_LESS, length, 9000));
  Builder if_true = builder_in_body(builder, cond, 0), if_false = builder_in_body(builder, cond, 1);
  Node *some = op_range(&if_true, op_offset(&if_true, length, 1), 8192),
       *none = op_constant(&if_false, TENSOR(I32, 0), 5);
  finish_cond(builder, cond, 1, &some, &none, &result);
  assert_string_equal(type_of(sketch->module, result), "i32[8192 padded]");
  op_output(builder, "length", result->type.axes[0].lengths);
  op_output(builder, "sum", op_reduce_sum(builder, op_offset(builder, result, 1), INTEGERS(0)));

  Training training = start(sketch);
  EXPECT_OUTPUT(step(&training, length, 8191), "sum", 4096 * 8193);
  EXPECT_OUTPUT(step(&training, length, 3), "sum", 10);
  EXPECT_OUTPUT(&training.last, "length", 4);
  EXPECT_OUTPUT(step(&training, length, 9000), "sum", 0);
  EXPECT_OUTPUT(&training.last, "length", 0);
  finish(&training);
}

static void branches_that_cannot_agree_are_both_named(void **state) {
  (void)state;
  Type others[] = {TENSOR(F32, 5), TENSOR(F32, 8, 1), TENSOR(I32, 8)};
  for (int index = 0; index < COUNT_OF(others); index++) {
    Sketch *sketch = sketch_create(0);
    Builder *builder = &sketch->builder;
    Node *cond = begin_cond(builder, GIVEN(sketch, SCALAR(BOOL), 0)), *values[2], *result = NULL;
    for (int branch = 0; branch < 2; branch++) {
      Builder body = builder_in_body(builder, cond, branch);
      body.scope = branch == 0 ? "augment" : "bypass";
      values[branch] = op_constant(&body, branch == 0 ? TENSOR(F32, 8) : others[index], 0);
    }
    finish_cond(builder, cond, 1, &values[0], &values[1], &result);
    assert_true(sketch->module->failed);
    assert_contains(
        sketch->messages,
        format_string(sketch->arena,
                      "the true branch gives f32[8] (in augment), the false branch %s (in bypass)",
                      type_of(sketch->module, values[1])));
    sketch_destroy(sketch);
  }
}

// The table's neighbours in memory are NaN, and the farthest labels would leave the arena.
static void stray_labels_read_zeros_and_write_nothing(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *labels = GIVEN(sketch, TENSOR(I32, 8), 1, -1, 2, 3, INT32_MAX, INT32_MIN, 1 << 30, 1);
  Node *embedded = op_take(builder, GIVEN(sketch, TENSOR(F32, 2, 2), 1, 2, 3, 4), labels);
  Node *picked = op_gather(
      builder, op_offset(builder, op_convert(builder, op_iota(builder, TENSOR(I32, 8, 2), 1), F32), 5), 1,
      labels);
  op_output(builder, "embedded", embedded);
  op_output(builder, "picked", picked);
  output_gradients(sketch, op_reduce_sum(builder, embedded, INTEGERS(0, 1)));

  Training training = start(sketch);
  EXPECT_OUTPUT(step(&training, NULL, 0), "embedded", 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 4);
  EXPECT_OUTPUT(&training.last, "picked", 6, 0, 0, 0, 0, 0, 0, 6);
  EXPECT_OUTPUT(&training.last, "d_x1", 0, 0, 2, 2);
  finish(&training);
}

static void stray_labels_leave_both_losses_finite(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *labels = GIVEN(sketch, TENSOR(I32, 3, 2), -1, 4, INT32_MAX, INT32_MIN, 1, 2);
  Node *encoded = real_input(sketch, TENSOR(F32, 3, 6, 4)),
       *predicted = real_input(sketch, TENSOR(F32, 3, 3, 4));
  Node *losses = op_transducer_loss(builder, encoded, predicted, labels, additive_joint,
                                    real_input(sketch, TENSOR(F32, 4, 4)));
  output_gradients(sketch,
                   weighted_sum(sketch, op_add(builder, losses, op_ctc_loss(builder, encoded, labels))));
  check_generated_code(sketch, find_target(NULL));
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, a_variable_first_asked_for_in_a_scan_body_is_trained);
  ADD_TEST(&suite, a_variable_first_asked_for_in_a_branch_changes_only_there);
  ADD_TEST(&suite, an_accumulator_and_an_optimizer_slot_are_lifted);
  ADD_TEST(&suite, masks_and_ranges_take_run_time_bounds);
  ADD_TEST(&suite, branches_of_8192_and_0_elements_get_one_shape);
  ADD_TEST(&suite, branches_that_cannot_agree_are_both_named);
  ADD_TEST(&suite, stray_labels_read_zeros_and_write_nothing);
  ADD_TEST(&suite, stray_labels_leave_both_losses_finite);
  return run_suite(&suite, argument_count, arguments);
}
