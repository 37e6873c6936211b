// Byte-level BPE (Radford et al. 2019), as Whisper uses it. The compiler packs a folder's tokenizer as lines:
//
//   50259 50359 50363     the ids that go before a transcript's
//   50257                 and those that follow it
//   space                 or `plain`: whether a transcript gains a space in front
//   !                     each token, by id, in the alphabet that spells a byte as a printable character
//   added [laughs]        one that is matched before the text is split
//   control <|en|>        one that stands for no text
//                         an empty line
//   t h                   each merge, the earliest first
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>
#include <xxhash.h>

#include "runtime/text/unicode.h"
#include "runtime/text/vocabulary.h"

enum { BYTE_COUNT = 256, STAND_IN_COUNT = 68 };

typedef struct {
  int32_t rank, id;
} Merge;

struct BytePairs {
  Ids before, after;
  bool adds_space;
  int32_t byte_ids[BYTE_COUNT];  // -1 for a byte without a token.
  Map merges;                    // From two ids to their Merge.
  Map added, controls;           // From a token's bytes to its id.
};

// ---- Reading

static bool stands_for_itself(int byte) {
  return byte > ' ' && (byte < 0x7f || (byte > 0xa0 && byte != 0xad));
}

// The other bytes are spelled, in order, by the characters from U+0100 on. -1 if it is neither.
static int byte_of(int32_t character) {
  if (character < BYTE_COUNT) return stands_for_itself(character) ? character : -1;
  int place = character - BYTE_COUNT;
  if (place >= STAND_IN_COUNT) return -1;
  return place <= ' ' ? place : place == STAND_IN_COUNT - 1 ? 0xad : place - (' ' + 1) + 0x7f;
}

// A NUL becomes a space, as it would in a transcript.
static const char *bytes_of(Arena *arena, const char *spelled) {
  char *bytes = arena_allocate(arena, strlen(spelled) + 1), *end = bytes;
  while (*spelled != '\0') {
    int byte = byte_of(take_character(&spelled));
    if (byte < 0) return NULL;
    *end++ = (char)(byte == 0 ? ' ' : byte);
  }
  return bytes;
}

static Ids read_ids(Arena *arena, const char *line) {
  Ids ids = {0};
  for (char *end = NULL; line != NULL; line = end) {
    long id = strtol(line, &end, 10);
    if (end == line) break;
    APPEND(arena, ids, (int32_t)id);
  }
  return ids;
}

static bool read_token(Vocabulary *vocabulary, const char *line) {
  BytePairs *pairs = vocabulary->pairs;
  Arena *arena = vocabulary->arena;
  const char *space = strchr(line, ' '), *spelled = space != NULL ? space + 1 : line;
  bool is_control = starts_with(line, "control ");
  const char *bytes = space != NULL ? spelled : bytes_of(arena, spelled);
  if (bytes == NULL) return false;
  int32_t id = vocabulary->size++;
  size_t length = strlen(spelled);
  Map *names = space == NULL ? &vocabulary->ids : is_control ? &pairs->controls : &pairs->added;
  *map_slot(names, spelled, length) = arena_copy(arena, &id, sizeof id);
  APPEND(arena, vocabulary->tokens, is_control ? "" : bytes);
  if (space != NULL && length > vocabulary->longest) vocabulary->longest = length;
  if (space == NULL && strlen(bytes) == 1) pairs->byte_ids[byte_of(take_character(&spelled))] = id;
  return true;
}

static bool read_merge(Vocabulary *vocabulary, char *line, int32_t rank) {
  size_t left_length = strcspn(line, " "), length = strlen(line);
  if (left_length == length) return false;
  const int32_t *left = map_find(&vocabulary->ids, line, left_length);
  const int32_t *right = map_find(&vocabulary->ids, line + left_length + 1, length - left_length - 1);
  memmove(line + left_length, line + left_length + 1, length - left_length);
  const int32_t *both = map_find(&vocabulary->ids, line, length - 1);
  if (left == NULL || right == NULL || both == NULL) return false;
  const int32_t pair[] = {*left, *right};
  *map_slot(&vocabulary->pairs->merges, pair, sizeof pair) =
      arena_copy(vocabulary->arena, &(Merge){rank, *both}, sizeof(Merge));
  return true;
}

static const char *read_byte_pairs(Vocabulary *vocabulary, const char *bytes, size_t length) {
  Arena *arena = vocabulary->arena;
  char *rest = vocabulary_text(vocabulary, bytes, length);
  if (rest == NULL) return "the vocabulary is not UTF-8 text";
  BytePairs *pairs = vocabulary->pairs = NEW(arena, BytePairs);
  pairs->merges = pairs->added = pairs->controls = (Map){.arena = arena};
  memset(pairs->byte_ids, -1, sizeof pairs->byte_ids);
  pairs->before = read_ids(arena, next_line(&rest));
  pairs->after = read_ids(arena, next_line(&rest));
  char *line = next_line(&rest);
  pairs->adds_space = line != NULL && same_string(line, "space");
  for (line = next_line(&rest); line != NULL && *line != '\0'; line = next_line(&rest)) {
    if (!read_token(vocabulary, line))
      return format_string(arena, "the token '%s' is not spelled as byte-level BPE spells bytes", line);
    // Folders list more or fewer of the timestamps, which is no other vocabulary.
    if (!starts_with(line, "control "))
      vocabulary->fingerprint = XXH3_64bits_withSeed(line, strlen(line), vocabulary->fingerprint);
  }
  for (int32_t rank = 0; (line = next_line(&rest)) != NULL; rank++)
    if (!read_merge(vocabulary, line, rank))
      return format_string(arena, "merge %d joins or makes a token that the vocabulary lacks", rank + 1);
  return vocabulary->size > 0 ? NULL : "the vocabulary has no tokens";
}

// ---- Splitting

typedef enum { END_OF_TEXT, LETTER, NUMBER, SPACE, OTHER } CharacterClass;

static CharacterClass class_at(const char *text, const char *end) {
  if (text >= end) return END_OF_TEXT;
  int32_t character = take_character(&text);
  if (is_white_space(character)) return SPACE;
  char category = utf8proc_category_string(character)[0];
  return category == 'L' ? LETTER : category == 'N' ? NUMBER : OTHER;
}

// No merge crosses the end of a word, which is an English ending, or a run of one class with at most one
// space in front. A run of spaces leaves its last to the word that follows.
static const char *end_of_word(const char *text, const char *end) {
  static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
  for (int index = 0; index < COUNT_OF(endings); index++)
    if (starts_with(text, endings[index]) && text + strlen(endings[index]) <= end)
      return text + strlen(endings[index]);
  CharacterClass second = *text == ' ' ? class_at(text + 1, end) : END_OF_TEXT;
  const char *first = second == END_OF_TEXT || second == SPACE ? text : text + 1, *last = first,
             *next = first;
  CharacterClass class = class_at(first, end);
  for (; class_at(next, end) == class; next += character_length(next)) last = next;
  return class == SPACE && next < end && last > first ? last : next;
}

static const Merge *merge_at(const BytePairs *pairs, const int32_t *ids) {
  return map_find(&pairs->merges, ids, 2 * sizeof *ids);
}

// Makes the earliest merge that the word allows, wherever it can, until there is none. Returns the new count.
static int merge_word(const BytePairs *pairs, int32_t *ids, int count) {
  for (;;) {
    const Merge *earliest = NULL;
    for (int index = 0; index + 1 < count; index++) {
      const Merge *merge = merge_at(pairs, ids + index);
      if (merge != NULL && (earliest == NULL || merge->rank < earliest->rank)) earliest = merge;
    }
    if (earliest == NULL) return count;
    int kept = 0;
    for (int index = 0; index < count; index++) {
      bool joins = index + 1 < count && merge_at(pairs, ids + index) == earliest;
      ids[kept++] = joins ? earliest->id : ids[index];
      index += joins;
    }
    count = kept;
  }
}

static const char *split_words(const BytePairs *pairs, Arena *arena, const char *text, const char *end,
                               Ids *ids) {
  if (pairs->adds_space && text < end && *text != ' ') {
    text = format_string(arena, " %.*s", (int)(end - text), text);
    end = text + strlen(text);
  }
  while (text < end) {
    int first = ids->count;
    const char *character = text;
    for (const char *word_end = end_of_word(text, end); text < word_end; text++) {
      if (character_length(text) > 0) character = text;
      int32_t id = pairs->byte_ids[(uint8_t)*text];
      if (id < 0) return lacks_character(arena, character);
      APPEND(arena, *ids, id);
    }
    ids->count = first + merge_word(pairs, ids->items + first, ids->count - first);
  }
  return NULL;
}

static const char *split_byte_pairs(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids) {
  const BytePairs *pairs = vocabulary->pairs;
  for (int index = 0; index < pairs->before.count; index++) APPEND(arena, *ids, pairs->before.items[index]);
  const char *end = text + strlen(text);
  for (const char *place = text; place < end;) {
    size_t length = (size_t)(end - place);
    if (*place == '<' && find_longest(vocabulary, &pairs->controls, place, &length) >= 0)
      return format_string(arena, "the transcript holds %.*s, which is a control token and no text",
                           (int)length, place);
    length = (size_t)(end - place);
    int32_t added = pairs->added.count > 0 ? find_longest(vocabulary, &pairs->added, place, &length) : -1;
    if (added < 0) {
      place += character_length(place);
      continue;
    }
    const char *problem = split_words(pairs, arena, text, place, ids);
    if (problem != NULL) return problem;
    APPEND(arena, *ids, added);
    text = place += length;
  }
  const char *problem = split_words(pairs, arena, text, end, ids);
  for (int index = 0; index < pairs->after.count; index++) APPEND(arena, *ids, pairs->after.items[index]);
  return problem;
}

const VocabularyKind byte_pairs_kind = {"byte_pairs", read_byte_pairs,     split_byte_pairs,
                                        join_tokens,  .is_verbatim = true, .has_no_blank = true};
