// The plain layers. Each works on the last axis, and keeps its variables under `name` in its parent's scope.
#pragma once

#include "models/layers/activations.h"
#include "models/network.h"

Node *dense(const Layer *parent, const char *name, Node *input, int64_t units);
// input . kernel + bias.
Node *affine(Builder *builder, Node *input, Node *kernel, Node *bias);

// To a mean of 0 and a variance of 1 along `axes`.
Node *standardize(Builder *builder, Node *input, Integers axes, double epsilon);

Node *dropout(const Layer *layer, Node *input, double rate);

// Over the last axis alone.
Node *layer_norm(const Layer *parent, const char *name, Node *input);
// Over the real elements of every other axis. In inference, and when frozen, it uses the moving statistics.
Node *batch_norm(const Layer *parent, const char *name, Node *input);
// Of [batch, frames, channels]: over the batch's frames in training, and each utterance's own in inference.
Node *sequence_norm(const Layer *parent, const char *name, Node *input);
Node *normalize(const Layer *parent, const char *name, Node *input, NormType norm);

// input + factor * branch.
Node *add_residual(const Layer *parent, const char *name, Node *input, Node *branch, ResidualSpec spec);
