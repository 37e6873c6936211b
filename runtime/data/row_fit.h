// Whether a program can take a row of known lengths, and in which bucket.
#pragma once

#include "runtime/data/manifest.h"
#include "runtime/recognizer/settings.h"

typedef struct {
  const ManifestRow *row;
  int64_t sample_count;
  Labels labels;
  bool has_loss;  // Otherwise it is only to be decoded, and has no labels.
} MeasuredRow;

// Returns what is wrong, or else NULL, with the first bucket that holds the row. Any thread may call it.
const char *fit_row(Arena *arena, const ProgramSettings *settings, MeasuredRow measured, int *bucket);
