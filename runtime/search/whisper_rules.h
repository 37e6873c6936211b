// Which tokens Whisper may write next, and how its timestamps cut them into segments (Radford et al. 2022).
#pragma once

#include "runtime/search/whisper_settings.h"

typedef struct {
  const WhisperSettings *settings;
  int32_t vocabulary_size, end_token;
  bool has_timestamps;
} WhisperRules;

// TokenRules, whose context is a WhisperRules.
void apply_whisper_rules(void *context, const int32_t *tokens, int count, float *log_probabilities);

// Of no scores, or none above it, -INFINITY.
double log_sum_exp(const float *scores, int count);

// Its times are in frames from the window's start.
typedef struct {
  int first, count;  // Its tokens, with its timestamps.
  int32_t start, end;
} TokenSegment;

typedef struct {
  int count;
  int32_t next_window;  // Where it starts: at the speech that this one leaves unfinished, or else at its end.
} WindowCut;

// Cuts what a window of `frames` real frames gave. `segments` has room for one more than the tokens.
WindowCut cut_segments(const WhisperRules *rules, const int32_t *tokens, int count, int32_t frames,
                       TokenSegment *segments);
