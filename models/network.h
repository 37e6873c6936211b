// The model as one entry point sees it: its weights, and the layers that ask for them.
#pragma once

#include "base/map.h"
#include "frontend/spec.h"
#include "ir/ops.h"
#include "models/initializers.h"

typedef struct {
  const char *name;
  Type type;
  FirstValue first_value;
  RegularizerSpec regularizer;
  Node *variable;
} Weight;

// A moving statistic, and what a step with a finite gradient makes of it.
typedef struct {
  Node *variable, *next;
} MovingStatistic;

typedef LIST(const char *) NameList;

typedef struct {
  Builder builder;  // At the end of the entry point.
  const ModelSpec *spec;
  Node *key, *step;  // Both are NULL unless the network is training.
  Node *row_key;     // For random values whose axis 0 is the batch, which differ between replicas.
  ReplicationSpec replication;
  WeightNoiseSpec weight_noise;
  LIST(Weight) weights;  // The trainable ones.
  LIST(MovingStatistic) statistics;
  NameList variable_names, linear_names;  // What a config's patterns choose from.
  Map values;                             // What the layers see of each variable, by name.
  double element_count;                   // Of all variables.
} Network;

// A place in the network. Its scope is its path in a Keras weights file, and sublayers inherit the rest.
typedef struct {
  Builder builder;
  Network *network;
  const char *path;  // As a PyTorch module's, with dots.
  bool trainable;
  NoiseSpec weight_noise;
  InitializerType kernel_initializer;
  double weight_deviation;  // If not 0, it takes the initializer's place in models/layers/modules.h.
  RegularizerSpec kernel_regularizer, bias_regularizer;
  bool gamma_is_bias;  // For the regularizers.
} Layer;

// Adds an entry point, in which the network runs as it does for inference.
Network *begin_network(Module *module, const char *entry_name, const ModelSpec *spec);
static inline bool is_training(const Layer *layer) { return layer->network->key != NULL; }

Layer top_layer(Network *network, const char *name, bool trainable, NoiseSpec weight_noise);
Layer sublayer(const Layer *parent, const char *name);
// How Keras names the members of a list: "name", "name_1", "name_2"...
const char *numbered(const Layer *layer, const char *name, int index);

// A variable is read once, outside all loops, so all uses share its noise. The config may freeze it.
Node *named_variable(const Layer *layer, Weight weight, bool trainable);
// The layer's variable `vars/<index>`.
Node *layer_weight(const Layer *layer, int index, Integers sizes, FirstValue first_value,
                   RegularizerSpec regularizer);
Node *layer_kernel(const Layer *layer, int index, Integers sizes);
Node *layer_bias(const Layer *layer, int index, Integers sizes);
bool is_layer_frozen(const Layer *layer);
Node *layer_statistic(const Layer *layer, int index, Integers sizes, double first_value);

Node *read_variable(Builder *builder, const char *name, Type type, Role role, FirstValue first_value);
// `value` plus Gaussian noise, once `step` has reached the noise's own.
Node *add_noise(Builder *builder, Node *value, NoiseSpec noise, Node *key, Node *step);

// After an error any value may be a scalar, so these two accept one.
static inline int last_axis(const Node *value) { return value->type.rank > 0 ? value->type.rank - 1 : 0; }
static inline int64_t width_of(const Node *value) { return larger(1, size_of(value, last_axis(value))); }
