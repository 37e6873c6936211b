// Ops that rearrange elements in a way that is known when compiling.
#include "ir/ops/rules.h"

static bool keeps_rows(Module *module, const Node *node, bool axis_0_stays) {
  if (axis_0_stays || axes_padded_by_row(&operand(node, 0)->type).count == 0) return true;
  return node_error(module, node, "%s moves the rows of %s: fill its padding first", op_name(node->op),
                    type_of(module, operand(node, 0)));
}

static bool expect_dense(Module *module, const Node *node, const Node *value, int axis) {
  if (value->type.axes[axis].lengths != NULL)
    return node_error(module, node, "%s changes the padded axis %d of %s: fill its padding first",
                      op_name(node->op), axis, type_of(module, value));
  return keeps_rows(module, node, axis != 0);
}

bool infer_broadcast(Module *module, Node *node) {
  const Type *source = &operand(node, 0)->type;
  Integers axes = node->attributes.axes;
  node->type.element = source->element;
  if (axes.count != source->rank)
    return node_error(module, node, "broadcast must place each axis of %s",
                      type_of(module, operand(node, 0)));
  if (!expect_axes(module, node, axes, node->type.rank)) return false;
  for (int axis = 0; axis < axes.count; axis++)
    if (!merge_axis(module, node, &node->type.axes[axes.items[axis]], source->axes[axis])) return false;
  return keeps_rows(module, node, axes.items[0] == 0);
}

Node *op_broadcast(Builder *builder, Node *value, Type type, Integers axes) {
  return BUILD(builder, OP_BROADCAST, type, ATTRIBUTES(.axes = axes), value);
}

static Integers other_axes(Integers axes, int rank) {
  Integers others = {0};
  for (int axis = 0; axis < smaller(rank, MAX_RANK); axis++)
    if (!contains(axes, axis)) append_integer(&others, axis);
  return others;
}

Node *op_broadcast_along(Builder *builder, Node *value, Type type, Integers new_axes) {
  return op_broadcast(builder, value, type, other_axes(new_axes, type.rank));
}

Node *gradient_of_broadcast(Builder *builder, Node *node, Node *cotangent, int index) {
  (void)index;
  return op_reduce_sum(builder, cotangent, other_axes(node->attributes.axes, node->type.rank));
}

bool infer_transpose(Module *module, Node *node) {
  const Type *source = &operand(node, 0)->type;
  Integers axes = node->attributes.axes;
  if (axes.count != source->rank || other_axes(axes, source->rank).count > 0)
    return node_error(module, node, "transpose must name each axis of %s once",
                      type_of(module, operand(node, 0)));
  node->type = *source;
  for (int axis = 0; axis < axes.count; axis++) node->type.axes[axis] = source->axes[axes.items[axis]];
  return keeps_rows(module, node, axes.items[0] == 0);
}

Node *op_transpose(Builder *builder, Node *value, Integers axes) {
  return BUILD(builder, OP_TRANSPOSE, INFERRED, ATTRIBUTES(.axes = axes), value);
}

Node *gradient_of_transpose(Builder *builder, Node *node, Node *cotangent, int index) {
  (void)index;
  Integers axes = node->attributes.axes, inverse = {.count = axes.count};
  for (int axis = 0; axis < axes.count; axis++) inverse.items[axes.items[axis]] = axis;
  return op_transpose(builder, cotangent, inverse);
}

// -1 if a size is symbolic; the verifier checks those again once they are constant.
static int64_t run_elements(const Type *type, int64_t first, int64_t count) {
  int64_t product = 1;
  for (int64_t axis = first; axis < first + count; axis++) {
    if (is_symbolic(type->axes[axis].size)) return -1;
    product *= type->axes[axis].size;
  }
  return product;
}

bool infer_reshape(Module *module, Node *node) {
  const Node *source = operand(node, 0);
  int64_t first = node->attributes.axis, count = node->attributes.count;
  int64_t new_count = count + node->type.rank - source->type.rank;
  if (first < 0 || count < 0 || new_count < 0 || first > source->type.rank ||
      count > source->type.rank - first)
    return node_error(module, node, "reshape names axes that %s lacks", type_of(module, source));
  node->type.element = source->type.element;
  for (int axis = 0; axis < source->type.rank; axis++) {
    if (axis < first)
      node->type.axes[axis] = source->type.axes[axis];
    else if (axis >= first + count)
      node->type.axes[axis - count + new_count] = source->type.axes[axis];
    else if (!expect_dense(module, node, source, axis))
      return false;
  }
  for (int64_t axis = first; axis < first + new_count; axis++) node->type.axes[axis].lengths = NULL;
  int64_t before = run_elements(&source->type, first, count),
          after = run_elements(&node->type, first, new_count);
  if (before >= 0 && after >= 0 && before != after)
    return node_error(module, node, "reshape cannot turn %s into %s", type_of(module, source),
                      type_of(module, node));
  return keeps_rows(module, node, first > 0);
}

Node *op_reshape(Builder *builder, Node *value, int axis, int count, Integers sizes) {
  if (axis + count > 0 && !has_axis(builder, value, axis + count - 1)) return placeholder(builder);
  Type type = value->type;
  for (int index = 0; index < count; index++) type = remove_axis(type, axis);
  for (int index = 0; index < sizes.count; index++)
    type = insert_axis(type, axis + index, (Axis){sizes.items[index], NULL});
  return BUILD(builder, OP_RESHAPE, type, ATTRIBUTES(.axis = axis, .count = count), value);
}

Node *op_flatten(Builder *builder, Node *value) {
  Size count = 1;
  for (int axis = 0; axis < value->type.rank; axis++)
    count = size_product(&builder->module->sizes, count, size_of(value, axis));
  return op_reshape(builder, value, 0, value->type.rank, INTEGERS(count));
}

Node *gradient_of_reshape(Builder *builder, Node *node, Node *cotangent, int index) {
  const Type *source = &operand(node, index)->type;
  int64_t new_count = node->attributes.count + node->type.rank - source->rank;
  return BUILD(builder, OP_RESHAPE, *source, ATTRIBUTES(.axis = node->attributes.axis, .count = new_count),
               cotangent);
}

bool infer_slice_or_pad(Module *module, Node *node) {
  const Node *source = operand(node, 0);
  Integers starts = node->attributes.starts;
  if (node->type.rank != source->type.rank || starts.count != source->type.rank)
    return node_error(module, node, "%s needs a start and a size for each axis of %s", op_name(node->op),
                      type_of(module, source));
  node->type.element = source->type.element;
  for (int axis = 0; axis < starts.count; axis++) {
    Size part = size_of(node->op == OP_SLICE ? node : source, axis),
         whole = size_of(node->op == OP_SLICE ? source : node, axis);
    node->type.axes[axis].lengths = source->type.axes[axis].lengths;
    if (starts.items[axis] == 0 && part == whole) continue;
    if (!expect_dense(module, node, source, axis)) return false;
    if (starts.items[axis] < 0 ||
        (!is_symbolic(part) && !is_symbolic(whole) && starts.items[axis] > whole - part))
      return node_error(module, node, "%s from %s to %s runs off axis %d", op_name(node->op),
                        type_of(module, source), type_of(module, node), axis);
  }
  return true;
}

static Node *slice_or_pad(Builder *builder, Opcode op, Node *value, int axis, int64_t start, Size size) {
  if (!has_axis(builder, value, axis)) return placeholder(builder);
  if (start == 0 && size == size_of(value, axis)) return value;
  Type type = value->type;
  Integers starts = {.count = type.rank};
  type.axes[axis].size = size;
  starts.items[axis] = start;
  return BUILD(builder, op, type, ATTRIBUTES(.starts = starts), value);
}

Node *op_slice(Builder *builder, Node *value, int axis, int64_t start, Size size) {
  return slice_or_pad(builder, OP_SLICE, value, axis, start, size);
}

Node *op_pad(Builder *builder, Node *value, int axis, int64_t start, Size size) {
  return slice_or_pad(builder, OP_PAD, value, axis, start, size);
}

Node *gradient_of_slice(Builder *builder, Node *node, Node *cotangent, int index) {
  return BUILD(builder, OP_PAD, operand(node, index)->type, node->attributes, cotangent);
}

Node *gradient_of_pad(Builder *builder, Node *node, Node *cotangent, int index) {
  return BUILD(builder, OP_SLICE, operand(node, index)->type, node->attributes, cotangent);
}

bool infer_concatenate(Module *module, Node *node) {
  Type type = operand(node, 0)->type;
  if (!expect_axis(module, node, node->attributes.axis, type.rank)) return false;
  int joined = (int)node->attributes.axis;
  type.axes[joined].size = 0;
  for (int index = 0; index < node->operands.count; index++) {
    const Node *piece = operand(node, index);
    if (!expect_operand(module, node, index, type.element, type.rank) ||
        !expect_dense(module, node, piece, joined))
      return false;
    if (is_symbolic(size_of(piece, joined)))
      return node_error(module, node, "concatenate needs constant sizes along its axis, not %s",
                        type_of(module, piece));
    type.axes[joined].size += size_of(piece, joined);
    for (int axis = 0; axis < type.rank; axis++)
      if (axis != joined && !merge_axis(module, node, &type.axes[axis], piece->type.axes[axis])) return false;
  }
  node->type = type;
  return true;
}

Node *op_concatenate(Builder *builder, Node *const *values, int count, int axis) {
  return build_node(builder, OP_CONCATENATE, INFERRED, ATTRIBUTES(.axis = axis), count, values);
}

Node *gradient_of_concatenate(Builder *builder, Node *node, Node *cotangent, int index) {
  int axis = (int)node->attributes.axis;
  int64_t start = 0;
  for (int earlier = 0; earlier < index; earlier++) start += size_of(operand(node, earlier), axis);
  return op_slice(builder, cotangent, axis, start, size_of(operand(node, index), axis));
}
