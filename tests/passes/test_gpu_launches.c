// How few launches fusion must need on a GPU.
#include "passes/schedule.h"
#include "tests/support/runs.h"
#include "tests/support/suite.h"

static const StepList *launches_of(Sketch *sketch) {
  PassOptions options = pass_options(sketch, 0);
  options.is_for_gpu = true;
  Schedule *schedule = fuse(lowered_module(sketch, &options), &options);
  if (schedule == NULL) fail_sketch(sketch, "fusion failed");
  plan_memory(schedule);
  return &schedule->entries.items[0].steps;
}

static void a_softmax_is_one_kernel(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  op_output(&sketch->builder, "output",
            op_softmax(&sketch->builder, real_input(sketch, TENSOR(F32, 50, 64)), 1));
  const StepList *steps = launches_of(sketch);
  assert_int_equal(steps->count, 1);
  assert_int_equal(steps->items[0]->kind, STEP_KERNEL);
  assert_int_equal(steps->items[0]->kernel->stores.count, 1);
  sketch_destroy(sketch);
}

static void independent_kernels_share_a_launch(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  for (int number = 0; number < 20; number++) {
    Node *value = op_unary(&sketch->builder, OP_EXP, real_input(sketch, TENSOR(F32, 40 + number)));
    op_output(&sketch->builder, format_string(sketch->arena, "output%d", number), value);
  }
  const StepList *steps = launches_of(sketch);
  assert_int_equal(steps->count, 1);
  assert_int_equal(steps->items[0]->body.count, 20);
  sketch_destroy(sketch);
}

// Each round adds to the carry itself shifted along `axis`.
static const Step *shifting_loop(Sketch *sketch, int axis) {
  Builder *builder = &sketch->builder;
  Node *loop = begin_scan(builder, 9, NULL),
       *carry = add_carry(builder, loop, real_input(sketch, TENSOR(F32, 6, 40)));
  Builder body = builder_in_body(builder, loop, 0);
  Node *last =
      set_next(loop, carry, op_add(&body, carry, op_shift(&body, carry, axis, 1, carry->type.axes[axis])));
  finish_node(builder, loop);
  op_output(builder, "output", last);
  const StepList *steps = launches_of(sketch);
  int position = 0;
  while (steps->items[position]->kind != STEP_LOOP) position++;
  return steps->items[position];
}

static void a_loop_is_a_wavefront_only_if_its_rows_never_meet(void **state) {
  (void)state;
  for (int axis = 0; axis < 2; axis++) {
    Sketch *sketch = sketch_create(0);
    assert_int_equal(shifting_loop(sketch, axis)->is_wavefront, axis == 1);
    sketch_destroy(sketch);
  }
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, a_softmax_is_one_kernel);
  ADD_TEST(&suite, independent_kernels_share_a_launch);
  ADD_TEST(&suite, a_loop_is_a_wavefront_only_if_its_rows_never_meet);
  return run_suite(&suite, argument_count, arguments);
}
