#include "models/layers/activations.h"

#include <math.h>

#include "models/network.h"

// At 0 the gradient is `otherwise`'s, as in TensorFlow. A NaN passes through.
static Node *where_positive(Builder *builder, Node *input, Node *otherwise) {
  return op_select(builder, op_with_number(builder, OP_LESS_EQUAL, input, 0), otherwise, input);
}

static Node *relu(Builder *builder, Node *input) {
  return where_positive(builder, input, op_real(builder, 0));
}

static Node *relu6(Builder *builder, Node *input) {
  return op_with_number(builder, OP_MINIMUM, relu(builder, input), 6);
}

static Node *hard_sigmoid(Builder *builder, Node *input) {
  return op_scale(builder, relu6(builder, op_offset(builder, input, 3)), 1.0 / 6);
}

static Node *hard_tanh(Builder *builder, Node *input) {
  return op_with_number(builder, OP_MINIMUM, op_with_number(builder, OP_MAXIMUM, input, -1), 1);
}

static Node *softsign(Builder *builder, Node *input) {
  return op_divide(builder, input, op_offset(builder, op_unary(builder, OP_ABS, input), 1));
}

// log(1 + e^x). Above 20 that is x in f32, and the power would soon overflow.
static Node *softplus(Builder *builder, Node *input) {
  Node *is_small = op_with_number(builder, OP_LESS, input, 20);
  Node *power = op_unary(builder, OP_EXP, op_select_or(builder, is_small, input, 0));
  return op_select(builder, is_small, op_unary(builder, OP_LOG, op_offset(builder, power, 1)), input);
}

static Node *elu(Builder *builder, Node *input, double alpha) {
  // An overflow in the branch not taken would turn the gradient into NaN.
  Node *exponent = op_select_or(builder, op_with_number(builder, OP_LESS_EQUAL, input, 0), input, 0);
  Node *curve = op_offset(builder, op_unary(builder, OP_EXP, exponent), -1);
  return where_positive(builder, input, op_scale(builder, curve, alpha));
}

// x P(X < x) for a standard normal X. The tail is Abramowitz and Stegun's 7.1.26, right to 1e-7.
static Node *gelu(Builder *builder, Node *input) {
  static const double coefficients[] = {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592};
  Node *distance = op_scale(builder, op_unary(builder, OP_ABS, input), 0.3275911 * M_SQRT1_2);
  Node *t = op_reciprocal(builder, op_offset(builder, distance, 1));
  Node *series = op_real(builder, 0);
  for (int index = 0; index < COUNT_OF(coefficients); index++)
    series = op_multiply(builder, t, op_offset(builder, series, coefficients[index] / 2));
  Node *exponent = op_scale(builder, op_multiply(builder, input, input), -0.5);
  Node *tail = op_multiply(builder, series, op_unary(builder, OP_EXP, exponent));
  Node *rest = op_subtract(builder, op_real(builder, 1), tail);
  Node *probability = op_select(builder, op_with_number(builder, OP_LESS, input, 0), tail, rest);
  return op_multiply(builder, input, probability);
}

Node *apply_activation(Builder *builder, Node *input, Activation activation) {
  switch (activation) {
    case ACTIVATION_RELU: return relu(builder, input);
    case ACTIVATION_RELU6: return relu6(builder, input);
    case ACTIVATION_LEAKY_RELU: return where_positive(builder, input, op_scale(builder, input, 0.2));
    case ACTIVATION_ELU: return elu(builder, input, 1);
    case ACTIVATION_SELU:
      return op_scale(builder, elu(builder, input, 1.6732632423543772), 1.0507009873554805);
    case ACTIVATION_GELU: return gelu(builder, input);
    case ACTIVATION_SWISH: return op_multiply(builder, input, op_unary(builder, OP_SIGMOID, input));
    case ACTIVATION_SIGMOID: return op_unary(builder, OP_SIGMOID, input);
    case ACTIVATION_TANH: return op_unary(builder, OP_TANH, input);
    case ACTIVATION_SOFTPLUS: return softplus(builder, input);
    case ACTIVATION_SOFTSIGN: return softsign(builder, input);
    case ACTIVATION_MISH:
      return op_multiply(builder, input, op_unary(builder, OP_TANH, softplus(builder, input)));
    case ACTIVATION_HARD_SIGMOID: return hard_sigmoid(builder, input);
    case ACTIVATION_HARD_SWISH: return op_multiply(builder, input, hard_sigmoid(builder, input));
    case ACTIVATION_HARD_TANH: return hard_tanh(builder, input);
    case ACTIVATION_LINEAR: break;
  }
  return input;
}

Node *gated_linear_unit(Builder *builder, Node *input) {
  int64_t half = width_of(input) / 2;
  Node *value = op_slice(builder, input, last_axis(input), 0, half);
  Node *gate = op_slice(builder, input, last_axis(input), half, half);
  return op_multiply(builder, value, op_unary(builder, OP_SIGMOID, gate));
}
