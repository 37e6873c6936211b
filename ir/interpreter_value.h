// The interpreter's tensors, and its ops on them.
#pragma once

#include "ir/graph.h"

// On the heap, so that it can be freed as soon as it is dead.
typedef struct {
  Type type;  // Static. Its axes' lengths are in `lengths`.
  int64_t count;
  double *elements;
  int64_t
      *lengths[MAX_RANK];  // NULL for a dense axis. Otherwise one for each index of axis 0, within the size.
  bool *is_real;           // NULL if every axis is dense.
} Value;

// Dense, and all zeros.
Value *create_value(Type type);
Value *copy_value(const Value *value);  // Its elements alone.
void destroy_value(Value *value);
// `lengths` is a scalar, or has an element for each row.
void set_lengths(Value *value, int axis, const Value *lengths);
int64_t length_in_row(const Value *value, int axis, int64_t row);
static inline bool is_real(const Value *value, int64_t at) {
  return value->is_real == NULL || value->is_real[at];
}

// Zeroed. Like an arena, it ends the process when memory runs out.
void *allocate_elements(int64_t count, size_t element_bytes);

// What spoils any result that it reaches: NaN, or an integer far outside every tensor.
double poison(Element element, int64_t at);
void poison_padding(Value *value);

// Visits a shape's elements in row-major order, and keeps their offset in a layout with the given strides.
typedef struct {
  const Type *type;
  Integers strides;
  int64_t index[MAX_RANK], offset;
} Walk;

static inline void advance(Walk *walk) {
  for (int axis = walk->type->rank - 1; axis >= 0; axis--) {
    walk->offset += walk->strides.items[axis];
    if (++walk->index[axis] < walk->type->axes[axis].size) return;
    walk->offset -= walk->index[axis] * walk->strides.items[axis];
    walk->index[axis] = 0;
  }
}

// Fills the zeroed `result` of an op that has no body and touches nothing but its operands. False for any
// other.
bool evaluate_op(const Node *node, Value *const *operands, Value *result);
