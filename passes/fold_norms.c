// Moves the scales and shifts of norms into the products beside them, for a model whose weights are fixed.
//
// With its moving statistics, a batch norm is a factor and an offset for each channel, which the kernel and
// bias before it can absorb. A layer norm's gamma and beta go into the dense layer after it. The new weights
// are plain arithmetic on the old, which passes/fixed_values.h then has done at compile time.
//
// Expects: a module as `models/` builds it, that assigns no weight or statistic.
#include <string.h>

#include "ir/equation.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/fixed_values.h"

typedef struct {
  NodeMap used, shared;  // Values with a use, and with more than one.
} Uses;

static void note_uses(Uses *uses, const NodeList *values) {
  for (int index = 0; index < values->count; index++) {
    Node *value = values->items[index];
    map_node(lookup_node(&uses->used, value) == NULL ? &uses->used : &uses->shared, value, value);
  }
}

static void find_uses(Uses *uses, const Region *region) {
  FOR_EACH_NODE (node, region) {
    note_uses(uses, &node->operands);
    for (int body = 0; body < node->body_count; body++) find_uses(uses, node->bodies[body]);
  }
  note_uses(uses, &region->yields);
}

static bool is_fixed(const Node *value) {
  if (value->op == OP_VARIABLE) return is_fixed_role(value->attributes.role);
  bool fixed = value->op == OP_CONSTANT || value->op == OP_DOT || has_trait(value, ELEMENTWISE | VIEW);
  for (int index = 0; fixed && index < value->operands.count; index++)
    fixed = is_fixed(operand(value, index));
  return fixed && is_static(&value->type) && padded_axes(&value->type).count == 0;
}

// Whether the node applies a fixed scalar, or a fixed vector along its last axis, to its first operand.
static bool is_by_channel(const Node *node, Opcode op) {
  if (node->op != op || node->type.element != F32 || node->type.rank == 0) return false;
  const Node *other = operand(node, 1);
  if (is_splat(other)) return true;
  Integers axes = other->attributes.axes;
  return other->op == OP_BROADCAST &&
         (axes.count == 0 || same_integers(axes, INTEGERS(node->type.rank - 1))) &&
         is_fixed(operand(other, 0));
}

// That scalar or vector, as a vector.
static Node *channel_values(Builder *builder, const Node *node) {
  const Node *other = operand(node, 1);
  Type type = TENSOR(F32, size_of(node, node->type.rank - 1));
  if (is_splat(other)) return op_constant(builder, type, other->attributes.value);
  Node *values = operand(other, 0);
  return values->type.rank == 1 ? values : op_broadcast(builder, values, type, NO_INTEGERS);
}

// Its operand 1 is a weight whose last axis is the result's. A table is left out: it keeps full precision.
static bool is_weighted_product(const Node *node) {
  if (node->op != OP_DOT && node->op != OP_CONVOLUTION) return false;
  if (operand(node, 1)->op == OP_CONSTANT || !is_fixed(operand(node, 1))) return false;
  if (node->op == OP_CONVOLUTION) return true;
  Equation equation = equation_of(node);
  const char *left = equation.operands[0], *right = equation.operands[1];
  size_t leading = strlen(left) - 1;
  return strlen(right) == 2 && left[0] != '\0' && left[leading] == right[0] &&
         strncmp(left, equation.result, leading) == 0 && same_string(equation.result + leading, right + 1);
}

static Node *with_operands(Builder *builder, const Node *product, Node *input, Node *kernel) {
  return BUILD(builder, product->op, product->type, product->attributes, input, kernel);
}

// (x W + b) s is x (W s) + b s, and (x W + b) + c is x W + (b + c).
static Node *fold_into_earlier_product(Builder *builder, const Uses *uses, Node *node) {
  if (!is_by_channel(node, OP_ADD) && !is_by_channel(node, OP_SUBTRACT) && !is_by_channel(node, OP_MULTIPLY))
    return NULL;
  Node *input = operand(node, 0);
  bool has_bias = is_by_channel(input, OP_ADD);
  Node *product = has_bias ? operand(input, 0) : input;
  if (lookup_node(&uses->shared, input) != NULL || lookup_node(&uses->shared, product) != NULL ||
      !is_weighted_product(product) || (!has_bias && node->op == OP_ADD))
    return NULL;
  Builder inner = *builder;
  inner.scope = product->scope;
  Node *values = channel_values(&inner, node);
  Node *bias = has_bias ? channel_values(&inner, input) : op_constant(&inner, values->type, 0);
  bias = op_binary(&inner, node->op, bias, values);
  if (node->op == OP_MULTIPLY)
    product =
        with_operands(&inner, product, operand(product, 0), op_multiply(&inner, operand(product, 1), values));
  return op_add(&inner, product, bias);
}

// (x g + b) W is x (g W) + b W. Not so for a convolution, whose padding would gain the b.
static Node *fold_into_later_product(Builder *builder, Node *dot) {
  if (dot->op != OP_DOT || !is_weighted_product(dot)) return NULL;
  Node *shifted = operand(dot, 0), *kernel = operand(dot, 1);
  if (!is_by_channel(shifted, OP_ADD) || !is_by_channel(operand(shifted, 0), OP_MULTIPLY)) return NULL;
  Node *scaled = operand(shifted, 0);
  Node *factors = op_broadcast(builder, channel_values(builder, scaled), kernel->type, INTEGERS(0));
  Node *product = with_operands(builder, dot, operand(scaled, 0), op_multiply(builder, kernel, factors));
  Node *bias = op_matmul(builder, channel_values(builder, shifted), kernel);
  return op_add(builder, product, bias);
}

static Node *fold_node(Builder *builder, Node *node, void *context) {
  Uses *uses = context;
  Node *folded = fold_into_earlier_product(builder, uses, node);
  if (folded == NULL) folded = fold_into_later_product(builder, node);
  if (folded != NULL) map_node(&uses->shared, folded, lookup_node(&uses->shared, node));
  return folded;
}

void fold_norms(Module *module) {
  Arena *arena = arena_create();
  Uses uses = {{.arena = arena}, {.arena = arena}};
  for (int index = 0; index < module->entries.count; index++)
    find_uses(&uses, module->entries.items[index].body);
  rewrite_module(module, fold_node, &uses);
  arena_destroy(arena);
  remove_dead_code(module);
}
