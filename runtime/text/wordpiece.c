// WordPiece (Wu et al. 2016): a token a line, with ## before one that continues a word. A word is split from
// the left, each time into the longest token that fits.
#include <string.h>

#include "runtime/text/unicode.h"
#include "runtime/text/vocabulary.h"

// A file whose accents were saved decomposed would otherwise match no composed transcript.
static void add_composed_spellings(Vocabulary *vocabulary) {
  for (int32_t id = 0; id < vocabulary->tokens.count; id++) {
    const char *composed = apply_normalization_form(vocabulary->arena, "NFC", vocabulary->tokens.items[id]);
    void **slot = map_slot(&vocabulary->ids, composed, strlen(composed));
    if (*slot == NULL) *slot = arena_copy(vocabulary->arena, &id, sizeof id);
  }
}

static const char *read_wordpieces(Vocabulary *vocabulary, const char *bytes, size_t length) {
  char *rest = vocabulary_text(vocabulary, bytes, length);
  if (rest == NULL) return "the vocabulary is not UTF-8 text, with one token a line";
  for (char *line = next_line(&rest); line != NULL; line = next_line(&rest)) {
    trim_line_end(line);
    if (!is_empty_line(vocabulary, line)) vocabulary_add(vocabulary, line);
  }
  add_composed_spellings(vocabulary);
  if (vocabulary->size < 2) return "the vocabulary has no tokens";
  return !vocabulary->rules.keep_whitespace || map_find(&vocabulary->ids, " ", 1) != NULL
             ? NULL
             : "keep_whitespace needs a line of one space in the vocabulary";
}

static const char *split_word(const Vocabulary *vocabulary, Arena *arena, const char *word, size_t length,
                              Ids *ids) {
  char *rest = format_string(arena, "##%.*s", (int)length, word) + 2;
  // After the first token, ## overwrites the end of the one before.
  for (size_t mark = 0; *rest != '\0'; mark = 2) {
    memset(rest - mark, '#', mark);
    size_t taken = mark + strlen(rest);
    int32_t id = find_longest(vocabulary, &vocabulary->ids, rest - mark, &taken);
    if (taken <= mark)
      return format_string(arena, "the vocabulary has no token for %s in the word '%.*s'",
                           describe_character(arena, rest), (int)length, word);
    APPEND(arena, *ids, id);
    rest += taken - mark;
  }
  return NULL;
}

static const char *split_wordpieces(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids) {
  const char *problem = NULL;
  while (problem == NULL && *text != '\0') {
    size_t length = *text == ' ' ? 1 : strcspn(text, " ");
    if (*text != ' ' || vocabulary->rules.keep_whitespace)
      problem = split_word(vocabulary, arena, text, length, ids);
    text += length;
  }
  return problem;
}

static void join_wordpieces(const Vocabulary *vocabulary, Ids ids, Text *text) {
  for (int index = 0; index < ids.count; index++) {
    const char *token = vocabulary->tokens.items[ids.items[index]];
    bool continues = starts_with(token, "##") && token[2] != '\0';
    text_print(text, "%s%s", continues ? "" : " ", continues ? token + 2 : token);
  }
}

const VocabularyKind wordpiece_kind = {"wordpiece", read_wordpieces, split_wordpieces,
                                       .join = join_wordpieces};
