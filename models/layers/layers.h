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

// input + factor * branch.
Node *add_residual(const Layer *parent, const char *name, Node *input, Node *branch, ResidualSpec spec);
