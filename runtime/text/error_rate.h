// Error rates over a corpus, as jiwer computes them.
#pragma once

#include <stdint.h>

#include "base/arena.h"

typedef struct {
  int64_t errors;       // Substitutions, deletions and insertions.
  int64_t length;       // Of the references.
  int64_t hits, heard;  // Units that match, and those of the hypotheses.
} ErrorCount;

typedef struct {
  ErrorCount words, characters;  // Spaces count as characters.
} ErrorCounts;

// Adds one utterance. Both texts are normalized.
void count_errors(Arena *arena, const char *reference, const char *hypothesis, ErrorCounts *counts);

// References with nothing in them count as one unit long.
double error_rate(ErrorCount count);

// MER and WIP (Morris, Maier and Green 2004). WIL is 1 - WIP.
double match_error_rate(ErrorCount count);
double information_preserved(ErrorCount count);
