// SpecAugment as transformers does it for Whisper and wav2vec2: spans of one length, which may overlap.
#pragma once

#include "models/network.h"

// Of [batch, frames, width], in training. Masked frames become `time_fill`, [width], or 0 if that is NULL.
// Masked features become 0.
Node *mask_time_and_features(const Layer *layer, Node *input, Node *time_fill, const SpanMasksSpec *spec);
