#include "models/layers/layers.h"

#include "models/training/replicas.h"

// Keras's defaults.
static const double norm_epsilon = 1e-3, batch_norm_momentum = 0.99;

Node *affine(Builder *builder, Node *input, Node *kernel, Node *bias) {
  return op_add(builder, op_matmul(builder, input, kernel), bias);
}

Node *dense(const Layer *parent, const char *name, Node *input, int64_t units) {
  Layer layer = sublayer(parent, name);
  Node *kernel = layer_kernel(&layer, 0, INTEGERS(width_of(input), units));
  Node *bias = layer_bias(&layer, 1, INTEGERS(units));
  return affine(&layer.builder, input, kernel, bias);
}

Node *dropout(const Layer *layer, Node *input, double rate) {
  if (!is_training(layer) || rate == 0) return input;
  Builder builder = layer->builder;
  return op_dropout(&builder, layer->network->row_key, input, rate);
}

static Node *inverse_deviation(Builder *builder, Node *variance) {
  return op_unary(builder, OP_RSQRT, op_offset(builder, variance, norm_epsilon));
}

// A norm's beta counts as a kernel for the regularizers, and so does its gamma unless the layer says
// otherwise.
static Node *scale_and_shift(Layer *layer, Node *normalized) {
  Integers sizes = INTEGERS(width_of(normalized));
  Node *gamma = layer_weight(layer, 0, sizes, filled_with(1),
                             layer->gamma_is_bias ? layer->bias_regularizer : layer->kernel_regularizer);
  Node *beta = layer_weight(layer, 1, sizes, filled_with(0), layer->kernel_regularizer);
  return op_add(&layer->builder, op_multiply(&layer->builder, normalized, gamma), beta);
}

// A variance does not change with the mean. Saying so lets one pass take both sums of a norm's gradient.
static Node *variance_about(Builder *builder, Node *input, Node *mean, Integers axes) {
  mean = op_broadcast_along(builder, op_unary(builder, OP_STOP_GRADIENT, mean), input->type, axes);
  Node *centered = op_subtract(builder, input, mean);
  return op_reduce_mean(builder, op_multiply(builder, centered, centered), axes);
}

Node *standardize(Builder *builder, Node *input, Integers axes, double epsilon) {
  Node *mean = op_reduce_mean(builder, input, axes);
  Node *centered = op_subtract(builder, input, op_broadcast_along(builder, mean, input->type, axes));
  Node *variance = variance_about(builder, input, mean, axes);
  Node *factor = op_unary(builder, OP_RSQRT, op_offset(builder, variance, epsilon));
  return op_multiply(builder, centered, op_broadcast_along(builder, factor, input->type, axes));
}

Node *layer_norm(const Layer *parent, const char *name, Node *input) {
  Layer layer = sublayer(parent, name);
  return scale_and_shift(&layer,
                         standardize(&layer.builder, input, INTEGERS(last_axis(input)), norm_epsilon));
}

static void move_statistic(Layer *layer, Node *variable, Node *of_batch) {
  Builder *builder = &layer->builder;
  Node *kept = op_scale(builder, variable, batch_norm_momentum);
  Node *next = op_add(builder, kept, op_scale(builder, of_batch, 1 - batch_norm_momentum));
  APPEND(builder->module->arena, layer->network->statistics, (MovingStatistic){variable, next});
}

static Moments own_moments(Builder *builder, Node *input) {
  Integers others = integer_range(0, last_axis(input));
  Node *mean = op_reduce_mean(builder, input, others);
  Node *centered = op_subtract(builder, input, mean);
  return (Moments){mean, variance_about(builder, input, mean, others), centered};
}

Node *batch_norm(const Layer *parent, const char *name, Node *input) {
  Layer layer = sublayer(parent, name);
  Builder *builder = &layer.builder;
  Node *moving_mean = layer_statistic(&layer, 2, INTEGERS(width_of(input)), 0);
  Node *moving_variance = layer_statistic(&layer, 3, INTEGERS(width_of(input)), 1);
  bool uses_batch = is_training(&layer) && !is_layer_frozen(&layer);

  Moments moments = {moving_mean, moving_variance, NULL};
  if (uses_batch) {
    moments = shares_moments(&layer) ? moments_over_replicas(builder, input, moving_mean)
                                     : own_moments(builder, input);
    move_statistic(&layer, moving_mean, moments.mean);
    move_statistic(&layer, moving_variance, moments.variance);
  } else {
    moments.centered = op_subtract(builder, input, moving_mean);
  }
  return scale_and_shift(
      &layer, op_multiply(builder, moments.centered, inverse_deviation(builder, moments.variance)));
}

Node *sequence_norm(const Layer *parent, const char *name, Node *input) {
  const double epsilon = 1e-7;
  Layer layer = sublayer(parent, name);
  if (shares_moments(&layer)) {
    Builder *builder = &layer.builder;
    Moments moments = moments_over_replicas(builder, input, op_real(builder, 0));
    Node *factor = op_unary(builder, OP_RSQRT, op_offset(builder, moments.variance, epsilon));
    return scale_and_shift(&layer, op_multiply(builder, moments.centered, factor));
  }
  Integers frames = integer_range(is_training(&layer) ? 0 : 1, 2);
  return scale_and_shift(&layer, standardize(&layer.builder, input, frames, epsilon));
}

Node *normalize(const Layer *parent, const char *name, Node *input, NormType norm) {
  if (norm == NORM_NONE) return input;
  return norm == NORM_BATCH ? batch_norm(parent, name, input) : layer_norm(parent, name, input);
}

Node *add_residual(const Layer *parent, const char *name, Node *input, Node *branch, ResidualSpec spec) {
  Layer layer = sublayer(parent, name);
  if (spec.rezero)
    branch = op_multiply(&layer.builder, branch, layer_bias(&layer, 0, NO_INTEGERS));
  else if (spec.factor != 1)
    branch = op_scale(&layer.builder, branch, spec.factor);
  return op_add(&layer.builder, input, branch);
}
