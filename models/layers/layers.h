// The plain layers. Each works on the last axis, and keeps its variables under `name` in its parent's scope.
#pragma once

#include "models/layers/activations.h"
#include "models/network.h"

Node *dense(const Layer *parent, const char *name, Node *input, int64_t units);
// input . kernel + bias.
Node *affine(Builder *builder, Node *input, Node *kernel, Node *bias);

Node *dropout(const Layer *layer, Node *input, double rate);

// Over the last axis alone.
Node *layer_norm(const Layer *parent, const char *name, Node *input);
// Over the real elements of every other axis. In inference, and when frozen, it uses the moving statistics.
Node *batch_norm(const Layer *parent, const char *name, Node *input);
Node *normalize(const Layer *parent, const char *name, Node *input, NormType norm);

// Convolutions along time, of [batch, frames, channels].

Node *pointwise_convolution(const Layer *parent, const char *name, Node *input, int64_t filters);
// `kernel` is [taps, channels, 1] or [taps, 1, channels]. It adds no bias.
Node *depthwise_convolution(Builder *builder, Node *input, Node *kernel, ConvPadding padding);

// The names of a stage, and of the layers in it.
typedef struct {
  const char *stage, *convolution, *norm;
} StageNames;

// From features [batch, frames, bins] to [batch, fewer frames, width]: convolution, norm and activation for
// each stage, along time or along time and frequency.
Node *convolution_stack(const Layer *parent, Node *features, const ConvStackSpec *spec,
                        StageNames (*names_of)(const ConvStackSpec *spec, const ConvStageSpec *stage));
