// Elementwise ops: shapes, values and gradients.
#include <assert.h>
#include <math.h>

#include "ir/ops/rules.h"

static bool merge_operands(Module *module, Node *node, Element result) {
  Type type = with_element(operand(node, 0)->type, result);
  for (int index = 1; index < node->operands.count; index++) {
    const Node *other = operand(node, index);
    if (other->type.rank != type.rank)
      return node_error(module, node, "%s pairs %s with %s", op_name(node->op),
                        type_of(module, operand(node, 0)), type_of(module, other));
    for (int axis = 0; axis < type.rank; axis++)
      if (!merge_axis(module, node, &type.axes[axis], other->type.axes[axis])) return false;
  }
  node->type = type;
  return true;
}

static bool infer_from(Module *module, Node *node, Element operands, Element result) {
  for (int index = 0; index < node->operands.count; index++)
    if (!expect_operand(module, node, index, operands, -1)) return false;
  return merge_operands(module, node, result);
}

static Element number_element(const Node *node) { return operand(node, 0)->type.element == I32 ? I32 : F32; }

bool infer_arithmetic(Module *module, Node *node) {
  return infer_from(module, node, number_element(node), number_element(node));
}
bool infer_comparison(Module *module, Node *node) {
  return infer_from(module, node, number_element(node), BOOL);
}
bool infer_real(Module *module, Node *node) { return infer_from(module, node, F32, F32); }
bool infer_integral(Module *module, Node *node) { return infer_from(module, node, I32, I32); }
bool infer_logical(Module *module, Node *node) { return infer_from(module, node, BOOL, BOOL); }
bool infer_convert(Module *module, Node *node) { return merge_operands(module, node, node->type.element); }
bool infer_identity(Module *module, Node *node) {
  return merge_operands(module, node, operand(node, 0)->type.element);
}

bool infer_select(Module *module, Node *node) {
  Element element = operand(node, 1)->type.element;
  return expect_operand(module, node, 0, BOOL, -1) && expect_operand(module, node, 2, element, -1) &&
         merge_operands(module, node, element);
}

static double evaluate_integer(Opcode op, int32_t left, int32_t right) {
  uint32_t first = (uint32_t)left, second = (uint32_t)right;
  switch (op) {
    case OP_ADD: return (int32_t)(first + second);
    case OP_SUBTRACT: return (int32_t)(first - second);
    case OP_MULTIPLY: return (int32_t)(first * second);
    case OP_NEGATE: return (int32_t)(0 - first);
    case OP_DIVIDE: return right > 0 ? (int32_t)(left / right) : 0;
    case OP_REMAINDER: return right > 0 ? left % right : 0;
    case OP_SHIFT_RIGHT: return (int32_t)(first >> (second % 32));
    default: break;
  }
  assert(op == OP_HASH);
  uint32_t bits = first + second * HASH_STEP;
  bits = (bits ^ (bits >> 16)) * HASH_FIRST_FACTOR;
  bits = (bits ^ (bits >> 15)) * HASH_SECOND_FACTOR;
  return (int32_t)(bits ^ (bits >> 15));
}

static double evaluate_conversion(const Node *node, double value) {
  if (node->type.element == BOOL) return value != 0;
  if (node->type.element == F32 || operand(node, 0)->type.element != F32) return value;
  return isnan(value) ? 0 : (int32_t)fmax(-0x1p30, fmin(0x1p30, value));
}

// Padding may hold a double that is no i32.
static int32_t to_integer(double value) {
  return value >= INT32_MIN && value <= INT32_MAX ? (int32_t)value : INT32_MIN;
}

static double round_to_bf16(double value) {
  float single = (float)value;
  if (!isnormal(single)) return single;
  int exponent = ilogbf(single) - PRECISION_BF16;
  return (float)ldexp(nearbyint(ldexp(single, -exponent)), exponent);
}

double evaluate_elementwise(const Node *node, const double *operands) {
  double left = operands[0], right = node->operands.count > 1 ? operands[1] : 0;
  switch (node->op) {
    case OP_MAXIMUM: return left < right ? right : left;
    case OP_MINIMUM: return right < left ? right : left;
    case OP_LESS: return left < right;
    case OP_LESS_EQUAL: return left <= right;
    case OP_EQUAL: return left == right;
    case OP_AND: return left != 0 && right != 0;
    case OP_OR: return left != 0 || right != 0;
    case OP_NOT: return left == 0;
    case OP_SELECT: return left != 0 ? right : operands[2];
    case OP_CONVERT: return evaluate_conversion(node, left);
    case OP_ROUND: return round_to_bf16(left);
    case OP_STAGE: return node->attributes.mantissa == PRECISION_BF16 ? round_to_bf16(left) : left;
    case OP_COPY:
    case OP_STOP_GRADIENT: return left;
    default: break;
  }
  if (node->type.element == I32) return evaluate_integer(node->op, to_integer(left), to_integer(right));
  switch (node->op) {
    case OP_ADD: return left + right;
    case OP_SUBTRACT: return left - right;
    case OP_MULTIPLY: return left * right;
    case OP_DIVIDE: return left / right;
    case OP_NEGATE: return -left;
    case OP_ABS: return fabs(left);
    case OP_FLOOR: return floor(left);
    case OP_EXP: return exp(left);
    case OP_LOG: return log(left);
    case OP_SQRT: return sqrt(left);
    case OP_RSQRT: return 1 / sqrt(left);
    case OP_TANH: return tanh(left);
    case OP_SIGMOID: return 1 / (1 + exp(-left));
    case OP_SIN: return sin(left);
    default: assert(node->op == OP_COS); return cos(left);
  }
}

// Broadcasts operands of lower rank along the leading axes of the one with most.
static Node *build_elementwise(Builder *builder, Opcode op, int count, Node **operands) {
  const Node *widest = operands[0];
  for (int index = 1; index < count; index++)
    if (operands[index]->type.rank > widest->type.rank) widest = operands[index];
  for (int index = 0; index < count; index++) {
    int missing = widest->type.rank - operands[index]->type.rank;
    if (missing > 0)
      operands[index] = op_broadcast_along(builder, operands[index], without_padding(widest->type),
                                           integer_range(0, missing));
  }
  return build_node(builder, op, INFERRED, NO_ATTRIBUTES, count, operands);
}

Node *op_unary(Builder *builder, Opcode op, Node *value) {
  return BUILD(builder, op, INFERRED, NO_ATTRIBUTES, value);
}

Node *op_binary(Builder *builder, Opcode op, Node *left, Node *right) {
  return build_elementwise(builder, op, 2, (Node *[]){left, right});
}

Node *op_add(Builder *builder, Node *left, Node *right) { return op_binary(builder, OP_ADD, left, right); }
Node *op_subtract(Builder *builder, Node *left, Node *right) {
  return op_binary(builder, OP_SUBTRACT, left, right);
}
Node *op_multiply(Builder *builder, Node *left, Node *right) {
  return op_binary(builder, OP_MULTIPLY, left, right);
}
Node *op_divide(Builder *builder, Node *left, Node *right) {
  return op_binary(builder, OP_DIVIDE, left, right);
}

Node *op_select(Builder *builder, Node *condition, Node *if_true, Node *if_false) {
  return build_elementwise(builder, OP_SELECT, 3, (Node *[]){condition, if_true, if_false});
}

Node *op_convert(Builder *builder, Node *value, Element element) {
  return value->type.element == element ? value
                                        : BUILD(builder, OP_CONVERT, SCALAR(element), NO_ATTRIBUTES, value);
}

static Node *constant_like(Builder *builder, const Node *like, double value) {
  return op_constant(builder, without_padding(like->type), value);
}

Node *op_with_number(Builder *builder, Opcode op, Node *left, double right) {
  return op_binary(builder, op, left, constant_like(builder, left, right));
}

Node *op_scale(Builder *builder, Node *value, double factor) {
  return factor == 1 ? value : op_with_number(builder, OP_MULTIPLY, value, factor);
}

Node *op_offset(Builder *builder, Node *value, double offset) {
  return offset == 0 ? value : op_with_number(builder, OP_ADD, value, offset);
}

Node *op_select_or(Builder *builder, Node *condition, Node *if_true, double otherwise) {
  return op_select(builder, condition, if_true, constant_like(builder, if_true, otherwise));
}

Node *op_reciprocal(Builder *builder, Node *value) {
  return op_divide(builder, constant_like(builder, value, 1), value);
}

static Node *one_minus(Builder *builder, Node *value) {
  return op_subtract(builder, constant_like(builder, value, 1), value);
}

// The rules share one signature, and most have no use for some of it.
// NOLINTBEGIN(bugprone-macro-parentheses): this is a declaration.
#define GRADIENT(name)                                                                                   \
  Node *gradient_of_##name(Builder *builder __attribute__((unused)), Node *node __attribute__((unused)), \
                           Node *cotangent __attribute__((unused)), int index __attribute__((unused)))
// NOLINTEND(bugprone-macro-parentheses)

GRADIENT(identity) { return cotangent; }
GRADIENT(flat) { return NULL; }
GRADIENT(negate) { return op_unary(builder, OP_NEGATE, cotangent); }
GRADIENT(subtract) { return index == 0 ? cotangent : op_unary(builder, OP_NEGATE, cotangent); }
GRADIENT(multiply) { return op_multiply(builder, cotangent, operand(node, 1 - index)); }
GRADIENT(exp) { return op_multiply(builder, cotangent, node); }
GRADIENT(log) { return op_divide(builder, cotangent, operand(node, 0)); }
GRADIENT(sqrt) { return op_divide(builder, op_scale(builder, cotangent, 0.5), node); }
GRADIENT(sin) { return op_multiply(builder, cotangent, op_unary(builder, OP_COS, operand(node, 0))); }

GRADIENT(cos) {
  Node *sine = op_unary(builder, OP_SIN, operand(node, 0));
  return op_multiply(builder, cotangent, op_unary(builder, OP_NEGATE, sine));
}

GRADIENT(divide) {
  Node *quotient = op_divide(builder, cotangent, operand(node, 1));
  return index == 0 ? quotient : op_unary(builder, OP_NEGATE, op_multiply(builder, quotient, node));
}

GRADIENT(rsqrt) {
  Node *cube = op_multiply(builder, op_multiply(builder, node, node), node);
  return op_multiply(builder, cotangent, op_scale(builder, cube, -0.5));
}

GRADIENT(tanh) {
  return op_multiply(builder, cotangent, one_minus(builder, op_multiply(builder, node, node)));
}

GRADIENT(sigmoid) {
  return op_multiply(builder, cotangent, op_multiply(builder, node, one_minus(builder, node)));
}

GRADIENT(abs) {
  Node *is_negative = op_with_number(builder, OP_LESS, operand(node, 0), 0);
  Node *is_zero = op_with_number(builder, OP_EQUAL, operand(node, 0), 0);
  Node *sloped = op_select(builder, is_negative, op_unary(builder, OP_NEGATE, cotangent), cotangent);
  return op_select(builder, is_zero, constant_like(builder, node, 0), sloped);
}

static Node *routed(Builder *builder, Node *first_is_chosen, Node *cotangent, bool to_first) {
  Node *zero = constant_like(builder, cotangent, 0);
  return op_select(builder, first_is_chosen, to_first ? cotangent : zero, to_first ? zero : cotangent);
}

// A tie goes to the right operand, so that max(x, 0) has the slope 0 at 0.
GRADIENT(extremum) {
  int lesser = node->op == OP_MAXIMUM ? 1 : 0;
  Node *left_wins = op_binary(builder, OP_LESS, operand(node, lesser), operand(node, 1 - lesser));
  return routed(builder, left_wins, cotangent, index == 0);
}

GRADIENT(select) { return routed(builder, operand(node, 0), cotangent, index == 1); }
