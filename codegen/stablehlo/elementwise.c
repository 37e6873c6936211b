// Elementwise ops. Where ir/ops.h defines what StableHLO leaves open or defines otherwise, that is spelt out.
#include <math.h>

#include "codegen/stablehlo/writer.h"
#include "ir/op_table.h"

// Those that mean the same in both.
static const char *const plain_ops[OP_COUNT] = {
    [OP_ADD] = "add",   [OP_SUBTRACT] = "subtract", [OP_MULTIPLY] = "multiply", [OP_NEGATE] = "negate",
    [OP_ABS] = "abs",   [OP_FLOOR] = "floor",       [OP_LOG] = "log",           [OP_EXP] = "exponential",
    [OP_SQRT] = "sqrt", [OP_RSQRT] = "rsqrt",       [OP_TANH] = "tanh",         [OP_SIGMOID] = "logistic",
    [OP_SIN] = "sine",  [OP_COS] = "cosine",        [OP_AND] = "and",           [OP_OR] = "or",
    [OP_NOT] = "not",   [OP_SELECT] = "select",
};

static HloValue write_division(Writer *writer, const char *op, const Node *node) {
  HloValue left = hlo_operand(writer, node, 0), right = hlo_operand(writer, node, 1);
  const Node *divisor = operand(node, 1);
  if (node->type.element == F32 || (is_splat(divisor) && divisor->attributes.value > 0))
    return write_binary(writer, op, left, right);
  HloValue result = write_binary(writer, op, left, write_with_number(writer, "maximum", right, 1));
  return write_select_or(writer, compare_with_number(writer, "GT", right, 0), result, 0);
}

// Ours ignore a NaN on the right, and StableHLO's do not.
static HloValue write_extremum(Writer *writer, const Node *node) {
  HloValue left = hlo_operand(writer, node, 0), right = hlo_operand(writer, node, 1);
  if (node->type.element == I32 || (is_splat(operand(node, 1)) && !isnan(operand(node, 1)->attributes.value)))
    return write_binary(writer, node->op == OP_MAXIMUM ? "maximum" : "minimum", left, right);
  HloValue takes_right = write_compare(writer, node->op == OP_MAXIMUM ? "LT" : "GT", left, right);
  return write_op(writer, node->type, "select", VALUES(takes_right, right, left), "");
}

static HloValue xor_shift(Writer *writer, HloValue bits, int distance) {
  return write_binary(writer, "xor", bits, write_with_number(writer, "shift_right_logical", bits, distance));
}

static HloValue write_hash(Writer *writer, HloValue left, HloValue right) {
  HloValue bits =
      write_binary(writer, "add", left, write_with_number(writer, "multiply", right, (int32_t)HASH_STEP));
  bits = write_with_number(writer, "multiply", xor_shift(writer, bits, 16), (int32_t)HASH_FIRST_FACTOR);
  bits = write_with_number(writer, "multiply", xor_shift(writer, bits, 15), (int32_t)HASH_SECOND_FACTOR);
  return xor_shift(writer, bits, 15);
}

static HloValue write_conversion(Writer *writer, HloValue value, Type type) {
  if (type.element == value.type.element) return value;
  if (type.element == BOOL) return compare_with_number(writer, "NE", value, 0);
  if (value.type.element == F32) {
    value = write_select_or(writer, write_compare(writer, "EQ", value, value), value, 0);
    value = write_with_number(writer, "maximum", value, -0x1p30);
    value = write_with_number(writer, "minimum", value, 0x1p30);
  }
  return write_op(writer, type, "convert", VALUES(value), "");
}

// The name is NULL if the op has no translation.
HloValue write_elementwise(Writer *writer, const Node *node) {
  HloValues operands = hlo_values(writer, node->operands.items, node->operands.count);
  HloValue left = operands.items[0], right = operands.items[operands.count - 1];
  const char *plain = plain_ops[node->op];
  if (plain != NULL)
    return operands.count == 2 ? write_binary(writer, plain, left, right)
                               : write_op(writer, node->type, plain, operands, "");
  switch (node->op) {
    case OP_DIVIDE: return write_division(writer, "divide", node);
    case OP_REMAINDER: return write_division(writer, "remainder", node);
    case OP_MAXIMUM:
    case OP_MINIMUM: return write_extremum(writer, node);
    case OP_SHIFT_RIGHT:
      return write_binary(writer, "shift_right_logical", left, write_with_number(writer, "and", right, 31));
    case OP_HASH: return write_hash(writer, left, right);
    case OP_LESS: return write_compare(writer, "LT", left, right);
    case OP_LESS_EQUAL: return write_compare(writer, "LE", left, right);
    case OP_EQUAL: return write_compare(writer, "EQ", left, right);
    case OP_CONVERT: return write_conversion(writer, left, node->type);
    // XLA would drop a conversion to bf16 and back.
    case OP_ROUND: return write_op(writer, node->type, "reduce_precision", operands, ", format = e8m7");
    case OP_COPY:
    case OP_STOP_GRADIENT: return left;
    default: return (HloValue){0};
  }
}
