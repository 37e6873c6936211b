// Layers whose variables have the names and layouts of PyTorch's modules, so that a Hugging Face folder's
// tensors are the model's own: the layer at "model/encoder/fc1" has "model.encoder.fc1.weight".
#pragma once

#include "models/layers/layers.h"

// The member `index` of the parent's list of layers.
Layer list_member(const Layer *parent, const char *list, int index);

// Any tensor of the layer, such as an embedding's "weight". Layers that share one just ask for it twice.
Node *module_parameter(const Layer *layer, const char *name, Integers sizes, FirstValue first_value);
// How a weight [outputs, inputs, ...] starts in this layer.
FirstValue first_weight(const Layer *layer, Integers sizes);

// [..., inputs] by [outputs, inputs].
Node *project(Builder *builder, Node *input, Node *weight);

// These two take LoRA where the config asks for it.
Node *linear(const Layer *parent, const char *name, Node *input, int64_t units);
Node *unbiased_linear(const Layer *parent, const char *name, Node *input, int64_t units);

// The layer's own "weight" and "bias", along the last axis.
Node *weigh_and_shift(const Layer *layer, Node *normalized);
Node *module_layer_norm(const Layer *parent, const char *name, Node *input, double epsilon);

typedef struct {
  int64_t filters, taps, stride;
  int64_t padding;  // Zeros at each end.
  bool has_bias;
} Conv1d;

// Of [batch, time, channels]. Its weight is [filters, channels, taps].
Node *conv1d(const Layer *parent, const char *name, Node *input, Conv1d shape);

// LayerDrop (Fan et al. 2019): `output`, or at this rate in training the layer's `input`, for the whole
// batch.
Node *drop_layer(const Layer *layer, Node *input, Node *output, double rate);
