#include "models/layers/modules.h"

#include <math.h>
#include <string.h>

#include "models/training/tuning.h"

// Reports know a list's members as Keras's: "layers/layer_3".
Layer list_member(const Layer *parent, const char *list, int index) {
  Arena *arena = parent->builder.module->arena;
  const char *member = copy_string(arena, list, strlen(list) - ends_with(list, "s"));
  Layer layer = sublayer(parent, numbered(parent, member, index));
  layer.path = format_string(arena, "%s.%s.%d", parent->path, list, index);
  return layer;
}

Node *module_parameter(const Layer *layer, const char *name, Integers sizes, FirstValue first_value) {
  Weight weight = {.name = format_string(layer->builder.module->arena, "%s.%s", layer->path, name),
                   .type = dense_tensor(F32, sizes),
                   .first_value = first_value};
  return named_variable(layer, weight, layer->trainable);
}

FirstValue first_weight(const Layer *layer, Integers sizes) {
  if (layer->weight_deviation > 0) return (FirstValue){FIRST_TRUNCATED_NORMAL, layer->weight_deviation};
  int64_t field = 1;
  for (int axis = 2; axis < sizes.count; axis++) field *= sizes.items[axis];
  return scaled_by_fans(layer->kernel_initializer, INTEGERS(field, sizes.items[1], sizes.items[0]));
}

static Node *module_weight(const Layer *layer, Integers sizes) {
  return module_parameter(layer, "weight", sizes, first_weight(layer, sizes));
}

static Node *add_bias(const Layer *layer, Node *input) {
  Builder builder = layer->builder;
  return op_add(&builder, input, module_parameter(layer, "bias", INTEGERS(width_of(input)), filled_with(0)));
}

Node *project(Builder *builder, Node *input, Node *weight) {
  int leading = last_axis(input);
  const char *letters = "abcdefg";
  return op_dot(builder,
                format_string(builder->module->arena, "%.*sk,nk->%.*sn", leading, letters, leading, letters),
                input, weight);
}

// Training goes through the narrow factors, so that no gradient has the weight's size. Otherwise they are
// added to the weight, outside all loops, which --inference then does once and for all.
static Node *project_with_lora(Layer *layer, Node *input, Node *weight) {
  const LoraSpec *lora = &layer->network->spec->tuning.lora;
  Builder *builder = &layer->builder;
  int64_t width = width_of(input);
  Node *down = module_parameter(layer, LORA_DOWN ".weight", INTEGERS(lora->rank, width),
                                (FirstValue){FIRST_UNIFORM, 1 / sqrt((double)width)});
  Node *up =
      module_parameter(layer, LORA_UP ".weight", INTEGERS(size_of(weight, 0), lora->rank), filled_with(0));
  double scale = lora->alpha / lora->rank;
  if (!is_training(layer)) {
    Builder outside = layer->network->builder;
    outside.scope = builder->scope;
    Node *change = op_scale(&outside, op_matmul(&outside, up, down), scale);
    return project(builder, input, op_add(&outside, weight, change));
  }
  Node *narrow = op_scale(builder, project(builder, dropout(layer, input, lora->dropout), down), scale);
  Node *change = project(builder, narrow, up);
  return op_add(builder, project(builder, input, weight), change);
}

Node *unbiased_linear(const Layer *parent, const char *name, Node *input, int64_t units) {
  Layer layer = sublayer(parent, name);
  Network *network = layer.network;
  Node *weight = module_weight(&layer, INTEGERS(units, width_of(input)));
  APPEND(layer.builder.module->arena, network->linear_names, layer.path);
  if (layer.builder.module->failed || !any_pattern_matches(network->spec->tuning.lora.layers, layer.path))
    return project(&layer.builder, input, weight);
  return project_with_lora(&layer, input, weight);
}

Node *linear(const Layer *parent, const char *name, Node *input, int64_t units) {
  Layer layer = sublayer(parent, name);
  return add_bias(&layer, unbiased_linear(parent, name, input, units));
}

Node *weigh_and_shift(const Layer *layer, Node *normalized) {
  Builder builder = layer->builder;
  Node *weight = module_parameter(layer, "weight", INTEGERS(width_of(normalized)), filled_with(1));
  return add_bias(layer, op_multiply(&builder, normalized, weight));
}

Node *module_layer_norm(const Layer *parent, const char *name, Node *input, double epsilon) {
  Layer layer = sublayer(parent, name);
  return weigh_and_shift(&layer, standardize(&layer.builder, input, INTEGERS(last_axis(input)), epsilon));
}

Node *conv1d(const Layer *parent, const char *name, Node *input, Conv1d shape) {
  Layer layer = sublayer(parent, name);
  Builder *builder = &layer.builder;
  Node *weight = module_weight(&layer, INTEGERS(shape.filters, width_of(input), shape.taps));
  Node *kernel = op_transpose(builder, weight, INTEGERS(2, 1, 0));
  if (builder->module->failed) return input;
  bool is_centered = shape.stride == 1 && 2 * shape.padding == shape.taps - 1;
  if (shape.padding > 0 && !is_centered)
    input = op_shift(builder, input, 1, shape.padding,
                     derive_axis(builder, input->type.axes[1], 1, 2 * shape.padding, 1));
  Node *output = op_convolution(builder, input, kernel, INTEGERS(shape.stride), INTEGERS(1),
                                is_centered ? ALIGN_SAME : ALIGN_VALID);
  return shape.has_bias ? add_bias(&layer, output) : output;
}

Node *drop_layer(const Layer *layer, Node *input, Node *output, double rate) {
  if (!is_training(layer) || rate == 0) return output;
  Builder builder = layer->builder;
  Node *draw = op_random(&builder, layer->network->key, SCALAR(F32));
  return op_select(&builder, op_with_number(&builder, OP_LESS, draw, rate), input, output);
}
