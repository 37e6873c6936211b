#include "ir/masks.h"

bool is_mask(const Node *node) {
  if (node->op != OP_SELECT) return false;
  const Node *other = operand(node, 2);
  while (other->op == OP_BROADCAST) other = operand(other, 0);
  return other->op == OP_CONSTANT && other->attributes.value == 0;
}

// It looks only as far as conditions on lengths go.
static bool may_vary_along(const Node *node, Integers axes) {
  if (node->op == OP_CONSTANT) return false;
  if (node->op == OP_IOTA) return contains(axes, node->attributes.axis);
  bool varies = false;
  if (node->op == OP_BROADCAST) {
    for (int index = 0; index < axes.count; index++)
      varies |= contains(node->attributes.axes, axes.items[index]);
    return varies;
  }
  if (node->op != OP_AND && node->op != OP_LESS) return true;
  return may_vary_along(operand(node, 0), axes) || may_vary_along(operand(node, 1), axes);
}

bool masks_whole_lines(const Node *node, Integers axes) {
  return is_mask(node) && !may_vary_along(operand(node, 0), axes);
}
