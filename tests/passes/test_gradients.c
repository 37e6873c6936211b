// Gradients against central differences, in the interpreter, with poison in all padding.
#include "ir/op_table.h"
#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"
#include "tests/support/runs.h"

static bool is_covered[OP_COUNT];

static void note_ops(const Region *region) {
  FOR_EACH_NODE (node, region) {
    is_covered[node->op] = true;
    for (int index = 0; index < node->body_count; index++) note_ops(node->bodies[index]);
  }
}

static bool has_attention(const Sketch *sketch) {
  FOR_EACH_NODE (node, sketch->builder.region)
    if (node->op == OP_ATTENTION) return true;
  return false;
}

static void tile_for_gpu(Sketch *sketch) {
  lift_variables(sketch->module, &(PassOptions){0});
  decompose(sketch->module, &(PassOptions){.is_for_gpu = true});
}

static void note_tiled_ops(Sketch *sketch) {
  tile_for_gpu(sketch);
  FOR_EACH_NODE (node, reference_module(sketch)->entries.items[0].body)
    is_covered[node->op] |= has_trait(node, TILED);
}

static void check_case(void **state) {
  Sketch *sketch = sketch_of_case(*state);
  check_gradients(sketch);
  if (has_attention(sketch)) {
    tile_for_gpu(sketch);
    check_gradients(sketch);
  }
  sketch_destroy(sketch);
}

static void check_random_graph(void **state) {
  Sketch *sketch = random_sketch(*(uint64_t *)*state, true);
  check_gradients(sketch);
  sketch_destroy(sketch);
}

// Only choose_layouts makes this op, so it has no place among the cases that go through every pass.
static Node *packed_product(Sketch *sketch, Builder *builder, int variant) {
  (void)variant;
  Node *matrix = real_input(sketch, TENSOR(F32, 3, 5));
  Node *packed =
      BUILD(builder, OP_PACK, INFERRED, ATTRIBUTES(.axis = 1, .axes = INTEGERS(0), .count = 4), matrix);
  return op_matmul(builder, ragged_input(sketch, 3), packed);
}

// These come after differentiation too, and have no gradient: it must pass them by.
static Node *staged_product(Sketch *sketch, Builder *builder, int variant) {
  (void)variant;
  Node *rounded = op_unary(builder, OP_ROUND, op_constant(builder, TENSOR(F32, 3, 5), 0.7));
  Node *staged = BUILD(builder, OP_STAGE, INFERRED, ATTRIBUTES(.axis = 1, .count = 4), rounded);
  return op_matmul(builder, ragged_input(sketch, 3), staged);
}

static const OpCase late_cases[] = {{"pack", packed_product, 1}, {"stage", staged_product, 1}};

static void add_all_cases(Suite *suite, CMUnitTestFunction test) {
  add_op_case_tests(suite, "differences", test);
  add_case_tests(suite, "differences", test, (OpCases){late_cases, COUNT_OF(late_cases)});
}

static void every_op_has_a_case(void **state) {
  (void)state;
  Suite cases = suite_create();
  add_all_cases(&cases, NULL);
  for (int index = 0; index < cases.tests.count; index++) {
    Sketch *sketch = sketch_of_case(cases.tests.items[index].initial_state);
    note_ops(sketch->builder.region);
    if (has_attention(sketch)) note_tiled_ops(sketch);
    lift_variables(sketch->module, &(PassOptions){0});
    decompose(sketch->module, &(PassOptions){0});
    note_ops(sketch->builder.region);
    sketch_destroy(sketch);
  }
  arena_destroy(cases.arena);
  for (int op = 0; op < OP_COUNT; op++) {
    const OpInfo *info = &op_table[op];
    if (!is_covered[op] &&
        (info->gradient != NULL || info->decompose != NULL || (info->traits & (ELEMENTWISE | MANY_RESULTS))))
      fail_msg("no case in tests/support has the op %s", info->name);
  }
}

// Where differences cannot tell.
static void kinks_and_stops_have_their_stated_slopes(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *inputs[5];
  for (int index = 0; index < COUNT_OF(inputs); index++)
    inputs[index] = GIVEN(sketch, TENSOR(F32, 4), -1, 0, 2, 2);
  Node *sum = op_with_number(builder, OP_MAXIMUM, inputs[0], 0);
  sum = op_add(builder, sum, op_unary(builder, OP_ABS, inputs[1]));
  sum = op_add(builder, sum, op_multiply(builder, inputs[2], op_unary(builder, OP_STOP_GRADIENT, inputs[2])));
  sum = op_reduce_sum(builder, sum, INTEGERS(0));
  output_gradients(sketch, op_add(builder, sum, op_reduce_max(builder, inputs[3], INTEGERS(0))));
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "d_x0", 0, 0, 1, 1);
  EXPECT_OUTPUT(&run, "d_x1", -1, 0, 1, 1);
  EXPECT_OUTPUT(&run, "d_x2", -1, 0, 2, 2);
  EXPECT_OUTPUT(&run, "d_x3", 0, 0, 0.5, 0.5);
  EXPECT_OUTPUT(&run, "d_x4", 0, 0, 0, 0);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  add_all_cases(&suite, check_case);
  add_seeded_tests(&suite, "random", check_random_graph, 200);
  ADD_TEST(&suite, every_op_has_a_case);
  ADD_TEST(&suite, kinks_and_stops_have_their_stated_slopes);
  return run_suite(&suite, argument_count, arguments);
}
