// Turns a model's training step into one that updates nothing, and shows what each layer computes.
#pragma once

#include "ir/graph.h"

// An output of the entry point `train`.
typedef struct {
  const char *name, *layer;
} Probe;

typedef LIST(Probe) ProbeList;

#define LOSS_PROBE "loss"  // With the regularizers.

typedef struct {
  ProbeList outputs;    // In the order in which they are computed. Padding holds zeros.
  ProbeList gradients;  // One for each trainable weight.
} Probes;

// Expects a module as build_model leaves it, and keeps only `train`.
Probes insert_probes(Module *module);
