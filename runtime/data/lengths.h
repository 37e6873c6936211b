// The lengths of a manifest's rows, for planning buckets without decoding any audio.
#pragma once

#include "runtime/data/manifest.h"
#include "runtime/text/tokenizer.h"

typedef struct {
  int64_t samples, tokens;
} RowLength;

typedef LIST(RowLength) RowLengths;

// Appends a length for each row of the manifest at `path`. Samples, at `sample_rate`, come from the audio
// file's header, or from DURATION where the file cannot be read. Rows that still have no length, or whose
// transcripts cannot be encoded, are left out with a warning. Fails if none is left.
bool read_row_lengths(Arena *arena, const char *path, const Tokenizer *tokenizer, int sample_rate,
                      RowLengths *lengths, Diagnostics *diagnostics);
