// Ops that declare, end and derive padding.
#include "ir/ops/rules.h"

bool infer_mark_padding(Module *module, Node *node) {
  node->type.element = operand(node, 0)->type.element;
  if (same_sizes(&node->type, &operand(node, 0)->type)) return true;
  return node_error(module, node, "mark_padding cannot turn %s into %s", type_of(module, operand(node, 0)),
                    type_of(module, node));
}

bool infer_fill_padding(Module *module, Node *node) {
  Integers axes = node->attributes.axes;
  node->type = operand(node, 0)->type;
  if (!expect_axes(module, node, axes, node->type.rank)) return false;
  for (int index = 0; index < axes.count; index++) node->type.axes[axes.items[index]].lengths = NULL;
  return true;
}

Node *op_mark_padding(Builder *builder, Node *value, Type type) {
  type.element = value->type.element;
  return same_type(&value->type, &type) ? value : BUILD(builder, OP_MARK_PADDING, type, NO_ATTRIBUTES, value);
}

Node *op_mark_axis(Builder *builder, Node *value, int axis, Node *lengths) {
  if (!has_axis(builder, value, axis)) return placeholder(builder);
  Type type = value->type;
  type.axes[axis].lengths = lengths;
  return op_mark_padding(builder, value, type);
}

Node *op_fill_padding(Builder *builder, Node *value, Integers axes, double filler) {
  Integers padded = {0};
  for (int axis = 0; axis < value->type.rank; axis++)
    if (contains(axes, axis) && value->type.axes[axis].lengths != NULL) append_integer(&padded, axis);
  if (padded.count == 0) return value;
  return BUILD(builder, OP_FILL_PADDING, INFERRED, ATTRIBUTES(.axes = padded, .value = filler), value);
}

Node *op_zero_padding(Builder *builder, Node *value) {
  return op_fill_padding(builder, value, padded_axes(&value->type), 0);
}

Node *op_match_padding(Builder *builder, Node *value, Type type) {
  Integers foreign = {0};
  for (int axis = 0; axis < value->type.rank; axis++)
    if (!same_lengths(value->type.axes[axis].lengths, type.axes[axis].lengths))
      append_integer(&foreign, axis);
  return op_mark_padding(builder, op_fill_padding(builder, value, foreign, 0), type);
}

Axis derive_axis(Builder *builder, Axis axis, int64_t factor, int64_t offset, int64_t divisor) {
  Axis derived = {size_formula(&builder->module->sizes, axis.size, factor, offset, divisor), NULL};
  if (axis.lengths == NULL) return derived;
  derived.lengths = op_offset(builder, op_scale(builder, axis.lengths, (double)factor), (double)offset);
  if (offset < 0) derived.lengths = op_with_number(builder, OP_MAXIMUM, derived.lengths, 0);
  if (divisor > 1) derived.lengths = op_with_number(builder, OP_DIVIDE, derived.lengths, (double)divisor);
  return derived;
}

Node *op_lengths(Builder *builder, Axis axis) {
  return axis.lengths != NULL ? axis.lengths : op_extent(builder, axis.size);
}

Node *op_broadcast_rows(Builder *builder, Node *value, Type type) {
  return op_broadcast(builder, value, without_padding(type), integer_range(0, value->type.rank));
}

Node *op_sequence_mask(Builder *builder, Type type, int axis) {
  if (type.rank > MAX_RANK || axis < 0 || axis >= type.rank)
    return builder_error(builder, "a mask has no axis %d", axis);
  Node *lengths = op_broadcast_rows(builder, op_lengths(builder, type.axes[axis]), type);
  return op_binary(builder, OP_LESS, op_iota(builder, without_padding(type), axis), lengths);
}

Node *op_range(Builder *builder, Node *length, Size bound) {
  return op_mark_axis(builder, op_iota(builder, TENSOR(I32, bound), 0), 0, length);
}
