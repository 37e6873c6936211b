// Keeps padding from leaking into real values.
//
// The rows of a batch share one size, and what lies past a row's length may be anything. Where an op combines
// elements along a padded axis, mask_padding first overwrites the padding: with 0 for sums, products and
// gathers, with the lowest value for a maximum. Multiplying by a mask would not do, because NaN * 0 is NaN.
// Everywhere else padding is left to rot, which costs nothing.
//
// lower_padding then writes each fill as a select on an iota and a comparison, and forgets all lengths.
//
// Expects: no gradient, and no op that has a decomposition but the tiled ones, which take their lengths as an
// operand. Ensures: no real value depends on padding.
#include "ir/equation.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

// Combining along axis 0 mixes rows, so every axis that is padded by row needs filling too.
static void fill_operand(Builder *builder, Node *node, int index, Integers axes, double filler) {
  Node *value = operand(node, index);
  bool mixes_rows = contains(axes, 0);
  for (int axis = 0; mixes_rows && axis < value->type.rank; axis++)
    if (is_padded_by_row(value->type.axes[axis]) && !contains(axes, axis)) append_integer(&axes, axis);
  node->operands.items[index] = op_fill_padding(builder, value, axes, filler);
}

// A dense factor opposite a padded one is filled as well: what it holds there may be infinite.
static void mask_dot(Builder *builder, Node *dot) {
  Equation equation = equation_of(dot);
  Type types[2] = {operand(dot, 0)->type, operand(dot, 1)->type};
  for (int side = 0; side < 2; side++) {
    const char *letters = equation.operands[side], *others = equation.operands[1 - side];
    Type type = types[side];
    Integers contracted = {0};
    for (int axis = 0; axis < type.rank; axis++) {
      if (axis_of_letter(equation.result, letters[axis]) >= 0) continue;
      append_integer(&contracted, axis);
      Axis opposite = types[1 - side].axes[axis_of_letter(others, letters[axis])];
      if (type.axes[axis].lengths == NULL && (!is_padded_by_row(opposite) || letters[0] == others[0]))
        type.axes[axis] = opposite;
    }
    dot->operands.items[side] = op_mark_padding(builder, operand(dot, side), type);
    fill_operand(builder, dot, side, contracted, 0);
  }
}

static void mask_scatter(Builder *builder, Node *scatter) {
  Type type = operand(scatter, 0)->type;
  for (int axis = 0; axis < type.rank; axis++)
    if (type.axes[axis].lengths == NULL) type.axes[axis] = operand(scatter, 1)->type.axes[axis];
  scatter->operands.items[0] = op_mark_padding(builder, operand(scatter, 0), type);
  int64_t first = scatter->attributes.axis;
  fill_operand(builder, scatter, 0, integer_range(first, first + type.rank - scatter->type.rank + 1), 0);
}

static void mask_sequences(Builder *builder, Node *scan) {
  for (int index = 1 + (int)scan->attributes.count; index < scan->operands.count; index++)
    if (!same_lengths(operand(scan, index)->type.axes[0].lengths, operand(scan, 0)))
      fill_operand(builder, scan, index, INTEGERS(0), 0);
}

static Node *mask_operands(Builder *builder, Node *node, void *context) {
  (void)context;
  switch (node->op) {
    case OP_REDUCE_SUM: fill_operand(builder, node, 0, node->attributes.axes, 0); break;
    case OP_REDUCE_MAX:
      fill_operand(builder, node, 0, node->attributes.axes, lowest_value(node->type.element));
      break;
    case OP_GATHER: fill_operand(builder, node, 0, INTEGERS(node->attributes.axis), 0); break;
    case OP_DOT: mask_dot(builder, node); break;
    case OP_SCATTER: mask_scatter(builder, node); break;
    case OP_SCAN: mask_sequences(builder, node); break;
    default:
      if (node->op == OP_GRADIENT || (op_table[node->op].decompose != NULL && !has_trait(node, TILED)))
        node_error(builder->module, node, "%s must be expanded before padding is masked", op_name(node->op));
  }
  return NULL;
}

void mask_padding(Module *module, const PassOptions *options) {
  (void)options;
  rewrite_module(module, mask_operands, NULL);
}

static Node *note_padding(Builder *builder, Node *node, void *padding) {
  if (node->op == OP_FILL_PADDING)
    map_node(padding, node, arena_copy(builder->module->arena, &operand(node, 0)->type, sizeof(Type)));
  return NULL;
}

static void forget_lengths(const NodeList *values) {
  for (int index = 0; index < values->count; index++)
    values->items[index]->type = without_padding(values->items[index]->type);
}

static Node *forget_padding(Builder *builder, Node *node, void *context) {
  (void)builder, (void)context;
  node->type = without_padding(node->type);
  forget_lengths(&node->results);
  for (int body = 0; body < node->body_count; body++) forget_lengths(&node->bodies[body]->arguments);
  return NULL;
}

static Node *lower_fill(Builder *builder, Node *node, void *padding) {
  if (node->op == OP_MARK_PADDING) return operand(node, 0);
  if (node->op != OP_FILL_PADDING) return NULL;
  Type type = *(Type *)lookup_node(padding, node);
  Node *is_real = NULL;
  for (int axis = 0; axis < type.rank; axis++) {
    Node **lengths = &type.axes[axis].lengths;
    if (*lengths == NULL || !contains(node->attributes.axes, axis)) continue;
    while ((*lengths)->replacement != NULL) *lengths = (*lengths)->replacement;
    Node *mask = op_sequence_mask(builder, type, axis);
    is_real = is_real == NULL ? mask : op_binary(builder, OP_AND, is_real, mask);
  }
  return is_real == NULL ? operand(node, 0)
                         : op_select_or(builder, is_real, operand(node, 0), node->attributes.value);
}

void lower_padding(Module *module, const PassOptions *options) {
  (void)options;
  NodeMap padding = {.arena = module->arena};
  rewrite_module(module, note_padding, &padding);
  rewrite_module(module, forget_padding, NULL);
  rewrite_module(module, lower_fill, &padding);
}
