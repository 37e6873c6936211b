// SpecAugment (Park et al. 2019) and additive noise, drawn anew for each utterance.
#pragma once

#include "frontend/spec.h"
#include "ir/ops.h"

// `input` is audio [batch, samples] or features [batch, frames, bins].
Node *augment(Builder *builder, Node *key, Node *input, AugmentationList augmentations);

// Whether each index of [batch, size] lies in one of its row's spans, which are [batch, masks].
Node *covered_by_spans(Builder *builder, Size size, Node *starts, Node *widths);
