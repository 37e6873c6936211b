#include "models/layers/layers.h"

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
  return op_dropout(&builder, layer->network->key, input, rate);
}

static Node *inverse_deviation(Builder *builder, Node *variance) {
  return op_unary(builder, OP_RSQRT, op_offset(builder, variance, norm_epsilon));
}

// A norm's gamma and beta both count as kernels for the regularizer.
static Node *scale_and_shift(Layer *layer, Node *normalized) {
  Integers sizes = INTEGERS(width_of(normalized));
  Node *gamma = layer_weight(layer, 0, sizes, filled_with(1), layer->kernel_regularizer);
  Node *beta = layer_weight(layer, 1, sizes, filled_with(0), layer->kernel_regularizer);
  return op_add(&layer->builder, op_multiply(&layer->builder, normalized, gamma), beta);
}

Node *layer_norm(const Layer *parent, const char *name, Node *input) {
  Layer layer = sublayer(parent, name);
  Builder *builder = &layer.builder;
  Integers channels = INTEGERS(last_axis(input));
  Node *mean = op_reduce_mean(builder, input, channels);
  Node *centered = op_subtract(builder, input, op_broadcast_along(builder, mean, input->type, channels));
  Node *variance = op_reduce_mean(builder, op_multiply(builder, centered, centered), channels);
  Node *factor = op_broadcast_along(builder, inverse_deviation(builder, variance), input->type, channels);
  return scale_and_shift(&layer, op_multiply(builder, centered, factor));
}

static void move_statistic(Layer *layer, Node *variable, Node *of_batch) {
  Builder *builder = &layer->builder;
  Node *kept = op_scale(builder, variable, batch_norm_momentum);
  Node *next = op_add(builder, kept, op_scale(builder, of_batch, 1 - batch_norm_momentum));
  APPEND(builder->module->arena, layer->network->statistics, (MovingStatistic){variable, next});
}

Node *batch_norm(const Layer *parent, const char *name, Node *input) {
  Layer layer = sublayer(parent, name);
  Builder *builder = &layer.builder;
  Node *moving_mean = layer_statistic(&layer, 2, INTEGERS(width_of(input)), 0);
  Node *moving_variance = layer_statistic(&layer, 3, INTEGERS(width_of(input)), 1);
  bool uses_batch = is_training(&layer) && layer.trainable;
  Integers others = integer_range(0, last_axis(input));

  Node *mean = uses_batch ? op_reduce_mean(builder, input, others) : moving_mean;
  Node *centered = op_subtract(builder, input, mean);
  Node *variance = moving_variance;
  if (uses_batch) {
    variance = op_reduce_mean(builder, op_multiply(builder, centered, centered), others);
    move_statistic(&layer, moving_mean, mean);
    move_statistic(&layer, moving_variance, variance);
  }
  return scale_and_shift(&layer, op_multiply(builder, centered, inverse_deviation(builder, variance)));
}

Node *normalize(const Layer *parent, const char *name, Node *input, NormType norm) {
  if (norm == NORM_NONE) return input;
  return norm == NORM_BATCH ? batch_norm(parent, name, input) : layer_norm(parent, name, input);
}

static Alignment alignment_of(ConvPadding padding) {
  if (padding == PADDING_VALID) return ALIGN_VALID;
  return padding == PADDING_SAME ? ALIGN_SAME : ALIGN_CAUSAL;
}

Node *pointwise_convolution(const Layer *parent, const char *name, Node *input, int64_t filters) {
  Layer layer = sublayer(parent, name);
  Node *kernel = layer_kernel(&layer, 0, INTEGERS(1, width_of(input), filters));
  Node *bias = layer_bias(&layer, 1, INTEGERS(filters));
  return affine(&layer.builder, input, op_reshape(&layer.builder, kernel, 0, 1, NO_INTEGERS), bias);
}

Node *depthwise_convolution(Builder *builder, Node *input, Node *kernel, ConvPadding padding) {
  kernel = op_reshape(builder, kernel, 1, 2, INTEGERS(width_of(input)));
  return op_convolution(builder, input, kernel, INTEGERS(1), INTEGERS(1), alignment_of(padding));
}

static Node *convolution(const Layer *parent, const char *name, Node *input, int dimensions,
                         const ConvStageSpec *stage) {
  Layer layer = sublayer(parent, name);
  Integers sizes = INTEGERS(stage->kernel.time, stage->kernel.frequency);
  Integers strides = INTEGERS(stage->stride.time, stage->stride.frequency), dilations = INTEGERS(1, 1);
  sizes.count = strides.count = dilations.count = dimensions;
  append_integer(&sizes, width_of(input));
  append_integer(&sizes, stage->filters);
  Node *kernel = layer_kernel(&layer, 0, sizes);
  Node *bias = layer_bias(&layer, 1, INTEGERS(stage->filters));
  Node *output =
      op_convolution(&layer.builder, input, kernel, strides, dilations, alignment_of(stage->padding));
  return op_add(&layer.builder, output, bias);
}

Node *convolution_stack(const Layer *parent, Node *features, const ConvStackSpec *spec,
                        StageNames (*names_of)(const ConvStackSpec *spec, const ConvStageSpec *stage)) {
  Builder builder = parent->builder;
  Node *hidden = features;
  if (spec->dimensions == 2) hidden = op_reshape(&builder, hidden, 3, 0, INTEGERS(1));
  for (int index = 0; index < spec->stage_count; index++) {
    const ConvStageSpec *stage = &spec->stages[index];
    StageNames names = names_of(spec, stage);
    Layer layer = sublayer(parent, numbered(parent, names.stage, index));
    hidden = convolution(&layer, names.convolution, hidden, spec->dimensions, stage);
    hidden = normalize(&layer, names.norm, hidden, stage->norm);
    hidden = apply_activation(&layer.builder, hidden, stage->activation);
  }
  if (spec->dimensions == 1) return hidden;
  return op_reshape(&builder, hidden, 2, 2, INTEGERS(size_of(hidden, 2) * size_of(hidden, 3)));
}
