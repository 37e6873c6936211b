// Arithmetic on axes that the schedules of all targets share.
#pragma once

#include "codegen/expression.h"

// The last of `axes` that has more than one element, or SPARE_AXIS.
int innermost_axis(const Type *type, Integers axes);
int64_t axis_size(const Type *type, int axis);
Integers all_axes(const Type *type);
Integers axes_without(Integers axes, int axis);
Integers axes_outside(const Type *type, Integers axes);
int64_t count_along(const Type *type, Integers axes);

// Takes the fastest-changing digit, below `radix`, off a number.
Value take_digit(Code *code, Value *number, int64_t radix);
// Sets the indices along `axes` from their row-major position.
void unflatten(Code *code, Value position, const Type *type, Integers axes, Index *index);
