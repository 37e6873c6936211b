// The vocabulary of a Hugging Face CTC model, as the front end packs it: `l` to write in lower case or `k` to
// keep the tokens' own, and then each token's spelling with a NUL after it.
#include <string.h>
#include <utf8proc.h>

#include "runtime/text/unicode.h"
#include "runtime/text/vocabulary.h"

static const char *read_tokens(Vocabulary *vocabulary, const char *bytes, size_t length) {
  if (length < 2 || bytes[length - 1] != '\0') return "the vocabulary is damaged";
  for (const char *token = bytes + 1; token < bytes + length; token += strlen(token) + 1) {
    if (!is_utf8(token)) return "the vocabulary is not UTF-8";
    Arena *arena = vocabulary->arena;
    vocabulary_add(vocabulary,
                   bytes[0] == 'l' ? lower_case(arena, token) : copy_string(arena, token, strlen(token)));
  }
  return NULL;
}

static const int32_t *find_character(const Vocabulary *vocabulary, int32_t character) {
  utf8proc_uint8_t bytes[4];
  return map_find(&vocabulary->ids, bytes, (size_t)utf8proc_encode_char(character, bytes));
}

// A model may know one case only, and accents only as marks of their own. False if it has no way to write
// this.
static bool add_character(const Vocabulary *vocabulary, Arena *arena, int32_t character, Ids *ids) {
  enum { MOST_PARTS = 4 };
  const int32_t *id = find_character(vocabulary, character);
  if (id == NULL) id = find_character(vocabulary, utf8proc_toupper(character));
  if (id == NULL) id = find_character(vocabulary, utf8proc_tolower(character));
  if (id != NULL) {
    APPEND(arena, *ids, *id);
    return true;
  }
  int32_t parts[MOST_PARTS];
  utf8proc_ssize_t count = utf8proc_decompose_char(character, parts, MOST_PARTS, UTF8PROC_DECOMPOSE, NULL);
  if (count < 1 || count > MOST_PARTS || parts[0] == character) return false;
  for (int index = 0; index < count; index++)
    if (!add_character(vocabulary, arena, parts[index], ids)) return false;
  return true;
}

static const char *split_tokens(const Vocabulary *vocabulary, Arena *arena, const char *text, Ids *ids) {
  text = apply_normalization_form(arena, vocabulary->form, text);
  for (const char *end = text + strlen(text); text < end;) {
    size_t length = (size_t)(end - text);
    int32_t id = find_longest(vocabulary, &vocabulary->ids, text, &length), character = 0;
    if (id >= 0) {
      APPEND(arena, *ids, id);
    } else {
      length = (size_t)utf8proc_iterate((const utf8proc_uint8_t *)text, end - text, &character);
      if (!add_character(vocabulary, arena, character, ids)) return lacks_character(arena, text);
    }
    text += length;
  }
  return NULL;
}

const VocabularyKind ctc_tokens_kind = {"ctc_tokens", read_tokens, split_tokens, join_tokens,
                                        .is_verbatim = true};
