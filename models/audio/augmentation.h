// SpecAugment (Park et al. 2019) and additive noise, drawn anew for each utterance.
#pragma once

#include "frontend/spec.h"
#include "ir/ops.h"

// `input` is audio [batch, samples] or features [batch, frames, bins].
Node *augment(Builder *builder, Node *key, Node *input, AugmentationList augmentations);
