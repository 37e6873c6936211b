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

enum { TEXT, TOKENS, WORDS, WORD_TEXTS, SEGMENTS, SEGMENT_TEXTS, SHELF_COUNT };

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
                               [WORD_TEXTS] = text_bytes,
                               [SEGMENTS] = count * sizeof(StapesSegment),
                               [SEGMENT_TEXTS] = text_bytes};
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

static double seconds_at(const Speller *speller, int64_t frame) {
  return (double)frame * speller->description->frame_samples / speller->description->sample_rate;
}

static void add_token(Speller *speller, const SearchToken *found, int32_t frames) {
  const ModelDescription *description = speller->description;
  StapesToken token = {.text = described_string(description, description->spellings[found->label]),
                       .start = seconds_at(speller, found->frame),
                       .id = found->label == description->blank ? 0 : found->label,
                       .confidence = fminf(1, expf(found->log_probability))};
  shelve(speller, TOKENS, &token, sizeof token);
  if (found->follows_pause) speller_end_word(speller);
  speller->token =
      (StapesWord){NULL, token.start, seconds_at(speller, found->frame + frames), token.confidence};
  for (const char *byte = token.text; *byte != '\0'; byte++) add_byte(speller, *byte);
}

void speller_add(Speller *speller, const SearchToken *tokens, int64_t count) {
  for (int64_t index = 0; index < count; index++) add_token(speller, &tokens[index], 1);
}

static int32_t count_of(const Speller *speller, int index, size_t item_bytes) {
  return (int32_t)(speller->shelves[index].length / item_bytes);
}

static void add_segment(Speller *speller, const SearchToken *first, const SearchToken *end) {
  const Shelf *text = &speller->shelves[TEXT];
  size_t offset = text->length + speller->state.has_text;  // Past the space that it will start with.
  StapesSegment segment = {.start = seconds_at(speller, first->frame),
                           .first_word = count_of(speller, WORDS, sizeof(StapesWord))};
  for (const SearchToken *token = first; token < end; token++) add_token(speller, token, token->frame_count);
  speller_end_word(speller);
  if (text->length <= offset) return;
  segment.text = shelve(speller, SEGMENT_TEXTS, text->bytes + offset, text->length - offset);
  segment.end = fmax(segment.start, fmin(speller->token.end, speller->seconds));
  segment.word_count = count_of(speller, WORDS, sizeof(StapesWord)) - segment.first_word;
  shelve(speller, SEGMENT_TEXTS, "", 1);
  shelve(speller, SEGMENTS, &segment, sizeof segment);
}

void speller_add_segments(Speller *speller, const SearchToken *tokens, int64_t count) {
  for (int64_t first = 0, end = 1; end <= count; end++) {
    if (end < count && !tokens[end].follows_pause) continue;
    add_segment(speller, tokens + first, tokens + end);
    first = end;
  }
}

Segments speller_segments(const Speller *speller) {
  return (Segments){(const StapesSegment *)speller->shelves[SEGMENTS].bytes,
                    speller->is_full ? 0 : count_of(speller, SEGMENTS, sizeof(StapesSegment))};
}

bool speller_end(Speller *speller, StapesTranscript *transcript, SpellingState *state) {
  shelve(speller, TEXT, "", 1);
  if (speller->is_full) return false;
  const Shelf *shelves = speller->shelves;
  *transcript = (StapesTranscript){.text = shelves[TEXT].bytes,
                                   .tokens = (const StapesToken *)shelves[TOKENS].bytes,
                                   .words = (const StapesWord *)shelves[WORDS].bytes,
                                   .token_count = count_of(speller, TOKENS, sizeof(StapesToken)),
                                   .word_count = count_of(speller, WORDS, sizeof(StapesWord))};
  if (state != NULL) *state = speller->state;
  return true;
}
