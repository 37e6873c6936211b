// Takes work out of loops.
//
// A recurrent layer, written step by step, multiplies a few rows by a large matrix in every round, and so
// does its gradient. Only the product with the state has to wait for the round before. hoist_projections
// makes the input's projection one large product ahead of the loop; it runs before differentiation, so the
// projection's gradients are outside as well. move_loop_work makes the sum of the weight's gradients one
// product after the loop.
//
// Both also hoist what no round changes, and hoist_loop_invariants does only that: it runs late, for the
// packing of weights. A scan marked `recompute` exists to save memory, and keeps its products.
#include "ir/equation.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

int count_uses(const Region *region, const Node *value) {
  int uses = 0;
  for (int index = 0; index < region->yields.count; index++) uses += region->yields.items[index] == value;
  FOR_EACH_NODE (node, region) {
    for (int index = 0; index < node->operands.count; index++) uses += operand(node, index) == value;
    for (int body = 0; body < node->body_count; body++) uses += count_uses(node->bodies[body], value);
  }
  return uses;
}

static bool is_invariant(const Node *value, const Node *loop) { return !is_inside(value, loop->bodies[0]); }

static bool has_invariant_type(const Node *value, const Node *loop) {
  for (int axis = 0; axis < value->type.rank; axis++)
    if (value->type.axes[axis].lengths != NULL && !is_invariant(value->type.axes[axis].lengths, loop))
      return false;
  return true;
}

static void hoist_invariants(Node *loop) {
  for (Node *node = loop->bodies[0]->first, *next = NULL; node != NULL; node = next) {
    next = node->next;
    bool can_move = node->body_count == 0 && node->op != OP_GRADIENT && !has_trait(node, EFFECT) &&
                    has_invariant_type(node, loop);
    for (int index = 0; index < node->operands.count; index++)
      can_move &= is_invariant(operand(node, index), loop);
    if (!can_move) continue;
    unlink_node(node);
    link_node(loop->region, loop, node);
  }
}

static bool can_stack(const Node *value, const Node *loop) {
  return value->type.rank < MAX_RANK && axes_padded_by_row(&value->type).count == 0 &&
         has_invariant_type(value, loop);
}

// The sequence that `value` is a slice of, as the loop sees it, or NULL.
static Node *sequence_of(Builder *builder, const Node *loop, const Node *value) {
  int index = value->owner == loop ? position_in_list(&loop->bodies[0]->arguments, value) : -1;
  if (index <= loop->attributes.count) return NULL;
  Node *sequence = operand(loop, index);
  return same_lengths(sequence->type.axes[0].lengths, operand(loop, 0))
             ? sequence
             : op_fill_padding(builder, sequence, INTEGERS(0), 0);
}

// The dot's equation with an axis of rounds in front of the chosen parts.
static const char *equation_over_rounds(Arena *arena, const Node *dot, const bool has_rounds[3]) {
  Equation equation = equation_of(dot);
  const char *parts[] = {equation.operands[0], equation.operands[1], equation.result};
  for (int index = 0; index < 3; index++)
    if (has_rounds[index])
      parts[index] = format_string(arena, "%c%s", unused_letter(&equation), parts[index]);
  return write_equation(arena, parts[0], parts[1], parts[2]);
}

// A product of a slice and an invariant, or such a product plus a bias, for all rounds at once; or NULL.
static Node *project_all_rounds(Builder *outside, const Node *loop, const Node *node,
                                const NodeMap *is_projection) {
  if ((node->op != OP_DOT && node->op != OP_ADD) || !can_stack(node, loop)) return NULL;
  int sliced = is_invariant(operand(node, 0), loop) ? 1 : 0;
  Node *operands[] = {operand(node, 0), operand(node, 1)};
  if (!is_invariant(operands[1 - sliced], loop) || !can_stack(operands[1 - sliced], loop)) return NULL;
  if (node->op == OP_ADD && lookup_node(is_projection, operands[sliced]) == NULL) return NULL;
  outside->scope = node->scope;
  operands[sliced] = sequence_of(outside, loop, operands[sliced]);
  if (operands[sliced] == NULL) return NULL;
  if (node->op == OP_ADD) return op_add(outside, operands[0], operands[1]);
  const char *equation =
      equation_over_rounds(outside->module->arena, node, (bool[]){sliced == 0, sliced == 1, true});
  return op_dot(outside, equation, operands[0], operands[1]);
}

static bool slices_columns_of(const Node *node, const Node *whole) {
  if (node->op != OP_SLICE || operand(node, 0) != whole || whole->type.rank == 0) return false;
  int last = whole->type.rank - 1;
  for (int axis = 0; axis < last; axis++)
    if (size_of(node, axis) != size_of(whole, axis)) return false;
  return !is_symbolic(size_of(whole, last)) && !is_symbolic(size_of(node, last));
}

// A sum of which only some columns are read, as in a GRU, becomes sums of those columns. The slices of its
// terms may then tile them, which makes their gradients concatenations and not sums of pads.
static Node *slice_terms(Builder *builder, Node *slice, void *context) {
  (void)context;
  const Node *sum = slice->op == OP_SLICE ? operand(slice, 0) : NULL;
  if (sum == NULL || sum->op != OP_ADD || sum->region != slice->region) return NULL;
  int last = sum->type.rank - 1, slices = 0;
  int64_t columns = 0;
  FOR_EACH_NODE (node, sum->region) {
    if (!slices_columns_of(node, sum)) continue;
    slices++;
    columns += size_of(node, last);
  }
  if (slices < count_uses(sum->region, sum) || columns >= size_of(sum, last)) return NULL;
  Node *terms[2];
  for (int side = 0; side < 2; side++)
    terms[side] = op_slice(builder, operand(sum, side), last, slice->attributes.starts.items[last],
                           size_of(slice, last));
  return op_add(builder, terms[0], terms[1]);
}

static Node *hoist_from_scan(Builder *builder, Node *loop, void *is_projection) {
  if (loop->op != OP_SCAN || loop->attributes.recompute) return NULL;
  bool has_gradient = false;
  FOR_EACH_NODE (node, loop->bodies[0]) has_gradient |= node->op == OP_GRADIENT;
  if (has_gradient) return NULL;  // It would not see through a new slice.
  hoist_invariants(loop);
  FOR_EACH_NODE (node, loop->bodies[0]) {
    Node *projected = project_all_rounds(builder, loop, node, is_projection);
    if (projected == NULL) continue;
    node->replacement = add_slice(builder, loop, projected);
    map_node(is_projection, node->replacement, node);
    redirect_uses(builder->module, loop->bodies[0]);
  }
  rewrite_region(builder->module, loop->bodies[0], slice_terms, NULL);
  return NULL;
}

void hoist_projections(Module *module, const PassOptions *options) {
  (void)options;
  NodeMap is_projection = {.arena = module->arena};
  rewrite_module(module, hoist_from_scan, &is_projection);
  remove_dead_code(module);
}

// `value` from every round that ran, for use after the loop.
static Node *all_rounds_of(Builder *after, Node *loop, Node *value) {
  Node *sequence = sequence_of(after, loop, value);
  if (sequence != NULL) return op_mark_axis(after, sequence, 0, operand(loop, 0));
  const NodeList *yields = &loop->bodies[0]->yields;
  for (int index = (int)loop->attributes.count; index < yields->count; index++)
    if (yields->items[index] == value)
      return op_mark_axis(after, loop->results.items[index], 0, operand(loop, 0));
  return op_mark_axis(after, add_stack(after, loop, value), 0, operand(loop, 0));
}

// What each round adds to a carry that serves for nothing else, or NULL.
static Node *term_of_sum(const Node *loop, int index) {
  const Region *body = loop->bodies[0];
  Node *carry = body->arguments.items[1 + index], *sum = body->yields.items[index];
  if (sum->op != OP_ADD || operand(sum, 0) != carry || count_uses(body, carry) != 1 ||
      count_uses(body, sum) != 1)
    return NULL;
  return operand(sum, 1);
}

// carry + dot(a, b) in every round is one dot of all the a and all the b.
static void sink_sum_of_products(Builder *after, Node *loop, int index) {
  Node *dot = term_of_sum(loop, index), *factors[2];
  if (dot == NULL || dot->op != OP_DOT) return;
  for (int side = 0; side < 2; side++)
    if (is_invariant(operand(dot, side), loop) || !can_stack(operand(dot, side), loop)) return;
  after->scope = dot->scope;
  for (int side = 0; side < 2; side++) factors[side] = all_rounds_of(after, loop, operand(dot, side));
  Node *total = op_dot(after, equation_over_rounds(after->module->arena, dot, (bool[]){true, true, false}),
                       factors[0], factors[1]);
  loop->results.items[index]->replacement = op_add(after, operand(loop, 1 + index), total);
}

// Likewise carry + a is one sum, if all the a are kept anyway: a recurrent bias's gradient.
static void sink_sum_of_items(Builder *after, Node *loop, int index) {
  Node *term = term_of_sum(loop, index);
  const NodeList *yields = &loop->bodies[0]->yields;
  bool is_stacked = false;
  for (int item = (int)loop->attributes.count; item < yields->count; item++)
    is_stacked |= yields->items[item] == term;
  if (!is_stacked) return;
  after->scope = term->scope;
  Node *total = op_reduce_sum(after, all_rounds_of(after, loop, term), INTEGERS(0));
  loop->results.items[index]->replacement = op_add(after, operand(loop, 1 + index), total);
}

static Node *move_out_of_loop(Builder *builder, Node *loop, void *may_sink) {
  if (loop->op != OP_SCAN && loop->op != OP_WHILE) return NULL;
  hoist_invariants(loop);
  builder->before = loop->next;
  if (!*(bool *)may_sink || loop->op != OP_SCAN || loop->attributes.recompute) return NULL;
  for (int index = 0; index < loop->attributes.count; index++) sink_sum_of_products(builder, loop, index);
  for (int index = 0; index < loop->attributes.count; index++) sink_sum_of_items(builder, loop, index);
  return NULL;
}

void move_loop_work(Module *module, const PassOptions *options) {
  (void)options;
  rewrite_module(module, move_out_of_loop, &(bool){true});
  remove_dead_code(module);
}

void hoist_loop_invariants(Module *module, const PassOptions *options) {
  (void)options;
  rewrite_module(module, move_out_of_loop, &(bool){false});
}
