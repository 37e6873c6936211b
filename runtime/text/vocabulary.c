#include "runtime/text/vocabulary.h"

#include <string.h>
#include <xxhash.h>

#include "runtime/text/unicode.h"

char *vocabulary_text(const Vocabulary *vocabulary, const char *bytes, size_t length) {
  char *text = text_from_bytes(vocabulary->arena, bytes, length);
  return text != NULL && is_utf8(text) ? text : NULL;
}

void vocabulary_add(Vocabulary *vocabulary, const char *token) {
  size_t length = strlen(token);
  *map_slot(&vocabulary->ids, token, length) =
      arena_copy(vocabulary->arena, &(int32_t){vocabulary->tokens.count}, sizeof(int32_t));
  APPEND(vocabulary->arena, vocabulary->tokens, token);
  vocabulary->size = vocabulary->tokens.count;
  if (length > vocabulary->longest) vocabulary->longest = length;
  vocabulary->fingerprint = XXH3_64bits_withSeed(token, length, vocabulary->fingerprint);
}

int32_t find_longest(const Vocabulary *vocabulary, const Map *tokens, const char *text, size_t *length) {
  if (*length > vocabulary->longest) *length = vocabulary->longest;
  for (; *length > 0; --*length) {
    const int32_t *id = map_find(tokens, text, *length);
    if (id != NULL) return *id;
  }
  return -1;
}

void join_tokens(const Vocabulary *vocabulary, Ids ids, Text *text) {
  for (int index = 0; index < ids.count; index++)
    text_print(text, "%s", vocabulary->tokens.items[ids.items[index]]);
}

bool is_empty_line(const Vocabulary *vocabulary, const char *line) {
  return line[strspn(line, " \t")] == '\0' && (line[0] != ' ' || map_find(&vocabulary->ids, " ", 1) != NULL);
}

void trim_line_end(char *line) {
  for (size_t length = strlen(line); length > 1 && strchr(" \t", line[length - 1]); length--)
    line[length - 1] = '\0';
}

const char *lacks_character(Arena *arena, const char *text) {
  return format_string(arena, "the vocabulary lacks the character %s", describe_character(arena, text));
}
