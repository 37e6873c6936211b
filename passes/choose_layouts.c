// Puts each dot in the form that kernels want.
//
// A matrix product reads its right operand in panels a few vectors wide, so that operand goes through a pack
// node, and its columns are the result's last axis. Being a node, a pack is shared and leaves loops like any
// other work: a recurrent weight is packed once a step. The last panel is widened to the full width, in
// memory only.
//
// A dot that is no matrix product, such as a depthwise convolution's, becomes a multiplication and a sum.
//
// Expects: padding lowered. Ensures: every dot's right operand is a pack or, on a GPU, both its operands are
// staged (passes/staging.c).
#include <string.h>

#include "ir/equation.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "ir/tiled_attention.h"
#include "passes/passes.h"
#include "passes/staging.h"

static bool has_letter(const char *letters, char letter) { return axis_of_letter(letters, letter) >= 0; }

// The letters of `from` that are, or are not, in `set`.
static const char *filter(Arena *arena, const char *from, const char *set, bool wanted) {
  char *kept = NEW_ARRAY(arena, char, strlen(from) + 1);
  for (char *end = kept; *from != '\0'; from++)
    if (has_letter(set, *from) == wanted) *end++ = *from;
  return kept;
}

// Where each of `letters` is in `within`.
static Integers axes_of(const char *letters, const char *within) {
  Integers axes = {0};
  for (; *letters != '\0'; letters++) append_integer(&axes, axis_of_letter(within, *letters));
  return axes;
}

static Node *reorder(Builder *builder, Node *value, const char *from, const char *to) {
  return same_string(from, to) ? value : op_transpose(builder, value, axes_of(to, from));
}

// The result or one operand has all the letters.
static Node *multiply_and_sum(Builder *builder, Node *dot, const Equation *equation) {
  Arena *arena = builder->module->arena;
  const char *letters = equation->result;
  Type type = dot->type;
  for (int side = 0; side < 2; side++) {
    if (*filter(arena, equation->operands[1 - side], equation->operands[side], false) != '\0') continue;
    letters = equation->operands[side];
    type = operand(dot, side)->type;
  }
  Node *factors[2];
  for (int side = 0; side < 2; side++) {
    const char *own = filter(arena, letters, equation->operands[side], true);
    Node *ordered = reorder(builder, operand(dot, side), equation->operands[side], own);
    factors[side] = op_broadcast(builder, ordered, type, axes_of(own, letters));
  }
  Node *products = op_multiply(builder, factors[0], factors[1]);
  Node *sum =
      op_reduce_sum(builder, products, axes_of(filter(arena, letters, equation->result, false), letters));
  return reorder(builder, sum, filter(arena, letters, equation->result, true), equation->result);
}

static Node *build_packed_product(Builder *builder, MatrixProduct product, int64_t panel_width) {
  Arena *arena = builder->module->arena;
  const char *left = product.letters[0], *right = product.letters[1];
  size_t leading = strlen(product.result) - 1;
  const char *outer = filter(arena, copy_string(arena, product.result, leading), right, true);
  const char *order = format_string(arena, "%s%s", outer, filter(arena, left, product.result, false));
  Attributes layout = {.axis = axis_of_letter(right, product.result[leading]),
                       .axes = axes_of(order, right),
                       .chunk = (int64_t)strlen(outer),
                       .count = panel_width};
  Node *packed = BUILD(builder, OP_PACK, INFERRED, layout, product.operands[1]);
  return op_dot(builder, write_equation(arena, left, right, product.result), product.operands[0], packed);
}

static Node *lay_out_dot(Builder *builder, Node *dot, void *context) {
  const PassOptions *options = context;
  if (dot->op != OP_DOT || operand(dot, 1)->op == OP_PACK || reads_a_stage(operand(dot, 1))) return NULL;
  Arena *arena = builder->module->arena;
  Equation equation = equation_of(dot);
  if (!is_matrix_product(dot)) return multiply_and_sum(builder, dot, &equation);

  const char column[] = {column_letter(&equation), '\0'};
  int right = side_with_columns(&equation);
  MatrixProduct product = {
      {operand(dot, 1 - right), operand(dot, right)},
      {equation.operands[1 - right], equation.operands[right]},
      format_string(arena, "%s%s", filter(arena, equation.result, column, false), column),
      (Precision)dot->attributes.mantissa};
  Node *result = options->is_for_gpu ? build_staged_product(builder, product)
                                     : build_packed_product(builder, product, options->panel_width);
  return reorder(builder, result, product.result, equation.result);
}

// Its factors go to shared memory as a product's do, and a warp reads its statistics side by side.
static void lay_out_attention(Builder *builder, Node *node) {
  Precision precision = (Precision)node->attributes.mantissa;
  for (TiledRole role = 0; role <= TILED_LOG_SUMS; role++) {
    Node *value = tiled_operand(node, role);
    if (value == NULL || reads_a_stage(value)) continue;
    node->operands.items[tiled_position(node, role)] =
        role <= TILED_COTANGENT ? stage_heads(builder, value, precision)
                                : stage_beneath_views(builder, value, value->type.rank - 1, PRECISION_F32);
  }
}

static Node *lay_out_node(Builder *builder, Node *node, void *options) {
  bool is_for_gpu = ((const PassOptions *)options)->is_for_gpu;
  if (is_for_gpu && has_trait(node, TILED)) lay_out_attention(builder, node);
  if (!is_for_gpu && node->op == OP_ATTENTION_GRADIENT && node->attributes.axis != BY_ALL)
    return take_from_all_gradients(builder, node);
  return lay_out_dot(builder, node, options);
}

void choose_layouts(Module *module, const PassOptions *options) {
  PassOptions context = *options;
  rewrite_module(module, lay_out_node, &context);
}
