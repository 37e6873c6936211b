// Products, and the layout that a target wants their right operand in.
#include <string.h>

#include "ir/equation.h"
#include "ir/ops/rules.h"

bool infer_dot(Module *module, Node *node) {
  Equation equation;
  if (!parse_equation(node->attributes.equation, &equation))
    return node_error(module, node,
                      "dot needs an equation like \"btd,df->btf\", with each letter in two parts or three");
  Axis by_letter[26] = {0};
  bool is_known[26] = {0};
  for (int side = 0; side < 2; side++) {
    const char *letters = equation.operands[side];
    if (!expect_operand(module, node, side, F32, (int)strlen(letters))) return false;
    int place_of_rows = *letters == '\0' ? -1 : axis_of_letter(equation.result, letters[0]);
    for (int axis = 0; letters[axis] != '\0'; axis++) {
      Axis own = operand(node, side)->type.axes[axis];
      int letter = letters[axis] - 'a';
      if (is_padded_by_row(own) && place_of_rows > 0)
        return node_error(module, node, "dot moves the rows of %s: fill its padding first",
                          type_of(module, operand(node, side)));
      if (is_padded_by_row(own) && place_of_rows < 0) own.lengths = NULL;
      if (!is_known[letter]) by_letter[letter] = own;
      is_known[letter] = true;
      if (!merge_axis(module, node, &by_letter[letter], own)) return false;
    }
  }
  node->type = (Type){.element = F32, .rank = (int)strlen(equation.result)};
  for (int axis = 0; axis < node->type.rank; axis++)
    node->type.axes[axis] = by_letter[equation.result[axis] - 'a'];
  return true;
}

Node *op_dot(Builder *builder, const char *equation, Node *left, Node *right) {
  const char *kept = copy_string(builder->module->arena, equation, strlen(equation));
  return BUILD(builder, OP_DOT, INFERRED, ATTRIBUTES(.equation = kept), left, right);
}

Node *op_matmul(Builder *builder, Node *value, Node *matrix) {
  if (!has_axis(builder, value, 0)) return placeholder(builder);
  int leading = value->type.rank - 1;
  return op_dot(
      builder,
      format_string(builder->module->arena, "%.*sk,kn->%.*sn", leading, "abcdefg", leading, "abcdefg"), value,
      matrix);
}

Node *gradient_of_dot(Builder *builder, Node *node, Node *cotangent, int index) {
  Equation equation = equation_of(node);
  const char *own = equation.operands[index], *other = equation.operands[1 - index];
  Node *factor = operand(node, 1 - index);
  // Where the other operand's rows would land elsewhere than on axis 0, their padding cannot follow.
  if (*other != '\0' && axis_of_letter(own, other[0]) > 0)
    factor = op_fill_padding(builder, factor, axes_padded_by_row(&factor->type), 0);
  if (*equation.result != '\0' && axis_of_letter(own, equation.result[0]) > 0)
    cotangent = op_fill_padding(builder, cotangent, axes_padded_by_row(&cotangent->type), 0);
  return op_dot(builder, write_equation(builder->module->arena, other, equation.result, own), factor,
                cotangent);
}

// The same elements, which memory holds as [`chunk` outer axes, panels, the other axes, `count` columns]. The
// columns are `axis`, and `axes` orders the rest. Only a dot reads it. With `f16`, it is of a constant whose
// elements that format holds exactly, and memory has them so.
bool infer_pack(Module *module, Node *node) {
  const Attributes *attributes = &node->attributes;
  node->type = operand(node, 0)->type;
  if (!expect_operand(module, node, 0, F32, attributes->axes.count + 1) ||
      !expect_axis(module, node, attributes->axis, node->type.rank))
    return false;
  for (int axis = 0; axis < node->type.rank; axis++)
    if (contains(attributes->axes, axis) == (axis == attributes->axis))
      return node_error(module, node, "pack must name each axis once");
  if (attributes->count > 0 && attributes->chunk >= 0 && attributes->chunk <= attributes->axes.count)
    return true;
  return node_error(module, node, "pack needs a panel width, and no more outer axes than it has");
}

// The same elements, rounded if `mantissa` is bf16's, which memory holds with `axis` widened to a multiple of
// `count`. Only a dot reads it.
bool infer_stage(Module *module, Node *node) {
  if (!infer_real(module, node) || !expect_axis(module, node, node->attributes.axis, node->type.rank))
    return false;
  return node->attributes.count > 0 || node_error(module, node, "stage needs a count");
}
