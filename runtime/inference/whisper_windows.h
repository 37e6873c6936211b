// Whisper's way through a recording of any length, in constant memory: each window starts where the last
// one's timestamps say that its finished speech ends. How the samples are cut into pieces changes no result.
#pragma once

#include "runtime/inference/description.h"
#include "runtime/search/whisper.h"

typedef struct WhisperWindows WhisperWindows;

// The sink gets whole segments. The first token of each `follows_pause`.
STAPES_MUST_USE StapesStatus open_whisper_windows(const StapesHeader *image, StapesProgram *program,
                                                  const ModelDescription *description, SearchOptions options,
                                                  TokenSink sink, WhisperWindows **windows,
                                                  StapesError *error);
void close_whisper_windows(WhisperWindows *self);

Whisper *whisper_of(WhisperWindows *self);

// Readies it for another recording, at any time.
void reset_whisper_windows(WhisperWindows *self);
STAPES_MUST_USE StapesStatus feed_whisper_windows(WhisperWindows *self, const float *samples, int64_t count,
                                                  bool is_last, StapesError *error);

// As a Search's. Once the recording has ended there are several, which differ in its last window.
int whisper_hypothesis_count(const WhisperWindows *self);
SearchHypothesis whisper_hypothesis(WhisperWindows *self, int rank);
