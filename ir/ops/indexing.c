// Gather and scatter, and all that is a gather with computed indices. Fusion turns those indices into address
// arithmetic, so a reversal or a convolution's windows need no op or kernel of their own.
#include "ir/ops/rules.h"

// Merges the axes that `narrow` and `wide` share: all but narrow's `axis` and the run that stands for it.
static bool merge_around(Module *module, Node *node, Type narrow, Type *wide) {
  int gathered = (int)node->attributes.axis;
  if (!expect_axis(module, node, node->attributes.axis, narrow.rank)) return false;
  if (wide->rank < narrow.rank - 1)
    return node_error(module, node, "the indices of %s have too few axes", op_name(node->op));
  for (int axis = 0; axis < narrow.rank; axis++) {
    Axis shared = narrow.axes[axis];
    if (gathered == 0 && is_padded_by_row(shared)) shared.lengths = NULL;
    int place = axis < gathered ? axis : axis + wide->rank - narrow.rank;
    if (axis != gathered && !merge_axis(module, node, &wide->axes[place], shared)) return false;
  }
  return true;
}

bool infer_gather(Module *module, Node *node) {
  const Type *source = &operand(node, 0)->type;
  node->type = with_element(operand(node, 1)->type, source->element);
  if (!expect_operand(module, node, 1, I32, -1) || !merge_around(module, node, *source, &node->type))
    return false;
  if (node->operands.count == 2) return true;
  if (!expect_operand(module, node, 1, I32, source->rank) || !expect_operand(module, node, 2, I32, -1))
    return false;
  return same_sizes(&operand(node, 2)->type, source) ||
         node_error(module, node, "the inverse of a gather must have the shape of %s",
                    type_of(module, operand(node, 0)));
}

Node *op_gather(Builder *builder, Node *value, int axis, Node *indices) {
  return BUILD(builder, OP_GATHER, INFERRED, ATTRIBUTES(.axis = axis), value, indices);
}

Node *op_permute(Builder *builder, Node *value, int axis, Node *indices, Node *inverse) {
  return BUILD(builder, OP_GATHER, INFERRED, ATTRIBUTES(.axis = axis), value, indices, inverse);
}

Node *gradient_of_gather(Builder *builder, Node *node, Node *cotangent, int index) {
  Node *source = operand(node, index), *indices = operand(node, 1);
  int axis = (int)node->attributes.axis, count = node->type.rank - source->type.rank + 1;
  if (node->operands.count == 3) return op_permute(builder, cotangent, axis, operand(node, 2), indices);
  if (count > 0 || axis == 0)
    return op_scatter(builder, cotangent, axis, count, indices, size_of(source, axis));
  // One element was picked from each line: a comparison finds it again, and fuses where a scatter would not.
  Type type = insert_axis(node->type, axis, (Axis){size_of(source, axis), NULL});
  Node *wanted = op_broadcast_along(builder, indices, type, INTEGERS(axis));
  Node *is_picked = op_binary(builder, OP_EQUAL, op_iota(builder, type, axis), wanted);
  return op_select_or(builder, is_picked, op_broadcast_along(builder, cotangent, type, INTEGERS(axis)), 0);
}

bool infer_scatter(Module *module, Node *node) {
  Type updates = operand(node, 0)->type;
  if (!expect_operand(module, node, 0, F32, -1) || !expect_operand(module, node, 1, I32, updates.rank))
    return false;
  for (int axis = 0; axis < updates.rank; axis++)
    if (!merge_axis(module, node, &updates.axes[axis], operand(node, 1)->type.axes[axis])) return false;
  node->type = with_element(without_padding(node->type), F32);
  if (!merge_around(module, node, node->type, &updates)) return false;
  int scattered = (int)node->attributes.axis;
  for (int axis = 0; axis < node->type.rank; axis++) {
    if (axis == scattered) continue;
    Axis shared = updates.axes[axis < scattered ? axis : axis + updates.rank - node->type.rank];
    if (scattered > 0 || !is_padded_by_row(shared)) node->type.axes[axis] = shared;
  }
  return true;
}

Node *op_scatter(Builder *builder, Node *updates, int axis, int count, Node *indices, Size size) {
  if (axis + count > 0 && !has_axis(builder, updates, axis + count - 1)) return placeholder(builder);
  Type type = updates->type;
  for (int index = 0; index < count; index++) type = remove_axis(type, axis);
  return BUILD(builder, OP_SCATTER, insert_axis(type, axis, (Axis){size, NULL}), ATTRIBUTES(.axis = axis),
               updates, indices);
}

Node *gradient_of_scatter(Builder *builder, Node *node, Node *cotangent, int index) {
  (void)index;
  return op_gather(builder, cotangent, (int)node->attributes.axis, operand(node, 1));
}

bool infer_add_rows(Module *module, Node *node) {
  node->type = without_padding(operand(node, 0)->type);
  if (!expect_operand(module, node, 0, F32, -1) || !expect_axis(module, node, 0, node->type.rank) ||
      !expect_operand(module, node, 1, I32, 1))
    return false;
  Type indices = without_padding(operand(node, 1)->type), updates = node->type;
  updates.axes[0] = indices.axes[0];
  return expect_type(module, node, 0, node->type) && expect_type(module, node, 1, indices) &&
         expect_type(module, node, 2, updates);
}

Node *op_add_rows(Builder *builder, Node *table, Node *indices, Node *updates) {
  return BUILD(builder, OP_ADD_ROWS, INFERRED, NO_ATTRIBUTES, table, indices, updates);
}

Node *op_set_rows(Builder *builder, Node *table, Node *indices, Node *updates) {
  return BUILD(builder, OP_ADD_ROWS, INFERRED, ATTRIBUTES(.clears = true), table, indices, updates);
}

Node *gradient_of_add_rows(Builder *builder, Node *node, Node *cotangent, int index) {
  if (index > 0) return op_take(builder, cotangent, operand(node, 1));
  if (!node->attributes.clears) return cotangent;
  return op_set_rows(builder, cotangent, operand(node, 1), op_constant(builder, operand(node, 2)->type, 0));
}

Node *op_take(Builder *builder, Node *table, Node *indices) {
  Type type = indices->type;
  for (int axis = 1; axis < table->type.rank; axis++)
    type = insert_axis(type, type.rank, (Axis){size_of(table, axis), NULL});
  return op_gather(builder, table, 0,
                   op_broadcast(builder, indices, type, integer_range(0, indices->type.rank)));
}

Node *op_reverse(Builder *builder, Node *value, int axis) {
  if (!has_axis(builder, value, axis)) return placeholder(builder);
  Node *last = op_offset(builder, op_lengths(builder, value->type.axes[axis]), -1);
  last = op_broadcast_rows(builder, last, value->type);
  Type type = without_padding(value->type);
  type.axes[axis] = value->type.axes[axis];
  Node *mirrored = op_subtract(builder, last, op_iota(builder, type, axis));
  return op_permute(builder, value, axis, mirrored, mirrored);
}

// result[i] = value[i + start]
static Node *displace(Builder *builder, Node *value, int axis, Node *start, Axis result_axis) {
  if (!has_axis(builder, value, axis)) return placeholder(builder);
  Type source = without_padding(value->type), result = source;
  result.axes[axis] = result_axis;
  Node *position = op_iota(builder, result, axis);
  Node *indices = op_add(builder, position, op_broadcast_rows(builder, start, result));
  position = op_iota(builder, source, axis);
  Node *inverse = op_subtract(builder, position, op_broadcast_rows(builder, start, source));
  // Rows that start in different places may read one element twice.
  if (axis == 0 && start->type.rank > 0) return op_gather(builder, value, axis, indices);
  return op_permute(builder, value, axis, indices, inverse);
}

Node *op_shift(Builder *builder, Node *value, int axis, int64_t distance, Axis result_axis) {
  return displace(builder, value, axis, op_integer(builder, -distance), result_axis);
}

Node *op_dynamic_slice(Builder *builder, Node *value, int axis, Node *start, Size size) {
  return displace(builder, value, axis, start, (Axis){size, NULL});
}

Node *op_dynamic_update(Builder *builder, Node *value, int axis, Node *start, Node *update) {
  if (!has_axis(builder, value, axis) || !has_axis(builder, update, axis)) return placeholder(builder);
  Node *back = op_unary(builder, OP_NEGATE, start);
  Axis whole = {size_of(value, axis), NULL};
  Node *placed = displace(builder, update, axis, back, whole);
  Node *everywhere = op_constant(builder, with_element(update->type, BOOL), 1);
  return op_select(builder, displace(builder, everywhere, axis, back, whole), placed, value);
}

Node *op_windows(Builder *builder, Node *value, int axis, Axis positions, int64_t taps, int64_t stride,
                 int64_t dilation, Node *before) {
  if (!has_axis(builder, value, axis)) return placeholder(builder);
  Type type = insert_axis(without_padding(value->type), axis + 1, (Axis){taps, NULL});
  type.axes[axis] = positions;
  Node *first = op_scale(builder, op_iota(builder, type, axis), (double)stride);
  first = op_subtract(builder, first, op_broadcast_rows(builder, before, type));
  Node *tap = op_scale(builder, op_iota(builder, type, axis + 1), (double)dilation);
  return op_gather(builder, value, axis, op_add(builder, first, tap));
}
