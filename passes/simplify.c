// Folds constants, drops identities, shares equal nodes and removes dead ones.
//
// Gradients and masks are written by general rules, so they are full of additions of zero, repeated masks and
// arithmetic on broadcast scalars. No rule here changes where a NaN goes.
#include <math.h>

#include "base/map.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

static bool is_empty(const Node *value) {
  for (int axis = 0; axis < value->type.rank; axis++)
    if (size_of(value, axis) == 0) return true;
  return false;
}

static Node *fold_constants(Builder *builder, Node *node) {
  double values[3] = {0};
  for (int index = 0; index < node->operands.count; index++) {
    if (!is_splat(operand(node, index))) return NULL;
    values[index] = operand(node, index)->attributes.value;
  }
  return op_constant(builder, node->type, evaluate_elementwise(node, values));
}

// Does the work on the small values, and broadcasts its result.
static Node *sink_broadcasts(Builder *builder, Node *node) {
  const Node *model = NULL;
  for (int index = 0; index < node->operands.count; index++) {
    const Node *value = operand(node, index);
    if (is_splat(value)) continue;
    if (value->op != OP_BROADCAST ||
        (model != NULL && !same_integers(model->attributes.axes, value->attributes.axes)))
      return NULL;
    model = value;
  }
  if (model == NULL) return NULL;
  Node *small[3];
  for (int index = 0; index < node->operands.count; index++) {
    const Node *value = operand(node, index);
    Type type = with_element(without_padding(operand(model, 0)->type), value->type.element);
    small[index] = is_splat(value) ? op_constant(builder, type, value->attributes.value) : operand(value, 0);
  }
  Node *result = build_node(builder, node->op, node->type, node->attributes, node->operands.count, small);
  return op_broadcast(builder, result, node->type, model->attributes.axes);
}

static Node *simplify_select(Node *node) {
  Node *condition = operand(node, 0), *if_true = operand(node, 1), *if_false = operand(node, 2);
  if (is_splat(condition)) return condition->attributes.value != 0 ? if_true : if_false;
  if (if_true == if_false) return if_true;
  if (if_true->op == OP_SELECT && operand(if_true, 0) == condition && operand(if_true, 2) == if_false)
    return if_true;
  return NULL;
}

static Node *without_neutral(Node *node, double neutral, bool commutes) {
  if (is_splat_of(operand(node, 1), neutral)) return operand(node, 0);
  return commutes && is_splat_of(operand(node, 0), neutral) ? operand(node, 1) : NULL;
}

static Node *simplify_divide(Builder *builder, Node *node) {
  Node *divisor = operand(node, 1);
  if (is_splat_of(divisor, 1)) return operand(node, 0);
  bool is_shared = is_splat(divisor) || divisor->op == OP_BROADCAST;
  if (node->type.element != F32 || !is_shared) return NULL;
  return op_multiply(builder, operand(node, 0), op_reciprocal(builder, divisor));
}

// Dropout compares a random fraction with a constant, which its bits can do without the conversion.
static Node *compare_bits(Builder *builder, Node *node) {
  Node *fraction = operand(node, 0), *limit = operand(node, 1);
  if (!is_splat(limit) || !(fabs(limit->attributes.value) <= 1) || fraction->op != OP_MULTIPLY ||
      !is_splat_of(operand(fraction, 1), ldexp(1, -RANDOM_BITS)) || operand(fraction, 0)->op != OP_CONVERT)
    return NULL;
  Node *bits = operand(operand(fraction, 0), 0);
  if (bits->op != OP_SHIFT_RIGHT || !is_splat_of(operand(bits, 1), 32 - RANDOM_BITS)) return NULL;
  return op_with_number(builder, OP_LESS, bits, ceil(ldexp((float)limit->attributes.value, RANDOM_BITS)));
}

static Node *simplify_elementwise(Builder *builder, Node *node) {
  Node *simpler = fold_constants(builder, node), *first = operand(node, 0);
  if (simpler == NULL) simpler = sink_broadcasts(builder, node);
  if (simpler != NULL) return simpler;
  switch (node->op) {
    case OP_ADD:
    case OP_OR: return without_neutral(node, 0, true);
    case OP_SUBTRACT: return without_neutral(node, 0, false);
    case OP_MULTIPLY:
    case OP_AND: return without_neutral(node, 1, true);
    case OP_DIVIDE: return simplify_divide(builder, node);
    case OP_NEGATE:
    case OP_NOT: return first->op == node->op ? operand(first, 0) : NULL;
    case OP_LESS: return compare_bits(builder, node);
    case OP_SELECT: return simplify_select(node);
    case OP_CONVERT: return first->type.element == node->type.element ? first : NULL;
    case OP_ROUND: return first->op == OP_ROUND ? first : NULL;
    case OP_COPY: return first;
    default: return NULL;
  }
}

static Integers pick(Integers from, Integers positions) {
  for (int index = 0; index < positions.count; index++)
    positions.items[index] = from.items[positions.items[index]];
  return positions;
}

static Node *simplify_view(Builder *builder, Node *node) {
  Node *source = operand(node, 0);
  bool adds_zeros = node->op == OP_PAD || node->op == OP_GATHER;
  if (is_empty(source)) return op_constant(builder, node->type, 0);
  if (is_splat(source) && (!adds_zeros || source->attributes.value == 0))
    return op_constant(builder, node->type, source->attributes.value);
  Integers axes = node->attributes.axes;
  switch (node->op) {
    case OP_GATHER: return NULL;
    case OP_TRANSPOSE:
      if (source->op == OP_TRANSPOSE)
        return op_transpose(builder, operand(source, 0), pick(source->attributes.axes, axes));
      return same_integers(axes, integer_range(0, axes.count)) ? source : NULL;
    case OP_BROADCAST:
      if (source->op == OP_BROADCAST)
        return op_broadcast(builder, operand(source, 0), node->type, pick(axes, source->attributes.axes));
      break;
    case OP_RESHAPE:
      if (source->op == OP_RESHAPE && same_type(&operand(source, 0)->type, &node->type))
        return operand(source, 0);
      break;
    case OP_SLICE:
      if (source->op == OP_PAD && same_integers(source->attributes.starts, node->attributes.starts) &&
          same_sizes(&operand(source, 0)->type, &node->type))
        return operand(source, 0);
      break;
    default: break;
  }
  return same_sizes(&source->type, &node->type) ? source : NULL;
}

static Node *simplify_reduction(Builder *builder, Node *node) {
  Node *source = operand(node, 0);
  if (node->attributes.axes.count == 0) return source;
  if (is_empty(source))
    return op_constant(builder, node->type, node->op == OP_REDUCE_SUM ? 0 : lowest_value(node->type.element));
  int first = (int)node->attributes.axes.items[0];
  if (node->op == OP_REDUCE_SUM && node->attributes.axes.count == 1 && size_of(source, first) == 1)
    return op_reshape(builder, source, first, 1, NO_INTEGERS);
  // The negation of a gradient often stands between a sum and a value that is stored anyway.
  if (node->op == OP_REDUCE_SUM && source->op == OP_NEGATE)
    return op_unary(builder, OP_NEGATE, op_reduce_sum(builder, operand(source, 0), node->attributes.axes));
  return NULL;
}

static Node *simplify_node(Builder *builder, Node *node) {
  if (node->op == OP_EXTENT && !is_symbolic(node->attributes.size))
    return op_integer(builder, node->attributes.size);
  if (node->operands.count == 0 || node->body_count > 0 || has_trait(node, EFFECT | MANY_RESULTS))
    return NULL;
  if (is_empty(node)) return op_constant(builder, node->type, 0);
  if (node->op == OP_STAGE) return NULL;
  if (has_trait(node, ELEMENTWISE)) return simplify_elementwise(builder, node);
  if (has_trait(node, VIEW)) return simplify_view(builder, node);
  if (has_trait(node, REDUCTION)) return simplify_reduction(builder, node);
  if ((node->op == OP_DOT || node->op == OP_SCATTER) && is_empty(operand(node, 0)))
    return op_constant(builder, node->type, 0);
  if (node->op == OP_ADD_ROWS && is_empty(operand(node, 1))) return operand(node, 0);
  return node->op == OP_CONCATENATE && node->operands.count == 1 ? operand(node, 0) : NULL;
}

typedef struct {
  Map seen;  // What a node computes, to the last node that computed it.
  Text key;
} Sharing;

static Node *earlier_equal(Sharing *sharing, Node *node) {
  if (node->body_count > 0 || has_trait(node, EFFECT | MANY_RESULTS)) return NULL;
  Text *key = &sharing->key;
  key->length = 0;
  int header[] = {node->op, node->type.element, node->type.rank, node->operands.count};
  text_append(key, header, sizeof header);
  text_append(key, node->type.axes, sizeof(Axis) * (size_t)node->type.rank);
  text_append(key, node->operands.items, sizeof(Node *) * (size_t)node->operands.count);
  append_attribute_key(key, node);
  Node **slot = (Node **)map_slot(&sharing->seen, key->bytes, key->length);
  if (*slot != NULL && is_inside(node, (*slot)->region)) return *slot;
  *slot = node;
  return NULL;
}

static bool involves_padding(const Node *node) {
  for (int index = 0; index < node->operands.count; index++)
    if (padded_axes(&operand(node, index)->type).count > 0) return true;
  return padded_axes(&node->type).count > 0;
}

static Node *simplify_or_share(Builder *builder, Node *node, void *sharing) {
  // The rules know nothing of lengths; the pipeline runs them once padding is lowered.
  Node *simpler = involves_padding(node) ? NULL : simplify_node(builder, node);
  return simpler != NULL ? simpler : earlier_equal(sharing, node);
}

void simplify(Module *module, const PassOptions *options) {
  (void)options;
  remove_dead_code(module);
  for (int index = 0; index < module->entries.count; index++) {
    for (bool changed = true; changed;) {
      Arena *arena = arena_create();
      Sharing sharing = {{.arena = arena}, text_create(arena)};
      changed = rewrite_region(module, module->entries.items[index].body, simplify_or_share, &sharing);
      arena_destroy(arena);
    }
  }
  remove_dead_code(module);
}
