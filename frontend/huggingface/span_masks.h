// The keys of SpecAugment, which Whisper's and wav2vec2's config.json share.
#pragma once

#include "frontend/huggingface/folder.h"

// `width` is the number of features that may be masked.
void read_span_masks(Section *config, bool applies_by_default, int width, SpanMasksSpec *masks);
