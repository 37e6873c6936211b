// Transcripts to labels and back. Label 0 is the blank. A label is otherwise a token's id in its vocabulary:
// if the blank's id is not 0, it and token 0 trade places. The vocabularies of attention decoders have no
// blank, and their labels are their ids.
#pragma once

#include <stdint.h>

#include "base/diagnostics.h"

typedef struct Tokenizer Tokenizer;

enum { BLANK_LAST = -1 };

typedef struct {
  int blank;       // Its id, or BLANK_LAST.
  bool add_blank;  // Characters: the file has no line for the blank, and a line's first character counts.
  bool keep_whitespace;         // WordPiece: a space is a token.
  bool keep_format_characters;  // Such as the zero-width non-joiner, which otherwise become spaces.
} TextRules;

typedef struct {
  const char *kind;                // "characters", "sentencepiece", "wordpiece", "byte_pairs"...
  const char *normalization_form;  // "NFC", "NFKC", "NFD" or "NFKD".
  const char *vocabulary;          // The bytes of the vocabulary file or of the SentencePiece model.
  size_t vocabulary_bytes;
  int output_width;  // Every label is below it. 0 is the vocabulary's own size.
  TextRules rules;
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

bool tokenizer_has_blank(const Tokenizer *tokenizer);

// Equal for vocabularies that give each label the same meaning.
uint64_t tokenizer_fingerprint(const Tokenizer *tokenizer);

int32_t tokenizer_id_of(const Tokenizer *tokenizer, int32_t label);
Labels tokenizer_ids(const Tokenizer *tokenizer, Arena *arena, Labels labels);

// The transcript as the model is taught to write it. NULL if it is not UTF-8.
char *tokenizer_normalize(const Tokenizer *tokenizer, Arena *arena, const char *transcript);

// Normalized text as error rates see it: without the case and punctuation that a verbatim vocabulary keeps.
const char *tokenizer_comparable(const Tokenizer *tokenizer, Arena *arena, const char *text);

// Normalizes and splits. Returns NULL, with no blank and every label below output_width, or else what is
// wrong.
const char *tokenizer_encode(const Tokenizer *tokenizer, Arena *arena, const char *transcript,
                             Labels *labels);

// Normalized text. Blanks and labels that the vocabulary lacks add nothing to it.
char *tokenizer_decode(const Tokenizer *tokenizer, Arena *arena, Labels labels);

// What the label adds to a text, normalized, with a space where it starts or ends a word. A token that stands
// for one byte gives that byte, and the blank nothing.
const char *tokenizer_spelling(const Tokenizer *tokenizer, Arena *arena, int32_t label);
