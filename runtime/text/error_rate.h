// Word and character error rates over a corpus.
#pragma once

#include <stdint.h>

#include "base/arena.h"

typedef struct {
  int64_t errors;  // Substitutions, deletions and insertions.
  int64_t length;  // Of the references.
} ErrorCount;

typedef struct {
  ErrorCount words, characters;  // Spaces count as characters.
} ErrorCounts;

// Adds one utterance. Both texts are normalized.
void count_errors(Arena *arena, const char *reference, const char *hypothesis, ErrorCounts *counts);

// References with nothing in them count as one unit long.
double error_rate(ErrorCount count);
