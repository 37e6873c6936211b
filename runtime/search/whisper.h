// Whisper's search of one window: its language, its prompt, its rules, and whether it holds speech at all.
#pragma once

#include "runtime/search/generator.h"
#include "runtime/search/memory.h"
#include "runtime/search/whisper_rules.h"

typedef struct {
  const WhisperSettings *settings;
  const GeneratorSettings *decoder;
  Generator *generator;
  int beam;
  int32_t chosen_language, task;  // Either may be NO_TOKEN.
  bool wants_timestamps;

  // Of the recording in hand.
  int32_t language;
  int32_t *previous;  // The last of its tokens, which a window may read.
  int previous_count;

  // Of the last window.
  WhisperRules rules;
  bool is_silent;
  int32_t *tokens;  // The prompt, with room for all that may follow it.
  int prompt_count;
  float *scores;
} Whisper;

// Takes memory from the blocks, whose caller checks them. The generator stays the caller's.
Whisper open_whisper(const StapesHeader *image, Generator *generator, int beam, Blocks *blocks);

// For the recordings that follow. A failure changes nothing. `whisper` is NULL for any other model, which
// takes no choice.
STAPES_MUST_USE StapesStatus choose_whisper_prompt(Whisper *whisper, WhisperChoices choices,
                                                   StapesError *error);

void start_whisper_recording(Whisper *whisper);

// Unless the window `is_silent`, the generator then holds its hypotheses. A long recording needs timestamps.
STAPES_MUST_USE StapesStatus search_whisper_window(Whisper *whisper, const float *frames, int64_t count,
                                                   bool is_long, StapesError *error);

// Adds tokens to those that the next window reads, if the config has it read any.
void remember_tokens(Whisper *whisper, const int32_t *tokens, int count);

// The code of the recording's language, or "" while that is not known.
const char *whisper_language(const Whisper *whisper);
