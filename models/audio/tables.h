// The constant tables of feature extraction, row-major and in the arena.
#pragma once

#include "frontend/spec.h"

static inline int spectrum_bins(const SpeechSpec *spec) { return spec->nfft / 2 + 1; }

// [length], periodic.
const float *hann_window(Arena *arena, int length);

// All are [spectrum bins, feature bins].
const float *mel_filters(Arena *arena, const SpeechSpec *spec);
const float *slaney_filters(Arena *arena, const SpeechSpec *spec);
const float *gammatone_filters(Arena *arena, const SpeechSpec *spec);

// [size, size]: a DCT-II with the factor sqrt(2 / size) on every coefficient.
const float *cosine_transform(Arena *arena, int size);
