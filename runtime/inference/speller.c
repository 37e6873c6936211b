#include "runtime/inference/speller.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/inference/utf8.h"

static const char REPLACEMENT_CHARACTER[] = "\xef\xbf\xbd";

// A buffer that takes nothing once it is full.
typedef struct {
  char *bytes;
  size_t length, capacity;
} Shelf;

enum { TEXT, TOKENS, WORDS, WORD_TEXTS, SHELF_COUNT };

struct Speller {
  const ModelDescription *description;
  Shelf shelves[SHELF_COUNT];
  bool is_full;
  double seconds;
  SpellingState state;
  StapesWord token;  // The times and confidence of the one being spelled.
};

Speller *speller_create(const ModelDescription *description, int32_t most_tokens) {
  Speller *speller = calloc(1, sizeof *speller);
  if (speller == NULL) return NULL;
  speller->description = description;
  size_t count = (size_t)most_tokens + 1, token_bytes = (size_t)description->longest_spelling;
  size_t text_bytes = count * (token_bytes + sizeof REPLACEMENT_CHARACTER) + sizeof(SpellingState);
  const size_t capacities[] = {[TEXT] = text_bytes,
                               [TOKENS] = (size_t)most_tokens * sizeof(StapesToken),
                               [WORDS] = count * (1 + token_bytes / 2) * sizeof(StapesWord),
                               [WORD_TEXTS] = text_bytes};
  for (int index = 0; index < SHELF_COUNT; index++) {
    speller->shelves[index] = (Shelf){malloc(capacities[index]), 0, capacities[index]};
    if (speller->shelves[index].bytes != NULL) continue;
    speller_destroy(speller);
    return NULL;
  }
  return speller;
}

void speller_destroy(Speller *speller) {
  for (int index = 0; speller != NULL && index < SHELF_COUNT; index++) free(speller->shelves[index].bytes);
  free(speller);
}

static const char *shelve(Speller *speller, int index, const void *bytes, size_t length) {
  Shelf *shelf = &speller->shelves[index];
  speller->is_full |= length > shelf->capacity - shelf->length;
  if (speller->is_full) return NULL;
  shelf->length += length;
  return memcpy(shelf->bytes + shelf->length - length, bytes, length);
}

void speller_begin(Speller *speller, const SpellingState *state, double seconds) {
  for (int index = 0; index < SHELF_COUNT; index++) speller->shelves[index].length = 0;
  speller->is_full = false;
  speller->state = *state;
  speller->seconds = seconds;
}

static void shelve_word(Speller *speller) {
  SpellingState *state = &speller->state;
  if (state->word_length == 0) return;
  StapesWord word = state->word;
  word.text = shelve(speller, WORD_TEXTS, state->word_bytes, (size_t)state->word_length);
  word.end = fmax(word.start, fmin(word.end, speller->seconds));
  shelve(speller, WORD_TEXTS, "", 1);
  shelve(speller, WORDS, &word, sizeof word);
  state->word_length = 0;
}

static void note_token(Speller *speller) {
  SpellingState *state = &speller->state;
  if (state->word_length >= LONGEST_WORD_BYTES) shelve_word(speller);
  if (state->word_length == 0 && state->character_length == 0) state->word = speller->token;
  state->word.end = speller->token.end;
  state->word.confidence = fminf(state->word.confidence, speller->token.confidence);
}

static void add_character(Speller *speller, const char *bytes, int length) {
  SpellingState *state = &speller->state;
  if (state->owes_space && state->has_text) shelve(speller, TEXT, " ", 1);
  shelve(speller, TEXT, bytes, (size_t)length);
  memcpy(state->word_bytes + state->word_length, bytes, (size_t)length);
  state->word_length += length;
  state->character_length = 0;
  state->has_text = true;
  state->owes_space = false;
  state->follows_fault = bytes == REPLACEMENT_CHARACTER;
}

// A run of bytes that are not UTF-8 becomes one character.
static void add_fault(Speller *speller) {
  if (!speller->state.follows_fault) add_character(speller, REPLACEMENT_CHARACTER, 3);
  speller->state.character_length = 0;
}

void speller_end_word(Speller *speller) {
  if (speller->state.character_length > 0) add_fault(speller);
  shelve_word(speller);
  speller->state.owes_space = true;
  speller->state.follows_fault = false;
}

static void add_byte(Speller *speller, char byte) {
  SpellingState *state = &speller->state;
  if ((uint8_t)byte <= ' ' || byte == '\x7f') {
    speller_end_word(speller);
    return;
  }
  if (state->character_length > 0 && !continues_character(state->character, state->character_length, byte))
    add_fault(speller);
  note_token(speller);
  state->character[state->character_length++] = byte;
  int length = length_of_character(state->character[0]);
  if (length == 0)
    add_fault(speller);
  else if (length == state->character_length)
    add_character(speller, state->character, length);
}

void speller_add(Speller *speller, const SearchToken *tokens, int64_t count) {
  const ModelDescription *description = speller->description;
  for (const SearchToken *found = tokens; found < tokens + count; found++) {
    double first_sample = (double)found->frame * description->frame_samples;
    StapesToken token = {.text = described_string(description, description->spellings[found->label]),
                         .start = first_sample / description->sample_rate,
                         .id = found->label == description->blank ? 0 : found->label,
                         .confidence = fminf(1, expf(found->log_probability))};
    shelve(speller, TOKENS, &token, sizeof token);
    if (found->follows_pause) speller_end_word(speller);
    double end = (first_sample + description->frame_samples) / description->sample_rate;
    speller->token = (StapesWord){NULL, token.start, end, token.confidence};
    for (const char *byte = token.text; *byte != '\0'; byte++) add_byte(speller, *byte);
  }
}

bool speller_end(Speller *speller, StapesTranscript *transcript, SpellingState *state) {
  shelve(speller, TEXT, "", 1);
  if (speller->is_full) return false;
  const Shelf *shelves = speller->shelves;
  *transcript = (StapesTranscript){.text = shelves[TEXT].bytes,
                                   .tokens = (const StapesToken *)shelves[TOKENS].bytes,
                                   .words = (const StapesWord *)shelves[WORDS].bytes,
                                   .token_count = (int32_t)(shelves[TOKENS].length / sizeof(StapesToken)),
                                   .word_count = (int32_t)(shelves[WORDS].length / sizeof(StapesWord))};
  if (state != NULL) *state = speller->state;
  return true;
}
