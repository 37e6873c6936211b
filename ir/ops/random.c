// Counter-based random numbers: a hash of the key, the op's stream and the element's indices. They do not
// depend on the bucket's sizes or on threads, and they can be computed again in place of being stored.
#include <math.h>

#include "ir/ops/rules.h"

bool infer_random(Module *module, Node *node) {
  node->type.element = F32;
  return expect_operand(module, node, 0, I32, 0);
}

Node *op_random(Builder *builder, Node *key, Type type) {
  return BUILD(builder, OP_RANDOM, type, ATTRIBUTES(.stream = ++builder->module->stream_count), key);
}

// Hashing one axis at a time leaves a single hash in a kernel's innermost loop.
Node *decompose_random(Builder *builder, Node *node) {
  Node *bits = op_with_number(builder, OP_HASH, operand(node, 0), (double)node->attributes.stream);
  for (int axis = 0; axis < node->type.rank; axis++) {
    Type type = insert_axis(bits->type, axis, (Axis){size_of(node, axis), NULL});
    bits = op_broadcast_along(builder, bits, type, INTEGERS(axis));
    bits = op_binary(builder, OP_HASH, bits, op_iota(builder, type, axis));
  }
  Node *mantissa = op_convert(builder, op_with_number(builder, OP_SHIFT_RIGHT, bits, 8), F32);
  return op_mark_padding(builder, op_scale(builder, mantissa, 0x1p-24), node->type);
}

// Box and Muller's transform.
Node *op_random_normal(Builder *builder, Node *key, Type type) {
  Node *above_zero = op_offset(builder, op_random(builder, key, type), 0x1p-24);
  Node *radius = op_unary(builder, OP_SQRT, op_scale(builder, op_unary(builder, OP_LOG, above_zero), -2));
  Node *angle = op_scale(builder, op_random(builder, key, type), 2 * M_PI);
  return op_multiply(builder, radius, op_unary(builder, OP_COS, angle));
}

Node *op_dropout(Builder *builder, Node *key, Node *value, double rate) {
  if (rate <= 0) return value;
  Node *is_kept =
      op_with_number(builder, OP_LESS, op_random(builder, key, without_padding(value->type)), 1 - rate);
  return op_select_or(builder, is_kept, op_scale(builder, value, rate < 1 ? 1 / (1 - rate) : 0), 0);
}
