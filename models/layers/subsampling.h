// The convolutions that an encoder starts with: from features [batch, frames, bins] to [batch, fewer frames,
// width].
#pragma once

#include "models/network.h"

// The names of a stage, and of the layers in it.
typedef struct {
  const char *stage, *convolution, *norm;
} StageNames;

// Convolution, norm and activation for each stage, along time or along time and frequency.
Node *convolution_stack(const Layer *parent, Node *features, const ConvStackSpec *spec,
                        StageNames (*names_of)(const ConvStackSpec *spec, const ConvStageSpec *stage));

// A Conformer's or a Transformer's.
Node *subsample(const Layer *parent, const char *name, Node *features, const SubsamplingSpec *spec);
