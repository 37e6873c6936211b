// A vocabulary of one character a line. Empty lines and those that start with # do not count.
#include <string.h>

#include "runtime/text/unicode.h"
#include "runtime/text/vocabulary.h"

static const char *read_characters(Vocabulary *vocabulary, const char *bytes, size_t length) {
  Arena *arena = vocabulary->arena;
  const TextRules *rules = &vocabulary->rules;
  char *rest = vocabulary_text(vocabulary, bytes, length);
  if (rest == NULL) return "the vocabulary is not UTF-8 text, with one character a line";
  for (char *line = next_line(&rest); line != NULL; line = next_line(&rest)) {
    char *token = apply_normalization_form(arena, vocabulary->form, lower_case(arena, line));
    if (is_empty_line(vocabulary, token) || token[0] == '#') continue;
    trim_line_end(token);
    if (same_string(token, "\\#")) token++;
    if (same_string(token, "<blank>")) token[0] = '\0';
    if (rules->add_blank) {
      if (token[0] == '\0') continue;
      token[character_length(token)] = '\0';
      if (vocabulary->size == rules->blank) vocabulary_add(vocabulary, "");
    }
    vocabulary_add(vocabulary, token);
  }
  if (rules->add_blank && (rules->blank == BLANK_LAST || rules->blank == vocabulary->size))
    vocabulary_add(vocabulary, "");
  for (int byte = 0; byte < COUNT_OF(vocabulary->ascii_ids); byte++) {
    const int32_t *id = map_find(&vocabulary->ids, &(char){(char)byte}, 1);
    vocabulary->ascii_ids[byte] = id != NULL ? *id : -1;
  }
  return vocabulary->size >= 2 ? NULL : "the vocabulary has no characters";
}

static const char *split_characters(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids) {
  int most = (int)strlen(text), count = 0;
  int32_t *items = NEW_ARRAY(arena, int32_t, most);
  while (*text != '\0') {
    const char *character = text++;
    const int32_t *id = NULL;
    if ((uint8_t)*character < COUNT_OF(vocabulary->ascii_ids)) {
      id = &vocabulary->ascii_ids[(uint8_t)*character];
    } else {
      text = character + character_length(character);
      id = map_find(&vocabulary->ids, character, (size_t)(text - character));
    }
    if (id == NULL || *id < 0) return lacks_character(arena, character);
    items[count++] = *id;
  }
  *ids = (Ids){items, count, most};
  return NULL;
}

const VocabularyKind characters_kind = {"characters", read_characters, split_characters, .join = join_tokens};
