// From tokens to text and timed words, a few tokens at a time.
#pragma once

#include "runtime/inference/description.h"
#include "runtime/inference/library.h"
#include "runtime/search/search.h"

// A longer run without a space, as in a script that has none, counts as several words.
enum { LONGEST_WORD_BYTES = 120, LONGEST_CHARACTER_BYTES = 4 };

// What one piece of a transcript leaves for the next. Zeros start a recording.
typedef struct {
  StapesWord word;  // The one in hand, which has begun if it has any bytes.
  char word_bytes[LONGEST_WORD_BYTES + LONGEST_CHARACTER_BYTES];
  char character[LONGEST_CHARACTER_BYTES];  // Tokens may spell a character byte by byte.
  int word_length, character_length;
  bool has_text, owes_space, follows_fault;
} SpellingState;

typedef struct {
  const StapesSegment *items;
  int32_t count;
} Segments;

typedef struct Speller Speller;

// Has room for pieces of `most_tokens`. NULL if there is no memory.
Speller *speller_create(const ModelDescription *description, int32_t most_tokens);
void speller_destroy(Speller *speller);

// Starts a piece, in the memory of the one before. No word ends later than `seconds`.
void speller_begin(Speller *speller, const SpellingState *state, double seconds);
void speller_add(Speller *speller, const SearchToken *tokens, int64_t count);
// The same for whole segments, each of which starts at a token that follows a pause.
void speller_add_segments(Speller *speller, const SearchToken *tokens, int64_t count);
// Ends the word in hand, as the end of a recording does.
void speller_end_word(Speller *speller);
// False if the piece did not fit. `state` may be NULL.
bool speller_end(Speller *speller, StapesTranscript *transcript, SpellingState *state);
// Those of the piece that have any text.
Segments speller_segments(const Speller *speller);
