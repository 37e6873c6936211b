// What a Whisper model's generation_config says, as the attachment of its program.
#pragma once

#include "runtime/core/stapes.h"

#define WHISPER_ATTACHMENT "whisper"

enum { NO_TOKEN = -1, LANGUAGE_NAME_BYTES = 28 };

typedef struct {
  char name[LANGUAGE_NAME_BYTES];  // In lower case.
  int32_t token;
} LanguageName;

// The languages' names follow it, each code ahead of the other names of its language. After them come the
// tokens that are always suppressed, and then those that may not come first.
typedef struct {
  int32_t window_samples, frame_samples;
  // Any of these may be NO_TOKEN. The timestamps follow `no_timestamps`, and <|nospeech|> is just before it.
  int32_t transcribe, translate, previous_text, no_timestamps;
  int32_t language, task;          // The config's. Without a language, one is detected if there are any.
  int32_t most_tokens;             // That a window generates.
  int32_t latest_first_timestamp;  // In frames.
  float no_speech_threshold, log_probability_threshold;  // NaN, if no window is to be taken for silence.
  int32_t has_timestamps, reads_previous_text;
  int32_t name_count, suppressed_count, first_suppressed_count;
  LanguageName names[];
} WhisperSettings;

// NULL for any other model.
static inline const WhisperSettings *find_whisper_settings(const StapesHeader *image) {
  return (const WhisperSettings *)stapes_find_attachment(image, WHISPER_ATTACHMENT, NULL);
}

static inline const int32_t *suppressed_tokens(const WhisperSettings *settings) {
  return (const int32_t *)(settings->names + settings->name_count);
}

// What a run asks for in place of the config's. Zeros keep those.
typedef struct {
  const char *language;  // A code, a name, or "auto".
  const char *task;      // "transcribe" or "translate".
  bool timestamps;
} WhisperChoices;
