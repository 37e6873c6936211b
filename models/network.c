#include "models/network.h"

#include <string.h>

#include "models/training/tuning.h"

// Several times what the largest models in use have. Far beyond them, compiling would take all the memory.
enum { MOST_VARIABLES = 10000 };
static const double MOST_ELEMENTS = 0x1p36;

Network *begin_network(Module *module, const char *entry_name, const ModelSpec *spec) {
  Network *network = NEW(module->arena, Network);
  network->builder = builder_at_end(module, add_entry(module, entry_name, -1));
  network->builder.location = spec->location;
  network->spec = spec;
  network->values.arena = module->arena;
  return network;
}

static const char *with_dots(Arena *arena, const char *parent, const char *name) {
  char *path = format_string(arena, "%s%s%s", parent, parent[0] != '\0' ? "." : "", name);
  for (char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash, '/')) *slash = '.';
  return path;
}

Layer top_layer(Network *network, const char *name, bool trainable, NoiseSpec weight_noise) {
  // The prefix that nearly all of a folder's layers share would tell reports nothing.
  const char *path = with_dots(network->builder.module->arena, "", name);
  const char *prefix = network->spec->pretrained.base_prefix;
  if (prefix != NULL && starts_with(path, prefix)) name += strlen(prefix);
  return (Layer){.builder = builder_in_scope(&network->builder, name),
                 .network = network,
                 .path = path,
                 .trainable = trainable,
                 .weight_noise = weight_noise,
                 .kernel_initializer = INITIALIZER_GLOROT_UNIFORM,
                 .kernel_regularizer = network->spec->kernel_regularizer,
                 .bias_regularizer = network->spec->bias_regularizer};
}

Layer sublayer(const Layer *parent, const char *name) {
  Layer layer = *parent;
  layer.builder = builder_in_scope(&parent->builder, name);
  layer.path = with_dots(parent->builder.module->arena, parent->path, name);
  return layer;
}

const char *numbered(const Layer *layer, const char *name, int index) {
  return index == 0 ? name : format_string(layer->builder.module->arena, "%s_%d", name, index);
}

Node *read_variable(Builder *builder, const char *name, Type type, Role role, FirstValue first_value) {
  const FirstValue *context = arena_copy(builder->module->arena, &first_value, sizeof first_value);
  return op_variable(builder, name, type, role, build_first_value, context);
}

Node *add_noise(Builder *builder, Node *value, NoiseSpec noise, Node *key, Node *step) {
  if (noise.stddev == 0) return value;
  Node *too_early = op_with_number(builder, OP_LESS, step, noise.step);
  Node *stddev = op_select_or(builder, too_early, op_real(builder, 0), noise.stddev);
  Node *draws = op_random_normal(builder, key, value->type);
  return op_add(builder, value, op_multiply(builder, draws, stddev));
}

static void check_limits(Network *network, Builder *builder, const Type *type) {
  double elements = 1;
  for (int axis = 0; axis < type->rank; axis++) elements *= (double)type->axes[axis].size;
  network->element_count += elements;
  if (network->variable_names.count > MOST_VARIABLES)
    builder_error(builder, "a model can have at most %d tensors of weights and statistics", MOST_VARIABLES);
  else if (network->element_count > MOST_ELEMENTS)
    builder_error(builder, "a model can have at most 2^36 (68.7 billion) weights");
}

Node *named_variable(const Layer *layer, Weight weight, bool trainable) {
  Network *network = layer->network;
  Builder builder = network->builder;
  builder.scope = layer->builder.scope;
  Arena *arena = builder.module->arena;
  void **value = map_slot(&network->values, weight.name, strlen(weight.name));
  if (*value != NULL) return *value;

  APPEND(arena, network->variable_names, weight.name);
  check_limits(network, &builder, &weight.type);
  trainable = trainable && !is_frozen(network->spec, weight.name);
  Role role = trainable ? ROLE_WEIGHT : ROLE_STATISTIC;
  *value = weight.variable = read_variable(&builder, weight.name, weight.type, role, weight.first_value);
  if (!trainable) return *value;
  APPEND(arena, network->weights, weight);
  if (is_training(layer))
    *value = add_noise(&builder, weight.variable, layer->weight_noise, network->key, network->step);
  return *value;
}

static const char *keras_name(const Layer *layer, int index) {
  return format_string(layer->builder.module->arena, "%s/vars/%d", layer->builder.scope, index);
}

static Node *layer_variable(const Layer *layer, int index, Weight weight, bool trainable) {
  weight.name = keras_name(layer, index);
  return named_variable(layer, weight, trainable);
}

bool is_layer_frozen(const Layer *layer) {
  return !layer->trainable || is_frozen(layer->network->spec, keras_name(layer, 0));
}

Node *layer_weight(const Layer *layer, int index, Integers sizes, FirstValue first_value,
                   RegularizerSpec regularizer) {
  Weight weight = {.type = dense_tensor(F32, sizes), .first_value = first_value, .regularizer = regularizer};
  return layer_variable(layer, index, weight, layer->trainable);
}

Node *layer_kernel(const Layer *layer, int index, Integers sizes) {
  FirstValue first_value = scaled_by_fans(layer->kernel_initializer, sizes);
  return layer_weight(layer, index, sizes, first_value, layer->kernel_regularizer);
}

Node *layer_bias(const Layer *layer, int index, Integers sizes) {
  return layer_weight(layer, index, sizes, filled_with(0), layer->bias_regularizer);
}

Node *layer_statistic(const Layer *layer, int index, Integers sizes, double first_value) {
  Weight weight = {.type = dense_tensor(F32, sizes), .first_value = filled_with(first_value)};
  return layer_variable(layer, index, weight, false);
}
