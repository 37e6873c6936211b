// Counter-based random numbers: a hash of the key, the op's stream and the element's indices. They do not
// depend on the bucket's sizes or on threads, and they can be computed again in place of being stored.
#include <math.h>

#include "ir/ops/rules.h"

bool expect_key(Module *module, const Node *node, int index) {
  Type with_first_row = TENSOR(I32, 2);
  return same_type(&operand(node, index)->type, &with_first_row) ||
         expect_operand(module, node, index, I32, 0);
}

bool infer_random(Module *module, Node *node) {
  node->type.element = F32;
  return expect_key(module, node, 0);
}

Node *op_random(Builder *builder, Node *key, Type type) {
  return BUILD(builder, OP_RANDOM, type, ATTRIBUTES(.stream = ++builder->module->stream_count), key);
}

// Hashing one axis at a time leaves a single hash in a kernel's innermost loop.
static Node *hash_other_axes(Builder *builder, Node *bits, const Type *whole) {
  for (int axis = bits->type.rank; axis < whole->rank; axis++) {
    Type type = insert_axis(bits->type, axis, (Axis){whole->axes[axis].size, NULL});
    bits = op_broadcast_along(builder, bits, type, INTEGERS(axis));
    bits = op_binary(builder, OP_HASH, bits, op_iota(builder, type, axis));
  }
  return bits;
}

static Node *part_of_key(Builder *builder, Node *key, int part) {
  return op_reshape(builder, op_slice(builder, key, 0, part, 1), 0, 1, NO_INTEGERS);
}

// Of as few leading axes as the key allows.
static Node *leading_bits(Builder *builder, Node *key, int64_t stream, const Type *whole) {
  bool has_first_row = key->type.rank > 0;
  Node *bits =
      op_with_number(builder, OP_HASH, has_first_row ? part_of_key(builder, key, 0) : key, (double)stream);
  if (!has_first_row || whole->rank == 0) return bits;
  Node *rows = op_iota(builder, TENSOR(I32, whole->axes[0].size), 0);
  return op_binary(builder, OP_HASH, bits, op_add(builder, rows, part_of_key(builder, key, 1)));
}

Node *random_bits(Builder *builder, Node *key, int64_t stream, Type type) {
  return hash_other_axes(builder, leading_bits(builder, key, stream, &type), &type);
}

Node *random_from_bits(Builder *builder, Node *bits, Type type) {
  bits = op_with_number(builder, OP_SHIFT_RIGHT, hash_other_axes(builder, bits, &type), 32 - RANDOM_BITS);
  return op_scale(builder, op_convert(builder, bits, F32), ldexp(1, -RANDOM_BITS));
}

Node *decompose_random(Builder *builder, Node *node) {
  Node *bits = leading_bits(builder, operand(node, 0), node->attributes.stream, &node->type);
  return op_mark_padding(builder, random_from_bits(builder, bits, node->type), node->type);
}

// Box and Muller's transform.
Node *op_random_normal(Builder *builder, Node *key, Type type) {
  Node *above_zero = op_offset(builder, op_random(builder, key, type), 0x1p-24);
  Node *radius = op_unary(builder, OP_SQRT, op_scale(builder, op_unary(builder, OP_LOG, above_zero), -2));
  Node *angle = op_scale(builder, op_random(builder, key, type), 2 * M_PI);
  return op_multiply(builder, radius, op_unary(builder, OP_COS, angle));
}

Node *survives_dropout(Builder *builder, Node *numbers, double rate) {
  return op_with_number(builder, OP_LESS, numbers, 1 - rate);
}

double dropout_gain(double rate) { return rate < 1 ? 1 / (1 - rate) : 0; }

Node *drop_by_numbers(Builder *builder, Node *numbers, Node *value, double rate) {
  Node *is_kept = survives_dropout(builder, numbers, rate);
  return op_select_or(builder, is_kept, op_scale(builder, value, dropout_gain(rate)), 0);
}

Node *op_dropout(Builder *builder, Node *key, Node *value, double rate) {
  if (rate <= 0) return value;
  return drop_by_numbers(builder, op_random(builder, key, without_padding(value->type)), value, rate);
}
