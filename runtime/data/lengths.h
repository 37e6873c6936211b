// The lengths of a data set's rows, for planning buckets without decoding any audio.
#pragma once

#include "runtime/data/rows.h"
#include "runtime/text/tokenizer.h"

typedef struct {
  int64_t samples, tokens;
} RowLength;

typedef LIST(RowLength) RowLengths;

// Appends a length for each row of the manifests or shards, and counts all their rows. Samples, at
// `sample_rate`, come from the audio's header, or from DURATION where a file cannot be read. Rows that still
// have no length, or whose transcripts cannot be encoded, are left out with a warning. Fails if none is left.
// Without a tokenizer, no row has tokens.
bool read_row_lengths(Arena *arena, PathList paths, const Tokenizer *tokenizer, int sample_rate,
                      RowLengths *lengths, int *row_count, Diagnostics *diagnostics);
