// Moves a product from the end of a scan's round to the start of the next.
//
// A product's kernel can do the work that follows it, but not the work that makes its operand. A recurrent
// layer's backward round is the gates' gradients and then a product of them: two launches. Carrying the
// product's operand in place of its result makes that one: the product of the round before's gradients, then
// this round's. The first round ignores the product, and the last one's is made after the loop, if needed.
//
// Expects: padding lowered, operands staged, and invariants hoisted.
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

// A product, or on a GPU the stage of its operand, and all that follows from it in the body.
typedef struct {
  NodeList nodes;
  NodeList inputs;  // The body's other values that they read.
} Tail;

static bool is_in(const NodeList *list, const Node *node) { return position_in_list(list, node) >= 0; }

// False unless the tail is products with invariants, then elementwise work, and ends in carries alone.
static bool find_tail(Arena *arena, const Node *loop, Node *stage, Tail *tail) {
  const Region *body = loop->bodies[0];
  for (Node *node = stage; node != NULL; node = node->next) {
    if (node->body_count > 0) return false;
    bool follows = node == stage;
    for (int index = 0; index < node->operands.count; index++)
      follows |= is_in(&tail->nodes, operand(node, index));
    if (!follows) continue;
    bool is_product = node->op == OP_DOT && (node == stage || operand(node, 0) == stage) &&
                      !is_inside(operand(node, 1), body);
    if (!is_product && !has_trait(node, ELEMENTWISE)) return false;
    APPEND(arena, tail->nodes, node);
    for (int index = 0; index < node->operands.count; index++) {
      Node *value = operand(node, index);
      if (is_inside(value, body) && !is_in(&tail->nodes, value) && !is_in(&tail->inputs, value))
        APPEND(arena, tail->inputs, value);
    }
  }
  for (int index = (int)loop->attributes.count; index < body->yields.count; index++)
    if (is_in(&tail->nodes, body->yields.items[index])) return false;
  return true;
}

static void copy_tail(Builder *builder, const Tail *tail, NodeMap *copies) {
  for (int index = 0; index < tail->nodes.count; index++)
    copy_node(builder, tail->nodes.items[index], copies);
}

static void rotate(Builder *before, Node *loop, const Tail *tail) {
  Module *module = before->module;
  Region *body = loop->bodies[0];
  int carry_count = (int)loop->attributes.count;
  Builder head = builder_before(module, body->first), after = *before;
  after.before = loop->next;
  NodeMap in_head = {.arena = module->arena}, in_after = {.arena = module->arena};
  for (int index = 0; index < tail->inputs.count; index++) {
    Node *input = tail->inputs.items[index],
         *carry = add_carry(before, loop, op_constant(before, input->type, 0));
    map_node(&in_head, input, carry);
    map_node(&in_after, input, set_next(loop, carry, input));
  }
  copy_tail(&head, tail, &in_head);
  copy_tail(&after, tail, &in_after);

  Node *rounds = op_with_number(before, OP_MINIMUM, operand(loop, 0), (double)loop->attributes.size);
  Node *first_index = loop->attributes.reverse ? op_offset(before, rounds, -1) : op_integer(before, 0);
  Node *is_first = op_binary(&head, OP_EQUAL, loop_index(loop), first_index);
  Node *is_idle = op_with_number(&after, OP_LESS_EQUAL, rounds, 0);
  for (int index = 0; index < carry_count; index++) {
    Node *next = body->yields.items[index], *first = operand(loop, 1 + index);
    if (!is_in(&tail->nodes, next)) continue;
    body->arguments.items[1 + index]->replacement =
        op_select(&head, is_first, first, copy_of(&in_head, next));
    loop->results.items[index]->replacement = op_select(&after, is_idle, first, copy_of(&in_after, next));
  }
  redirect_uses(module, body);
}

static Node *rotate_scan(Builder *builder, Node *loop, void *context) {
  (void)context;
  if (loop->op != OP_SCAN || loop->attributes.recompute) return NULL;
  FOR_EACH_NODE (node, loop->bodies[0]) {
    if (node->op != OP_STAGE && node->op != OP_DOT) continue;
    // Only the first product is looked at: a round that starts with one has nothing to gain.
    const Node *value = operand(node, 0);
    Tail tail = {0};
    if (value->op != OP_ARGUMENT && find_tail(builder->module->arena, loop, node, &tail))
      rotate(builder, loop, &tail);
    break;
  }
  return NULL;
}

void rotate_loops(Module *module, const PassOptions *options) {
  (void)options;
  rewrite_module(module, rotate_scan, NULL);
  remove_dead_code(module);
}
