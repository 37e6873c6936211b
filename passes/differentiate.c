// Expands each gradient op into the backward computation, in reverse mode.
//
// The rules are the ops' own (ir/ops/), and hold for ragged tensors: a cotangent has its value's padding,
// with anything in it. So this runs before masking, which then guards the backward sums like any others.
//
// Expects: variables lifted, and ops without a gradient rule decomposed. Ensures: no gradient or
// stop_gradient.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/tape.h"

Tape tape_create(Builder *builder, NodeMap *active) {
  NodeMap empty = {.arena = active->arena};
  return (Tape){builder, active, empty, empty};
}

bool is_active(const Tape *tape, const Node *value) { return lookup_node(tape->active, value) != NULL; }

void activate(Tape *tape, Node *value) {
  if (value->type.element == F32) map_node(tape->active, value, value);
}

static void add_to_sum(Tape *tape, Node *value, Node *term) {
  Node *sum = lookup_node(&tape->sums, value);
  map_node(&tape->sums, value, sum == NULL ? term : op_add(tape->builder, sum, term));
}

// The one axis that a pad widens, if there is just one and it is static; else -1.
static int widened_axis(const Node *node) {
  int widened = -1;
  for (int axis = 0; node->op == OP_PAD && axis < node->type.rank; axis++) {
    Size part = size_of(operand(node, 0), axis);
    if (part == size_of(node, axis)) continue;
    if (widened >= 0 || part <= 0 || is_symbolic(size_of(node, axis))) return -1;
    widened = axis;
  }
  return widened;
}

void add_cotangent(Tape *tape, Node *value, Node *cotangent) {
  if (cotangent == NULL || !is_active(tape, value) || tape->builder->module->failed) return;
  cotangent = op_match_padding(tape->builder, cotangent, value->type);
  if (widened_axis(cotangent) < 0) {
    add_to_sum(tape, value, cotangent);
    return;
  }
  Arena *arena = tape->active->arena;
  if (lookup_node(&tape->pieces, value) == NULL) map_node(&tape->pieces, value, NEW(arena, NodeList));
  NodeList *pieces = lookup_node(&tape->pieces, value);
  APPEND(arena, *pieces, cotangent);
}

// Slices that tile a value, such as an LSTM's gates, have gradients that tile its own: those are joined,
// where adding them would go over the whole value once for each. NULL if the pads do not tile.
static Node *join_pieces(Tape *tape, const NodeList *pads) {
  int axis = widened_axis(pads->items[0]);
  Node **pieces = NEW_ARRAY(tape->active->arena, Node *, pads->count);
  int64_t covered = 0;
  for (int place = 0; place < pads->count; place++) {
    for (int index = 0; index < pads->count; index++) {
      const Node *pad = pads->items[index];
      if (widened_axis(pad) == axis && pad->attributes.starts.items[axis] == covered)
        pieces[place] = operand(pad, 0);
    }
    if (pieces[place] == NULL) return NULL;
    covered += size_of(pieces[place], axis);
  }
  return covered == size_of(pads->items[0], axis) ? op_concatenate(tape->builder, pieces, pads->count, axis)
                                                  : NULL;
}

Node *cotangent_of(Tape *tape, Node *value) {
  const NodeList *pads = lookup_node(&tape->pieces, value);
  if (pads != NULL) {
    Node *joined = join_pieces(tape, pads);
    if (joined != NULL) add_to_sum(tape, value, joined);
    for (int index = 0; joined == NULL && index < pads->count; index++)
      add_to_sum(tape, value, pads->items[index]);
    map_node(&tape->pieces, value, NULL);
  }
  return lookup_node(&tape->sums, value);
}

Node *cotangent_or_zero(Tape *tape, Node *value) {
  Node *cotangent = cotangent_of(tape, value);
  return cotangent != NULL ? cotangent : op_constant(tape->builder, value->type, 0);
}

static bool any_active(const Tape *tape, NodeList values) {
  for (int index = 0; index < values.count; index++)
    if (is_active(tape, values.items[index])) return true;
  return false;
}

static void propagate_activity(Tape *tape, Node *node) {
  if (node->op == OP_STOP_GRADIENT || has_trait(node, EFFECT)) return;
  if (!any_active(tape, node->operands) && !any_active(tape, captured_values(tape->builder->module, node)))
    return;
  if (!has_trait(node, MANY_RESULTS)) activate(tape, node);
  for (int index = 0; index < node->results.count; index++) activate(tape, node->results.items[index]);
}

static void backpropagate_node(Tape *tape, Node *node) {
  Node *cotangent = cotangent_of(tape, node);
  bool is_reached = cotangent != NULL;
  for (int index = 0; index < node->results.count; index++)
    is_reached |= cotangent_of(tape, node->results.items[index]) != NULL;
  if (!is_reached ||
      (!any_active(tape, node->operands) && !any_active(tape, captured_values(tape->builder->module, node))))
    return;
  GradientRule *rule = op_table[node->op].gradient;
  if (node->op == OP_SCAN)
    backpropagate_scan(tape, node);
  else if (node->op == OP_COND)
    backpropagate_cond(tape, node);
  else if (node->op == OP_JOINT_SCORES)
    backpropagate_joint(tape, node);
  else if (rule == NULL)
    node_error(tape->builder->module, node, "%s has no gradient", op_name(node->op));
  // The last operand is usually a weight. Its gradient comes first so that the input's is fresh for the next
  // layer.
  for (int index = node->operands.count - 1; rule != NULL && index >= 0; index--)
    if (is_active(tape, operand(node, index)))
      add_cotangent(tape, operand(node, index), rule(tape->builder, node, cotangent, index));
}

void backpropagate(Tape *tape, NodeList nodes, int seed_count, Node *const *outputs, Node *const *seeds) {
  for (int index = 0; index < nodes.count; index++) propagate_activity(tape, nodes.items[index]);
  for (int index = 0; index < seed_count; index++) add_cotangent(tape, outputs[index], seeds[index]);
  for (int index = nodes.count - 1; index >= 0 && !tape->builder->module->failed; index--) {
    tape->builder->scope = nodes.items[index]->scope;
    backpropagate_node(tape, nodes.items[index]);
  }
}

// All that runs before `last`, in its region and those around it.
static void collect_earlier(Arena *arena, const Node *last, NodeList *nodes) {
  if (last->region->owner != NULL) collect_earlier(arena, last->region->owner, nodes);
  for (Node *node = last->region->first; node != last; node = node->next) APPEND(arena, *nodes, node);
}

static Node *expand_gradient(Builder *builder, Node *node, void *context) {
  (void)context;
  if (node->op != OP_GRADIENT) return NULL;
  NodeMap active = {.arena = arena_create()};
  Tape tape = tape_create(builder, &active);
  NodeList earlier = {0};
  collect_earlier(active.arena, node, &earlier);
  for (int index = 1; index < node->operands.count; index++) activate(&tape, operand(node, index));
  Node *one = op_real(builder, 1);
  backpropagate(&tape, earlier, 1, node->operands.items, &one);
  for (int index = 0; index < node->results.count; index++)
    node->results.items[index]->replacement = cotangent_or_zero(&tape, operand(node, 1 + index));
  unlink_node(node);
  arena_destroy(active.arena);
  return NULL;
}

static Node *drop_stop(Builder *builder, Node *node, void *context) {
  (void)builder, (void)context;
  return node->op == OP_STOP_GRADIENT ? operand(node, 0) : NULL;
}

void differentiate(Module *module, const PassOptions *options) {
  (void)options;
  rewrite_module(module, expand_gradient, NULL);
  rewrite_module(module, drop_stop, NULL);
  remove_dead_code(module);
}
