#include "ir/type.h"

#include <assert.h>

#include "ir/graph.h"

bool contains(Integers list, int64_t item) {
  for (int index = 0; index < list.count; index++)
    if (list.items[index] == item) return true;
  return false;
}

void append_integer(Integers *list, int64_t item) {
  assert(list->count < MAX_RANK);
  list->items[list->count++] = item;
}

Integers integer_range(int64_t begin, int64_t end) {
  Integers range = {0};
  for (int64_t item = begin; item < end; item++) append_integer(&range, item);
  return range;
}

bool same_integers(Integers left, Integers right) {
  if (left.count != right.count) return false;
  for (int index = 0; index < left.count; index++)
    if (left.items[index] != right.items[index]) return false;
  return true;
}

Type dense_tensor(Element element, Integers sizes) {
  Type type = {.element = element, .rank = sizes.count};
  for (int axis = 0; axis < sizes.count; axis++) type.axes[axis].size = sizes.items[axis];
  return type;
}

Type with_element(Type type, Element element) {
  type.element = element;
  return type;
}

Type without_padding(Type type) {
  for (int axis = 0; axis < MAX_RANK; axis++) type.axes[axis].lengths = NULL;
  return type;
}

Type insert_axis(Type type, int position, Axis axis) {
  if (type.rank >= MAX_RANK) {
    type.rank = MAX_RANK + 1;
    return type;
  }
  for (int index = type.rank++; index > position; index--) type.axes[index] = type.axes[index - 1];
  type.axes[position] = axis;
  return type;
}

Type remove_axis(Type type, int position) {
  if (type.rank == 0 || type.rank > MAX_RANK) return type;  // Only after an error.
  for (int index = position + 1; index < type.rank; index++) type.axes[index - 1] = type.axes[index];
  type.axes[--type.rank] = (Axis){0};
  return type;
}

bool same_sizes(const Type *left, const Type *right) {
  if (left->rank != right->rank) return false;
  for (int axis = 0; axis < left->rank; axis++)
    if (left->axes[axis].size != right->axes[axis].size) return false;
  return true;
}

bool same_lengths(const Node *left, const Node *right) {
  if (left == right) return true;
  if (left == NULL || right == NULL || left->op != right->op) return false;
  if (!has_trait(left, ELEMENTWISE | VIEW) && left->op != OP_CONSTANT && left->op != OP_EXTENT) return false;
  if (left->type.element != right->type.element || !same_sizes(&left->type, &right->type)) return false;
  if (left->operands.count != right->operands.count || !same_attributes(left, right)) return false;
  for (int index = 0; index < left->operands.count; index++)
    if (!same_lengths(operand(left, index), operand(right, index))) return false;
  return true;
}

bool same_type(const Type *left, const Type *right) {
  if (left->element != right->element || !same_sizes(left, right)) return false;
  for (int axis = 0; axis < left->rank; axis++)
    if (!same_lengths(left->axes[axis].lengths, right->axes[axis].lengths)) return false;
  return true;
}

bool is_static(const Type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    if (is_symbolic(type->axes[axis].size)) return false;
  return true;
}

bool is_padded_by_row(Axis axis) { return axis.lengths != NULL && axis.lengths->type.rank == 1; }

Integers padded_axes(const Type *type) {
  Integers axes = {0};
  for (int axis = 0; axis < type->rank; axis++)
    if (type->axes[axis].lengths != NULL) append_integer(&axes, axis);
  return axes;
}

Integers axes_padded_by_row(const Type *type) {
  Integers axes = {0};
  for (int axis = 0; axis < type->rank; axis++)
    if (is_padded_by_row(type->axes[axis])) append_integer(&axes, axis);
  return axes;
}

int64_t element_count(const Type *type) {
  assert(is_static(type));
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++) count *= type->axes[axis].size;
  return count;
}

Integers dense_strides(const Type *type) {
  Integers strides = {.count = type->rank};
  int64_t stride = 1;
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    strides.items[axis] = stride;
    stride *= type->axes[axis].size;
  }
  return strides;
}

const char *element_name(Element element) { return (const char *[]){"f32", "i32", "bool"}[element]; }

const char *describe_type(const SizeTable *sizes, const Type *type) {
  Text text = text_create(sizes->arena);
  text_print(&text, "%s[", element_name(type->element));
  for (int axis = 0; axis < type->rank; axis++) {
    text_print(&text, "%s", axis > 0 ? ", " : "");
    print_size(&text, sizes, type->axes[axis].size);
    if (type->axes[axis].lengths != NULL) text_print(&text, " padded");
  }
  text_print(&text, "]");
  return text.bytes;
}
