// What the layers above the core know of a program: its `settings` attachment and its buckets.
#pragma once

#include "base/diagnostics.h"
#include "runtime/core/stapes.h"
#include "runtime/text/tokenizer.h"

typedef struct {
  int64_t add, divisor;
} FrameRule;

typedef struct {
  const char *model, *decoder, *tokenizer, *normalization_form;
  const char *fingerprint;  // Of the config values that the state's shapes do not show; may be empty.
  const char *config, *compiler_version;  // For checkpoints, the first as JSON. Either may be NULL.
  int sample_rate, vocabulary_size, accumulation_steps, epochs;
  int beam_width;  // The config's.
  bool shuffle;
  TextRules text_rules;
  LIST(FrameRule) frame_rules;
  int most_samples, most_tokens;  // That the model can take in a row, whatever the buckets. 0 is no limit.
  LIST(double) speeds;            // Of speed perturbation.
  const char *callbacks;          // As JSON, which runtime/callbacks reads.
  bool terminates_on_nan;
  const char *pretrained;        // A path, or NULL...
  bool pretrained_is_converted;  // ...and whether the program's own path, with the suffix below, stands for
                                 // it.
  double padding;                // NaN if the compiler saw no data.
  const StapesBucket *buckets;
  int bucket_count;
} ProgramSettings;

#define CONVERTED_WEIGHTS_SUFFIX ".pretrained.safetensors"

// Checks the image too.
bool read_program_settings(Arena *arena, const StapesHeader *image, ProgramSettings *settings,
                           Diagnostics *diagnostics);

// From that attachment's text, into settings that have their buckets.
bool parse_program_settings(Arena *arena, const char *text, ProgramSettings *settings,
                            Diagnostics *diagnostics);

int64_t encoder_frames_of(const ProgramSettings *settings, int64_t sample_count);
