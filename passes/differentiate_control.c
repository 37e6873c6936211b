// The gradients of scan and cond. Each copies the forward body into a backward one and differentiates the
// copy.
//
// A scan keeps its carries and the results of its products and reductions for every round. The elementwise
// work between them is done again, which costs less than storing it.
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/tape.h"

NodeList active_captures(const Tape *tape, const Node *node) {
  NodeList captures = captured_values(tape->builder->module, node);
  for (int index = captures.count - 1; index >= 0; index--)
    if (!is_active(tape, captures.items[index])) remove_from_list(&captures, index);
  return captures;
}

Node **sum_over_rounds(Builder *outside, Node *loop, Tape *body, NodeList captures) {
  Node **sums = NEW_ARRAY(body->active->arena, Node *, captures.count);
  for (int index = 0; index < captures.count; index++) {
    Node *share = cotangent_of(body, captures.items[index]);
    if (share == NULL) continue;
    Node *total = add_carry(outside, loop, op_constant(outside, captures.items[index]->type, 0));
    sums[index] = set_next(loop, total, op_add(body->builder, total, share));
  }
  return sums;
}

static Node *only_user(const Node *value) {
  Node *user = NULL;
  for (Node *node = value->next; node != NULL; node = node->next) {
    if (node->body_count == 0 && position_in_list(&node->operands, value) < 0) continue;
    if (user != NULL) return NULL;
    user = node;
  }
  return user;
}

static NodeList values_to_keep(Arena *arena, const Node *scan) {
  NodeList kept = {0};
  FOR_EACH_NODE (node, scan->bodies[0]) {
    bool is_product = node->op == OP_DOT || node->op == OP_CONVOLUTION;
    if (!has_trait(node, REDUCTION) && (!is_product || scan->attributes.recompute)) continue;
    // No gradient needs the terms of a sum, so the sum is kept in their place.
    Node *value = node;
    for (Node *user = only_user(value); is_product && user != NULL && user->op == OP_ADD;
         user = only_user(value))
      value = user;
    if (position_in_list(&kept, value) < 0 && value->type.rank < MAX_RANK) APPEND(arena, kept, value);
  }
  return kept;
}

// Stacks a value of the forward body, and gives it to the backward body round by round. Stacks are not padded
// by row, so the padding is set aside in between.
static Node *replay(Builder *outside, Node *forward, Node *backward, Node *value, const NodeMap *copies) {
  Builder forward_body = builder_in_body(outside, forward, 0),
          backward_body = builder_in_body(outside, backward, 0);
  Node *stack =
      add_stack(outside, forward, op_mark_padding(&forward_body, value, without_padding(value->type)));
  return op_mark_padding(&backward_body, add_slice(outside, backward, stack), copy_type(copies, value->type));
}

void backpropagate_scan(Tape *tape, Node *scan) {
  Builder *builder = tape->builder;
  Arena *arena = tape->active->arena;
  const Region *forward = scan->bodies[0];
  int carry_count = (int)scan->attributes.count, yield_count = forward->yields.count;
  NodeList captures = active_captures(tape, scan), kept = values_to_keep(arena, scan), originals = {0};
  FOR_EACH_NODE (node, forward) APPEND(arena, originals, node);

  Node *loop = begin_scan(builder, scan->attributes.size, operand(scan, 0));
  loop->attributes.reverse = !scan->attributes.reverse;
  loop->attributes.recompute = scan->attributes.recompute;
  Builder body = builder_in_body(builder, loop, 0);
  Tape inner = tape_create(&body, tape->active);
  NodeMap copies = {.arena = arena};
  map_node(&copies, loop_index(scan), loop_index(loop));
  for (int index = 1; index < scan->operands.count; index++) {
    Node *argument = forward->arguments.items[index];
    bool is_carry = index <= carry_count;
    Node *copy = is_carry ? replay(builder, scan, loop, argument, &copies)
                          : add_slice(builder, loop, operand(scan, index));
    map_node(&copies, argument, copy);
    if (is_carry || is_active(tape, operand(scan, index))) activate(&inner, copy);
  }
  NodeList nodes = {0};
  NodeMap replays = {.arena = arena};
  for (int index = 0; index < originals.count; index++) {
    Node *original = originals.items[index];
    if (position_in_list(&kept, original) >= 0)
      map_node(&replays, original, replay(builder, scan, loop, original, &copies));
    APPEND(arena, nodes, copy_node(&body, original, &copies));
  }

  Node **outputs = NEW_ARRAY(arena, Node *, yield_count), **seeds = NEW_ARRAY(arena, Node *, yield_count);
  for (int index = 0; index < yield_count; index++) {
    Node *result = scan->results.items[index];
    outputs[index] = copy_of(&copies, forward->yields.items[index]);
    if (index < carry_count && result->type.element == F32)
      seeds[index] = add_carry(builder, loop, cotangent_or_zero(tape, result));
    else if (cotangent_of(tape, result) != NULL)
      seeds[index] = add_slice(builder, loop, cotangent_of(tape, result));
  }
  backpropagate(&inner, nodes, yield_count, outputs, seeds);

  body.scope = scan->scope;
  Node **to_operands = NEW_ARRAY(arena, Node *, scan->operands.count);
  for (int index = 1; index < scan->operands.count; index++) {
    Node *copy = copy_of(&copies, forward->arguments.items[index]);
    if (index <= carry_count && seeds[index - 1] != NULL)
      to_operands[index] = set_next(loop, seeds[index - 1], cotangent_or_zero(&inner, copy));
    else if (cotangent_of(&inner, copy) != NULL)
      to_operands[index] = add_stack(builder, loop, cotangent_of(&inner, copy));
  }
  Node **to_captures = sum_over_rounds(builder, loop, &inner, captures);
  for (int index = 0; index < kept.count; index++)
    copy_of(&copies, kept.items[index])->replacement = lookup_node(&replays, kept.items[index]);
  redirect_uses(builder->module, loop->bodies[0]);
  finish_node(builder, loop);
  for (int index = 1; index < scan->operands.count; index++)
    add_cotangent(tape, operand(scan, index), to_operands[index]);
  for (int index = 0; index < captures.count; index++)
    add_cotangent(tape, captures.items[index], to_captures[index]);
}

void backpropagate_cond(Tape *tape, Node *cond) {
  Builder *builder = tape->builder;
  Arena *arena = tape->active->arena;
  NodeList captures = active_captures(tape, cond);
  int count = cond->results.count;
  Node **outputs = NEW_ARRAY(arena, Node *, count), **seeds = NEW_ARRAY(arena, Node *, count), **shares[2];
  for (int index = 0; index < count; index++) seeds[index] = cotangent_of(tape, cond->results.items[index]);
  Node *backward = begin_cond(builder, operand(cond, 0));
  for (int branch = 0; branch < 2; branch++) {
    Builder body = builder_in_body(builder, backward, branch);
    Tape inner = tape_create(&body, tape->active);
    NodeMap copies = {.arena = arena};
    NodeList nodes = {0};
    FOR_EACH_NODE (node, cond->bodies[branch]) APPEND(arena, nodes, copy_node(&body, node, &copies));
    for (int index = 0; index < count; index++)
      outputs[index] = copy_of(&copies, cond->bodies[branch]->yields.items[index]);
    backpropagate(&inner, nodes, count, outputs, seeds);
    shares[branch] = NEW_ARRAY(arena, Node *, captures.count);
    for (int index = 0; index < captures.count; index++)
      shares[branch][index] = cotangent_or_zero(&inner, captures.items[index]);
  }
  Node **results = NEW_ARRAY(arena, Node *, captures.count);
  finish_cond(builder, backward, captures.count, shares[0], shares[1], results);
  for (int index = 0; index < captures.count; index++)
    add_cotangent(tape, captures.items[index], results[index]);
}
