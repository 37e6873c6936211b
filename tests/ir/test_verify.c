// Breaks a sound module in the ways that a faulty pass might.
#include "ir/verify.h"
#include "tests/support/sketch.h"
#include "tests/support/suite.h"

static const char sound_text[] =
    "slot \"total\" statistic : f32[3]\n"
    "%length = parameter : i32[]\n"
    "%other_length = parameter : i32[]\n"
    "%x = parameter : f32[4 padded %length, 3]\n"
    "%total = state : f32[3]\n"
    "%y = exp %x\n"
    "%last = scan %length, %total, %y, count=1, size=4 : f32[3] {\n"
    "  %index, %carry, %slice = argument : i32[], f32[3], f32[3]\n"
    "  %next = add %carry, %slice\n"
    "  yield %next\n"
    "}\n"
    "%bias = variable role=weight : f32[3] {\n"
    "  %key = argument : i32[]\n"
    "  %drawn = random %key : f32[3]\n"
    "  yield %drawn\n"
    "}\n"
    "%z = add %last, %bias\n"
    "update_state %z, name=\"total\"\n"
    "output %z\n";

static Node *find_in(const Region *region, const char *label) {
  FOR_EACH_NODE (node, region) {
    if (node->label != NULL && same_string(node->label, label)) return node;
    Node *inner = node->body_count > 0 ? find_in(node->bodies[0], label) : NULL;
    if (inner != NULL) return inner;
  }
  return NULL;
}

#define TOP (module->entries.items[0].body)
#define NODE(label) find_in(TOP, label)
#define LOOP (NODE("y")->next)

static void move_before(Node *node, Node *next) {
  unlink_node(node);
  link_node(next->region, next, node);
}

static Builder at_end(Module *module) { return builder_at_end(module, TOP); }

#define EXPECT_FAULT(damage, message)                \
  do {                                               \
    Sketch *sketch = sketch_create(0);               \
    Module *module = parse_text(sketch, sound_text); \
    assert_non_null(module);                         \
    damage;                                          \
    expect_fault(sketch, module, message);           \
  } while (0)

static void expect_fault(Sketch *sketch, Module *module, const char *message) {
  assert_false(verify_module(module));
  assert_contains(sketch->messages, message);
  assert_true(module->failed);
  assert_false(verify_module(module));
  assert_int_equal(sketch->diagnostics.error_count, 1);
  sketch_destroy(sketch);
}

static void uses_need_an_earlier_visible_value(void **state) {
  (void)state;
  EXPECT_FAULT(unlink_node(NODE("x")),
               "text:6: error: exp y has an operand (parameter) that is not defined before it");
  EXPECT_FAULT(move_before(NODE("y"), NODE("x")), "is not defined before it");
  EXPECT_FAULT(move_before(NODE("length"), NODE("y")),
               "parameter x has a lengths value (parameter) that is not defined");
  EXPECT_FAULT(NODE("z")->operands.items[0] = NODE("z"), "is not defined before it");
  EXPECT_FAULT(NODE("z")->operands.items[0] = NULL, "has an operand (null)");
  EXPECT_FAULT(NODE("z")->operands.items[0] = NODE("next"), "belongs to a region that has ended");
  EXPECT_FAULT(NODE("z")->operands.items[0] = LOOP, "has an operand (scan) that has no value");
  EXPECT_FAULT(NODE("next")->operands.items[0] = LOOP->results.items[0], "is not defined before it");
  EXPECT_FAULT(LOOP->bodies[0]->yields.items[0] = NODE("z"), "scan has a yield (add) that is not defined");
  EXPECT_FAULT(NODE("drawn")->operands.items[0] = NODE("length"), "comes from outside the initializer");
}

static void lists_and_owners_must_agree(void **state) {
  (void)state;
  EXPECT_FAULT(NODE("y")->previous = NULL, "does not point back");
  EXPECT_FAULT(TOP->last = NODE("y"), "disagree on which node is last");
  EXPECT_FAULT(NODE("next")->region = TOP, "names another region");
  EXPECT_FAULT(NODE("z")->id = NODE("y")->id, "appears twice, or shares its id");
  EXPECT_FAULT(LOOP->bodies[0]->owner = NODE("y"), "has the body of another");
  EXPECT_FAULT(LOOP->results.items[0]->owner = NODE("y"), "lists an argument or result of another");
  EXPECT_FAULT(LOOP->body_count = 0, "has the wrong number of bodies");
  EXPECT_FAULT(add_result(module, NODE("y"), SCALAR(F32)), "cannot have results");
}

static void types_must_follow_from_the_operands(void **state) {
  (void)state;
  EXPECT_FAULT(NODE("y")->type.axes[1].size = 5,
               "has the type f32[4 padded, 5], but its operands give f32[4 padded, 3]");
  EXPECT_FAULT(NODE("y")->type.axes[0].lengths = NULL, "has the type f32[4, 3], but");
  EXPECT_FAULT(NODE("y")->type.axes[0].lengths = NODE("other_length"), "with other lengths");
  EXPECT_FAULT(NODE("y")->type.axes[0].lengths = NODE("total"), "has lengths that are not a dense i32");
  EXPECT_FAULT(NODE("y")->type.axes[1].size = -7, "has a size that is not the module's");
  EXPECT_FAULT(LOOP->bodies[0]->yields.items[0] = NODE("length"),
               "the next value of carry 0 of scan is i32[]");
}

static void the_interface_must_be_consistent(void **state) {
  (void)state;
  EXPECT_FAULT(move_before(NODE("other_length"), NODE("next")), "parameter other_length is inside a body");
  EXPECT_FAULT(NODE("x")->attributes.name = "length", "has the name of another input or output");
  EXPECT_FAULT(NODE("total")->attributes.name = "sum", "state sum names no state slot");
  EXPECT_FAULT(module->state.items[0].type.element = I32, "has the type f32[3], but its slot has i32[3]");
  EXPECT_FAULT(APPEND(module->arena, module->state, module->state.items[0]),
               "state slot total appears twice");
  EXPECT_FAULT(add_entry(module, "main", -1), "entry point main appears twice");
  EXPECT_FAULT(
      BUILD((Builder[]){at_end(module)}, OP_UPDATE_STATE, INFERRED, ATTRIBUTES(.name = "total"), NODE("z")),
      "is the second for its slot");
}

// A verifier, printer or parser that is quadratic, or recurses along uses, would not get through this.
static void a_long_graph_is_sound(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Node *value = real_input(sketch, SHAPED(F32, padded_axis(sketch, 4, 1)));
  for (int index = 0; index < 100000; index++) value = op_add(&sketch->builder, value, value);
  assert_true(verify_module(copy_module(sketch, sketch->module)));
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, uses_need_an_earlier_visible_value);
  ADD_TEST(&suite, lists_and_owners_must_agree);
  ADD_TEST(&suite, types_must_follow_from_the_operands);
  ADD_TEST(&suite, the_interface_must_be_consistent);
  ADD_TEST(&suite, a_long_graph_is_sound);
  return run_suite(&suite, argument_count, arguments);
}
