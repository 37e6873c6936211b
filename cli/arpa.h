// Reads an n-gram model in the ARPA format, plain or compressed with gzip.
#pragma once

#include "base/diagnostics.h"
#include "runtime/search/language_table.h"

// As an NgramLevel, with natural logarithms.
typedef struct {
  int32_t count;
  int32_t *words, *first_children;
  float *log_probabilities, *backoffs;
} ArpaLevel;

typedef struct {
  int order;
  ArpaLevel levels[HIGHEST_ORDER];
  const char **words;  // As the file spells them.
  // A file without <unk> gets one, with a probability of 10^-100. The other two may be NO_WORD.
  int32_t unknown, sentence_start, sentence_end;
} ArpaModel;

// Whether the file is one of KenLM's own, or holds one, as a DeepSpeech scorer does.
bool is_kenlm_binary(const char *path);

// NULL after an error, which names the file and line.
ArpaModel *read_arpa(Arena *arena, const char *path, Diagnostics *diagnostics);
