// Transcripts to labels and back, by characters or by SentencePiece. Label 0 is the blank.
#pragma once

#include <stdint.h>

#include "base/diagnostics.h"

typedef struct Tokenizer Tokenizer;

typedef struct {
  const char *kind;                // "characters" or "sentencepiece".
  const char *normalization_form;  // "NFC", "NFKC", "NFD" or "NFKD".
  const char *vocabulary;          // The bytes of the vocabulary file or of the SentencePiece model.
  size_t vocabulary_bytes;
  int output_width;  // Every label is below it. 0 is the vocabulary's own size.
} TokenizerSettings;

typedef struct {
  const int32_t *items;
  int count;
} Labels;

// NULL after an error, which is reported at `location`. Destroy the tokenizer before its arena.
Tokenizer *tokenizer_create(Arena *arena, const TokenizerSettings *settings, Location location,
                            Diagnostics *diagnostics);
void tokenizer_destroy(Tokenizer *tokenizer);

// The number of tokens in the vocabulary, the blank included.
int tokenizer_size(const Tokenizer *tokenizer);

// Equal for vocabularies that give each label the same meaning.
uint64_t tokenizer_fingerprint(const Tokenizer *tokenizer);

// The transcript as the model is taught to write it. NULL if it is not UTF-8.
char *tokenizer_normalize(const Tokenizer *tokenizer, Arena *arena, const char *transcript);

// Normalizes and splits. Returns NULL, with every label in [1, output_width), or else what is wrong.
const char *tokenizer_encode(const Tokenizer *tokenizer, Arena *arena, const char *transcript,
                             Labels *labels);

// Normalized text. Blanks and labels that the vocabulary lacks add nothing to it.
char *tokenizer_decode(const Tokenizer *tokenizer, Arena *arena, Labels labels);
