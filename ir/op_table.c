#include "ir/op_table.h"

#include <inttypes.h>
#include <limits.h>

#include "ir/ops/rules.h"

#define ANY INT_MAX

const OpInfo op_table[OP_COUNT] = {
#define OP(name, ...) [OP_##name] = {__VA_ARGS__},
#include "ir/ops.def"
#undef OP
};

static bool check_rank(Module *module, const Node *node) {
  if (node->type.rank <= MAX_RANK) return true;
  return node_error(module, node, "%s would have more than %d axes", op_name(node->op), MAX_RANK);
}

static bool check_lengths(Module *module, const Node *node) {
  for (int axis = 0; axis < node->type.rank; axis++) {
    const Node *lengths = node->type.axes[axis].lengths;
    if (lengths == NULL) continue;
    if (lengths->type.element != I32 || lengths->type.rank > 1 || padded_axes(&lengths->type).count > 0)
      return node_error(module, node, "lengths must be a dense i32 scalar or vector, not %s",
                        type_of(module, lengths));
    if (lengths->type.rank == 1 && (axis == 0 || size_of(lengths, 0) != size_of(node, 0)))
      return node_error(module, node, "%s gives %s, whose axis 0 is not the rows that the lengths %s are for",
                        op_name(node->op), type_of(module, node), type_of(module, lengths));
  }
  return true;
}

bool check_node(Module *module, Node *node) {
  const OpInfo *info = &op_table[node->op];
  if (info->infer == NULL) return node_error(module, node, "%s cannot stand alone", info->name);
  if (node->operands.count < info->fewest_operands || node->operands.count > info->most_operands)
    return node_error(module, node, "%s cannot take %d operands", info->name, node->operands.count);
  for (int index = 0; index < node->operands.count; index++)
    if (has_trait(operand(node, index), EFFECT | MANY_RESULTS))
      return node_error(module, node, "%s has no value to use", op_name(operand(node, index)->op));
  return check_rank(module, node) && info->infer(module, node) && check_rank(module, node) &&
         check_lengths(module, node);
}

static const char *size_text(Module *module, Size size) {
  Text text = text_create(module->arena);
  print_size(&text, &module->sizes, size);
  return text.bytes;
}

bool merge_axis(Module *module, const Node *node, Axis *axis, Axis other) {
  if (axis->size != other.size)
    return node_error(module, node, "%s pairs an axis of %s with one of %s", op_name(node->op),
                      size_text(module, axis->size), size_text(module, other.size));
  if (axis->lengths == NULL) axis->lengths = other.lengths;
  if (other.lengths == NULL || same_lengths(axis->lengths, other.lengths)) return true;
  return node_error(module, node, "%s pairs two axes of %s that have different lengths", op_name(node->op),
                    size_text(module, axis->size));
}

bool expect_operand(Module *module, const Node *node, int index, Element element, int rank) {
  const Node *value = operand(node, index);
  if (value->type.element != element)
    return node_error(module, node, "operand %d of %s must be %s, not %s", index, op_name(node->op),
                      element_name(element), type_of(module, value));
  if (rank >= 0 && value->type.rank != rank)
    return node_error(module, node, "operand %d of %s must have %d axes, not %s", index, op_name(node->op),
                      rank, type_of(module, value));
  return true;
}

bool expect_axis(Module *module, const Node *node, int64_t axis, int rank) {
  if (axis >= 0 && axis < rank) return true;
  return node_error(module, node, "%s names axis %" PRId64 " of a value with %d", op_name(node->op), axis,
                    rank);
}

bool expect_type(Module *module, const Node *node, int index, Type wanted) {
  return same_type(&operand(node, index)->type, &wanted) ||
         node_error(module, node, "operand %d of %s is %s, but must be %s", index, op_name(node->op),
                    type_of(module, operand(node, index)), describe_type(&module->sizes, &wanted));
}

bool expect_axes(Module *module, const Node *node, Integers axes, int rank) {
  for (int index = 0; index < axes.count; index++) {
    if (!expect_axis(module, node, axes.items[index], rank)) return false;
    if (index > 0 && axes.items[index] <= axes.items[index - 1])
      return node_error(module, node, "the axes of %s must ascend", op_name(node->op));
  }
  return true;
}

bool has_axis(Builder *builder, const Node *value, int axis) {
  if (axis < 0 || axis >= value->type.rank)
    builder_error(builder, "%s has no axis %d", type_of(builder->module, value), axis);
  return !builder->module->failed;
}

int instruction_count(const Node *node) {
  switch (node->op) {
    case OP_HASH: return 10;
    case OP_DIVIDE:
    case OP_SQRT:
    case OP_RSQRT: return node->type.element == F32 ? 5 : 0;
    case OP_EXP: return 12;
    case OP_SIGMOID:
    case OP_TANH:
    case OP_LOG:
    case OP_SIN:
    case OP_COS: return 18;
    default: return has_trait(node, ELEMENTWISE) && node->type.element == F32;
  }
}
