#include "ir/schedule.h"

bool is_stored_as_bf16(const Node *value) {
  if (value->op == OP_RESHAPE) return is_stored_as_bf16(operand(value, 0));
  return value->op == OP_ROUND || (value->op == OP_STAGE && value->attributes.mantissa == PRECISION_BF16);
}

bool is_stored_as_f16(const Node *value) {
  return value->op == OP_PACK && value->attributes.f16 && constant_elements(value) != NULL;
}

// Its type, with any axis that memory holds wider.
static Type stored_type(const Node *value) {
  Type type = value->type;
  if (value->op != OP_PACK && value->op != OP_STAGE) return type;
  Axis *widened = &type.axes[value->attributes.axis];
  widened->size = round_up(widened->size, value->attributes.count);
  return type;
}

Integers stored_strides(const Node *value) {
  Type type = stored_type(value);
  return dense_strides(&type);
}

int64_t stored_bytes(const Node *value) {
  Type type = stored_type(value);
  bool is_narrow = is_stored_as_bf16(value) || is_stored_as_f16(value);
  return (is_narrow ? ELEMENT_BYTES / 2 : ELEMENT_BYTES) * element_count(&type);
}

const float *constant_elements(const Node *value) {
  if (value->op == OP_PACK || value->op == OP_STAGE) value = operand(value, 0);
  return value->op == OP_CONSTANT ? value->attributes.data : NULL;
}
