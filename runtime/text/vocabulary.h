// The kinds of vocabulary, each of which turns normalized text into its file's ids and back.
#pragma once

#include "base/map.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/tokenizer.h"

typedef LIST(int32_t) Ids;
typedef struct BytePairs BytePairs;

typedef struct {
  Arena *arena;
  const char *form;
  TextRules rules;
  int size;
  uint64_t fingerprint;
  SentencePiece *pieces;      // A SentencePiece model, which needs none of what follows.
  LIST(const char *) tokens;  // By id.
  Map ids;                    // From a token to its id, as an int32_t.
  size_t longest;             // The most bytes in a token.
  int32_t ascii_ids[128];     // Of characters: those ids, or -1, without a search.
  Map unsplit;                // Of subwords: those that mix word characters with others.
  BytePairs *pairs;           // Of byte-level BPE.
} Vocabulary;

// `read` and `split` return what is wrong, or NULL. `join` gets ids that the vocabulary has.
typedef struct {
  const char *name;
  const char *(*read)(Vocabulary *vocabulary, const char *bytes, size_t length);
  const char *(*split)(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids);
  void (*join)(const Vocabulary *vocabulary, Ids ids, Text *text);
  // Transcripts reach `split` as they were written, and error rates overlook case and punctuation.
  bool is_verbatim;
  bool has_no_blank;  // Labels are ids, and 0 is a token like any other.
} VocabularyKind;

extern const VocabularyKind characters_kind, sentencepiece_kind, wordpiece_kind, subwords_kind,
    byte_pairs_kind, bytes_kind, ctc_tokens_kind;

// A vocabulary file as one string, for `next_line`. NULL if it is not UTF-8 text.
char *vocabulary_text(const Vocabulary *vocabulary, const char *bytes, size_t length);

// Gives the token the next id. Of equal tokens, the last is the one that text turns into.
void vocabulary_add(Vocabulary *vocabulary, const char *token);

// The id of the longest token in `tokens` that the first `*length` bytes of `text` start with, or -1.
// `*length` becomes its length.
int32_t find_longest(const Vocabulary *vocabulary, const Map *tokens, const char *text, size_t *length);

// A `join` for tokens that are spelled as they stand.
void join_tokens(const Vocabulary *vocabulary, Ids ids, Text *text);

// A line of nothing but spaces is the space's token once, and after that a stray empty line.
bool is_empty_line(const Vocabulary *vocabulary, const char *line);

// Of a line, unless it is nothing but a space.
void trim_line_end(char *line);

const char *lacks_character(Arena *arena, const char *text);
