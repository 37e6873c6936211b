// Gives products the precision that was asked for.
//
// With tf32 or bf16, a matrix product rounds its operands and sums in f32. With bf16, the activations that
// products make are rounded too, and rounded values take half the memory. All else stays f32: weights and
// their gradients, statistics, the residual stream, and whatever feeds a softmax. So does a product with a
// fixed table, such as a Fourier or mel basis: quiet bins lie far below the rounding error of loud ones.
//
// Runs before buckets are resolved, while activations can be told from weights by their symbolic sizes.
#include "ir/equation.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
  Precision precision;
  NodeMap feeds_softmax;
} Choice;

// A softmax begins by finding a maximum or, where its normaliser was saved, with the exponential.
static void find_logits(const Region *region, NodeMap *feeds_softmax) {
  for (Node *node = region->last; node != NULL; node = node->previous) {
    for (int body = 0; body < node->body_count; body++) find_logits(node->bodies[body], feeds_softmax);
    bool passes_on = has_trait(node, ELEMENTWISE | VIEW) && lookup_node(feeds_softmax, node) != NULL;
    bool is_softmax = node->op == OP_REDUCE_MAX || node->op == OP_EXP;
    for (int index = 0; (passes_on || is_softmax) && index < node->operands.count; index++)
      map_node(feeds_softmax, operand(node, index), node);
  }
}

static bool is_table(const Node *value) { return value->op == OP_CONSTANT && !is_splat(value); }

static Node *rounded(Builder *builder, Node *value) {
  return value->op == OP_ROUND ? value : op_unary(builder, OP_ROUND, value);
}

static Node *round_product(Builder *builder, Node *dot, void *context) {
  const Choice *choice = context;
  if (dot->op != OP_DOT || !is_matrix_product(dot) || is_table(operand(dot, 0)) || is_table(operand(dot, 1)))
    return NULL;
  dot->attributes.mantissa = choice->precision;
  if (choice->precision != PRECISION_BF16) return NULL;
  for (int side = 0; side < 2; side++) dot->operands.items[side] = rounded(builder, operand(dot, side));
  if (is_static(&dot->type) || lookup_node(&choice->feeds_softmax, dot) != NULL) return NULL;
  return rounded(builder, build_node(builder, OP_DOT, INFERRED, dot->attributes, 2, dot->operands.items));
}

void choose_precision(Module *module, const PassOptions *options) {
  if (options->precision == PRECISION_F32) return;
  Choice choice = {options->precision, {.arena = module->arena}};
  for (int index = 0; index < module->entries.count; index++)
    find_logits(module->entries.items[index].body, &choice.feeds_softmax);
  rewrite_module(module, round_product, &choice);
}
