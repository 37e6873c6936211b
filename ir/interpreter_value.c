#include "ir/interpreter_value.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void *allocate_elements(int64_t count, size_t element_bytes) {
  void *memory = calloc((size_t)larger(count, 1), element_bytes);
  if (memory == NULL) {
    (void)fprintf(stderr, "error: out of memory in the interpreter\n");
    _Exit(1);
  }
  return memory;
}

Value *create_value(Type type) {
  Value *value = allocate_elements(1, sizeof(Value));
  value->type = without_padding(type);
  value->count = element_count(&type);
  value->elements = allocate_elements(value->count, sizeof(double));
  return value;
}

Value *copy_value(const Value *value) {
  Value *copy = create_value(value->type);
  memcpy(copy->elements, value->elements, (size_t)value->count * sizeof(double));
  return copy;
}

void destroy_value(Value *value) {
  if (value == NULL) return;
  for (int axis = 0; axis < MAX_RANK; axis++) free(value->lengths[axis]);
  free(value->is_real);
  free(value->elements);
  free(value);
}

void set_lengths(Value *value, int axis, const Value *lengths) {
  int64_t rows = value->type.axes[0].size, size = value->type.axes[axis].size;
  value->lengths[axis] = allocate_elements(rows, sizeof(int64_t));
  for (int64_t row = 0; row < rows; row++)
    value->lengths[axis][row] =
        (int64_t)fmin(fmax(lengths->elements[lengths->type.rank * row], 0), (double)size);

  if (value->is_real == NULL)
    value->is_real = memset(allocate_elements(value->count, sizeof(bool)), true, (size_t)value->count);
  // A line is all that shares its indices before `axis`, and ends in its padding.
  Integers strides = dense_strides(&value->type);
  int64_t step = strides.items[axis], line = size * step;
  for (int64_t start = 0; start < value->count; start += line) {
    int64_t real = value->lengths[axis][start / strides.items[0]] * step;
    memset(value->is_real + start + real, false, (size_t)(line - real));
  }
}

int64_t length_in_row(const Value *value, int axis, int64_t row) {
  return value->lengths[axis] != NULL ? value->lengths[axis][row] : value->type.axes[axis].size;
}

double poison(Element element, int64_t at) {
  if (element == F32) return NAN;
  if (element == BOOL) return at % 3 != 0;
  return at % 2 == 0 ? 1234567891 : -987654321;
}

void poison_padding(Value *value) {
  if (value->is_real == NULL) return;
  for (int64_t at = 0; at < value->count; at++)
    if (!value->is_real[at]) value->elements[at] = poison(value->type.element, at);
}
