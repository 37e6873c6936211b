// How a Whisper model generates. A token that the model lacks is -1.
#pragma once

#include <stdbool.h>

#include "base/arena.h"

enum { LONGEST_LANGUAGE_NAME = 27 };

typedef LIST(int) TokenList;

typedef struct {
  const char *name;  // A code or a name, in lower case.
  int token;
} LanguageSpec;

typedef struct {
  LIST(LanguageSpec)
  languages;  // Each code comes before its language's names. None if it knows English alone.
  int transcribe, translate, previous_text, no_timestamps;
  int language, task;  // Those that prompt it. Without a language, one is detected.
  TokenList suppressed, first_suppressed;
  int most_tokens, latest_first_timestamp;
  double no_speech_threshold, log_probability_threshold;  // NaN if no window is taken for silence.
  bool has_timestamps, reads_previous_text;
} WhisperGenerationSpec;
