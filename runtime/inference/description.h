// What a transcriber must know of a model beside its graph. An inference program has it as an attachment.
#pragma once

#include "runtime/core/stapes.h"

#define DESCRIPTION_ATTACHMENT "description"

// Strings follow the struct, and are found by their offsets from its start.
typedef struct {
  int64_t parameters;
  int32_t sample_rate, frame_samples;
  int32_t beam;   // The config's.
  int32_t blank;  // Its id in the vocabulary. It trades places with token 0 to become label 0.
  int32_t model, decoder, tokenizer;  // Strings, as `info` prints them.
  int32_t label_count, longest_spelling;
  int32_t spellings[];  // A string for each label, with a space where it starts or ends a word.
} ModelDescription;

// NULL for a program that trains.
static inline const ModelDescription *find_description(const StapesHeader *image) {
  return (const ModelDescription *)stapes_find_attachment(image, DESCRIPTION_ATTACHMENT, NULL);
}

static inline const char *described_string(const ModelDescription *description, int32_t offset) {
  return (const char *)description + offset;
}
