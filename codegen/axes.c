#include "codegen/axes.h"

Value take_digit(Code *code, Value *number, int64_t radix) {
  Value digit = residue(code, *number, radix);
  *number = quotient(code, *number, radix);
  return digit;
}

int innermost_axis(const Type *type, Integers axes) {
  for (int index = axes.count - 1; index >= 0; index--)
    if (type->axes[axes.items[index]].size > 1) return (int)axes.items[index];
  return SPARE_AXIS;
}

int64_t axis_size(const Type *type, int axis) { return axis == SPARE_AXIS ? 1 : type->axes[axis].size; }

Integers all_axes(const Type *type) { return integer_range(0, type->rank); }

Integers axes_without(Integers axes, int axis) {
  Integers others = {0};
  for (int index = 0; index < axes.count; index++)
    if (axes.items[index] != axis) append_integer(&others, axes.items[index]);
  return others;
}

int64_t count_along(const Type *type, Integers axes) {
  int64_t count = 1;
  for (int index = 0; index < axes.count; index++) count *= type->axes[axes.items[index]].size;
  return count;
}

void unflatten(Code *code, Value position, const Type *type, Integers axes, Index *index) {
  while (axes.count > 0) {
    int axis = (int)axes.items[--axes.count];
    int64_t size = type->axes[axis].size;
    bool is_outermost = size > 1 && count_along(type, axes) == 1;
    index->along[axis] = is_outermost ? position : take_digit(code, &position, size);
  }
}

Integers axes_outside(const Type *type, Integers axes) {
  Integers others = all_axes(type);
  for (int index = 0; index < axes.count; index++) others = axes_without(others, (int)axes.items[index]);
  return others;
}
