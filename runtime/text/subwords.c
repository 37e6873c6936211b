// The .subwords files of tensorflow_datasets' SubwordTextEncoder. Id 0 is the blank, the file's subwords
// follow, and the last 256 ids are bytes, which spell whatever no subword does. An underscore that ends a
// subword is a space.
#include <string.h>

#include "runtime/text/unicode.h"
#include "runtime/text/vocabulary.h"

enum { BYTE_COUNT = 256 };

// Stands for an underscore of the text's own.
static const char ESCAPED_UNDERSCORE[] = "\\&undsc";

// The bytes of the run of word characters, or of others, that `text` starts with.
static size_t run_length(const char *text, size_t most) {
  size_t length = 0;
  while (length < most && is_word_character(text + length) == is_word_character(text))
    length += (size_t)character_length(text + length);
  return length;
}

static const char *read_subwords(Vocabulary *vocabulary, const char *bytes, size_t length) {
  char *rest = vocabulary_text(vocabulary, bytes, length);
  const char *header = rest == NULL ? NULL : next_line(&rest);
  if (header == NULL || !starts_with(header, "### SubwordTextEncoder"))
    return "the vocabulary is not a .subwords file, which starts with '### SubwordTextEncoder'";
  vocabulary_add(vocabulary, "");
  int number = 2;
  for (char *line = next_line(&rest); line != NULL; line = next_line(&rest), number++) {
    trim_line_end(line);
    size_t end = strlen(line);
    if (line[strspn(line, " \t")] == '\0' || starts_with(line, "### Metadata:") || same_string(line, "''"))
      continue;
    if (end < 2 || line[0] != '\'' || line[end - 1] != '\'')
      return format_string(vocabulary->arena, "line %d of the vocabulary is not a subword in single quotes",
                           number);
    const char *subword = copy_string(vocabulary->arena, line + 1, end - 2);
    vocabulary_add(vocabulary, subword);
    if (run_length(subword, end - 2) < end - 2)
      *map_slot(&vocabulary->unsplit, subword, end - 2) = map_find(&vocabulary->ids, subword, end - 2);
  }
  vocabulary->size += BYTE_COUNT;
  return NULL;
}

// The bytes of the mixed subword that `text` starts with, or 0.
static size_t unsplit_length(const Vocabulary *vocabulary, const char *text) {
  size_t length = vocabulary->unsplit.count > 0 ? strnlen(text, vocabulary->longest) : 0;
  find_longest(vocabulary, &vocabulary->unsplit, text, &length);
  return length;
}

// No subword crosses the end of a stretch: a mixed subword, or a run up to the next of those.
static size_t stretch_length(const Vocabulary *vocabulary, const char *text) {
  size_t length = unsplit_length(vocabulary, text);
  if (length > 0) return length;
  size_t run = run_length(text, strlen(text));
  while (length < run && unsplit_length(vocabulary, text + length) == 0) length++;
  return length;
}

static void split_stretch(const Vocabulary *vocabulary, Arena *arena, const char *rest, Ids *ids) {
  int32_t first_byte = vocabulary->tokens.count;
  while (*rest != '\0') {
    size_t length = strlen(rest);
    int32_t id = find_longest(vocabulary, &vocabulary->ids, rest, &length);
    if (starts_with(rest, ESCAPED_UNDERSCORE) && length <= strlen(ESCAPED_UNDERSCORE)) {
      id = first_byte + '_';
      length = strlen(ESCAPED_UNDERSCORE);
    } else if (id < 0) {
      id = first_byte + (*rest == '_' ? ' ' : (uint8_t)*rest);
      length = 1;
    }
    APPEND(arena, *ids, id);
    rest += length;
  }
}

static const char *split_subwords(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids) {
  while (*text != '\0') {
    Text stretch = text_create(arena);
    for (const char *end = text + stretch_length(vocabulary, text); text < end; text++)
      text_append(&stretch, *text == '_' ? ESCAPED_UNDERSCORE : text,
                  *text == '_' ? strlen(ESCAPED_UNDERSCORE) : 1);
    if (*text == ' ' && stretch_length(vocabulary, text) == 1) {
      text_print(&stretch, "_");
      text++;
    }
    split_stretch(vocabulary, arena, stretch.bytes, ids);
  }
  return NULL;
}

static void join_subwords(const Vocabulary *vocabulary, Ids ids, Text *text) {
  for (int index = 0; index < ids.count; index++) {
    int32_t id = ids.items[index], byte = id - vocabulary->tokens.count;
    if (byte > 0) text_print(text, "%c", byte);
    if (byte >= 0) continue;
    text_print(text, "%s", vocabulary->tokens.items[id]);
    if (ends_with(vocabulary->tokens.items[id], "_")) text->bytes[text->length - 1] = ' ';
  }
}

const VocabularyKind subwords_kind = {"subwords", read_subwords, split_subwords, .join = join_subwords};
