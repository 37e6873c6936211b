// Sums and maxima, and what is composed of them.
#include <math.h>

#include "ir/ops/rules.h"

double lowest_value(Element element) { return element == F32 ? -INFINITY : (double)INT32_MIN; }

bool infer_reduction(Module *module, Node *node) {
  Type type = operand(node, 0)->type;
  Integers axes = node->attributes.axes;
  if (!expect_operand(module, node, 0, type.element == I32 ? I32 : F32, -1) ||
      !expect_axes(module, node, axes, type.rank))
    return false;
  for (int axis = type.rank - 1; axis >= 0; axis--) {
    if (contains(axes, 0) && is_padded_by_row(type.axes[axis])) type.axes[axis].lengths = NULL;
    if (contains(axes, axis)) type = remove_axis(type, axis);
  }
  node->type = type;
  return true;
}

Node *op_reduce_sum(Builder *builder, Node *value, Integers axes) {
  return axes.count == 0 ? value : BUILD(builder, OP_REDUCE_SUM, INFERRED, ATTRIBUTES(.axes = axes), value);
}

Node *op_reduce_max(Builder *builder, Node *value, Integers axes) {
  return axes.count == 0 ? value : BUILD(builder, OP_REDUCE_MAX, INFERRED, ATTRIBUTES(.axes = axes), value);
}

Node *gradient_of_reduce_sum(Builder *builder, Node *node, Node *cotangent, int index) {
  return op_broadcast_along(builder, cotangent, operand(node, index)->type, node->attributes.axes);
}

// Equal maxima share the gradient.
Node *gradient_of_reduce_max(Builder *builder, Node *node, Node *cotangent, int index) {
  Node *source = operand(node, index);
  Integers axes = node->attributes.axes;
  Node *is_peak = op_binary(builder, OP_EQUAL, source, op_broadcast_along(builder, node, source->type, axes));
  Node *share =
      op_divide(builder, cotangent, op_reduce_sum(builder, op_convert(builder, is_peak, F32), axes));
  return op_select_or(builder, is_peak, op_broadcast_along(builder, share, source->type, axes), 0);
}

Node *op_reduce_min(Builder *builder, Node *value, Integers axes) {
  return op_unary(builder, OP_NEGATE, op_reduce_max(builder, op_unary(builder, OP_NEGATE, value), axes));
}

Node *op_count_terms(Builder *builder, const Node *sum, Type summed, Integers axes) {
  if (builder->module->failed) return placeholder(builder);
  const Type *type = &summed;
  Integers by_row = axes_padded_by_row(type);
  bool ends_rows = contains(axes, 0);
  for (int index = 0; index < by_row.count; index++)
    if (ends_rows && !contains(axes, by_row.items[index]))
      return op_reduce_sum(builder, op_constant(builder, with_element(*type, F32), 1), axes);
  Node *count = op_real(builder, 1);
  for (int index = 0; index < axes.count; index++) {
    if (axes.items[index] == 0 && by_row.count > 0) continue;
    Axis axis = type->axes[axes.items[index]];
    Node *length = op_binary(builder, OP_MINIMUM, op_lengths(builder, axis), op_extent(builder, axis.size));
    count = op_multiply(builder, count, op_convert(builder, length, F32));
  }
  if (count->type.rank == 0) return count;
  if (!ends_rows) return op_broadcast_rows(builder, count, sum->type);
  return op_reduce_sum(builder, op_mark_axis(builder, count, 0, type->axes[0].lengths), INTEGERS(0));
}

Node *op_reduce_mean(Builder *builder, Node *value, Integers axes) {
  Node *sum = op_reduce_sum(builder, value, axes);
  if (builder->module->failed) return sum;
  Node *count = op_with_number(builder, OP_MAXIMUM, op_count_terms(builder, sum, value->type, axes), 1);
  return op_multiply(builder, sum, op_reciprocal(builder, count));
}

// exp(value - peak). The peak cancels in both users, so no gradient needs to pass through it.
static Node *shifted_exp(Builder *builder, Node *value, int axis, Node **peak) {
  *peak = op_reduce_max(builder, op_unary(builder, OP_STOP_GRADIENT, value), INTEGERS(axis));
  Node *spread = op_broadcast_along(builder, *peak, value->type, INTEGERS(axis));
  return op_unary(builder, OP_EXP, op_subtract(builder, value, spread));
}

Node *op_log_sum_exp(Builder *builder, Node *value, int axis) {
  Node *peak = NULL;
  Node *sum = op_reduce_sum(builder, shifted_exp(builder, value, axis, &peak), INTEGERS(axis));
  return op_add(builder, peak, op_unary(builder, OP_LOG, sum));
}

Node *op_softmax(Builder *builder, Node *value, int axis) {
  Node *peak = NULL;
  Node *weights = shifted_exp(builder, value, axis, &peak);
  Node *norm = op_reciprocal(builder, op_reduce_sum(builder, weights, INTEGERS(axis)));
  return op_multiply(builder, weights, op_broadcast_along(builder, norm, value->type, INTEGERS(axis)));
}

// The first index of the largest among the `open` elements, or among all if that is NULL. If NaN leaves no
// largest, it is 0.
static Node *first_largest(Builder *builder, Node *value, int axis, Node *open) {
  Node *candidates =
      open == NULL ? value : op_select_or(builder, open, value, lowest_value(value->type.element));
  Node *peak = op_reduce_max(builder, candidates, INTEGERS(axis));
  Node *is_peak =
      op_binary(builder, OP_EQUAL, value, op_broadcast_along(builder, peak, value->type, INTEGERS(axis)));
  if (open != NULL) is_peak = op_binary(builder, OP_AND, is_peak, open);
  Node *positions = op_select_or(builder, is_peak, op_iota(builder, value->type, axis), INT32_MAX);
  Node *first = op_reduce_min(builder, positions, INTEGERS(axis));
  return op_select_or(builder, op_with_number(builder, OP_LESS, first, INT32_MAX), first, 0);
}

Node *op_argmax(Builder *builder, Node *value, int axis) { return first_largest(builder, value, axis, NULL); }

Node *op_top_k(Builder *builder, Node *value, int count) {
  int axis = value->type.rank - 1;
  if (!has_axis(builder, value, axis)) return placeholder(builder);
  Node **ranked = NEW_ARRAY(builder->module->arena, Node *, count);
  Node *open = op_constant(builder, with_element(value->type, BOOL), 1);
  for (int rank = 0; rank < count; rank++) {
    Node *best = first_largest(builder, value, axis, open);
    ranked[rank] = op_reshape(builder, best, axis, 0, INTEGERS(1));
    Node *spread = op_broadcast_along(builder, best, value->type, INTEGERS(axis));
    Node *is_best = op_binary(builder, OP_EQUAL, op_iota(builder, value->type, axis), spread);
    open = op_binary(builder, OP_AND, open, op_unary(builder, OP_NOT, is_best));
  }
  return op_concatenate(builder, ranked, count, axis);
}
