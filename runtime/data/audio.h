// Audio files as mono samples at the model's rate. Any thread may call these.
// Plain WAV at that rate needs no library. Other formats need libsndfile, and other rates libsoxr.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  char cause[400];
  bool lacks_library;  // The fault is then the machine's and not the file's.
} AudioError;

// The length that the header declares.
bool audio_length(const char *path, int sample_rate, int64_t *sample_count, AudioError *error);

// The true length. Decodes whatever could turn out damaged or non-finite, so that read_audio will succeed.
bool check_audio(const char *path, int sample_rate, int64_t *sample_count, AudioError *error);

// `sample_count` is what check_audio gave. Integer samples are scaled to [-1, 1), and channels averaged.
bool read_audio(const char *path, int sample_rate, float *samples, int64_t sample_count, AudioError *error);
