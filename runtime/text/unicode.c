#include "runtime/text/unicode.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

char *next_line(char **rest) {
  char *line = *rest;
  if (*line == '\0') return NULL;
  char *end = line + strcspn(line, "\r\n");
  *rest = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
  *end = '\0';
  return line;
}

int32_t take_character(const char **text) {
  int32_t character = -1;
  utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)*text, -1, &character);
  *text += length > 0 ? length : 1;
  return character;
}

static void append_character(Text *text, int32_t character) {
  uint8_t bytes[4];
  text_append(text, bytes, (size_t)utf8proc_encode_char(character, bytes));
}

static bool is_ascii(const char *text, size_t length) {
  uint64_t bits = 0, word = 0;
  for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
    memcpy(&word, text, sizeof word);
    bits |= word;
  }
  while (length > 0) bits |= (uint8_t)text[--length];
  return (bits & 0x8080808080808080U) == 0;
}

bool is_utf8(const char *text) {
  if (is_ascii(text, strlen(text))) return true;
  while (*text != '\0')
    if (take_character(&text) < 0) return false;
  return true;
}

int character_length(const char *text) { return utf8proc_utf8class[(uint8_t)*text]; }

char *describe_character(Arena *arena, const char *text) {
  const char *end = text;
  int32_t character = take_character(&end);
  return format_string(arena, "'%.*s' (U+%04X)", (int)(end - text), text, (unsigned)character);
}

bool is_word_character(const char *text) {
  int32_t character = take_character(&text);
  return character == '_' || strchr("LN", utf8proc_category_string(character)[0]) != NULL;
}

bool is_white_space(int32_t character) {
  enum { NEXT_LINE = 0x85 };
  return (character >= '\t' && character <= '\r') || character == NEXT_LINE ||
         utf8proc_category_string(character)[0] == 'Z';
}

char *repair_utf8(Arena *arena, const char *text) {
  enum { REPLACEMENT = 0xfffd };
  Text result = text_create(arena);
  for (int32_t previous = 0; *text != '\0';) {
    int32_t character = take_character(&text);
    if (character >= 0 || previous >= 0) append_character(&result, character >= 0 ? character : REPLACEMENT);
    previous = character;
  }
  return result.bytes;
}

static int options_of_form(const char *form) {
  if (same_string(form, "NFC")) return UTF8PROC_COMPOSE;
  if (same_string(form, "NFKC")) return UTF8PROC_COMPOSE | UTF8PROC_COMPAT;
  if (same_string(form, "NFD")) return UTF8PROC_DECOMPOSE;
  if (same_string(form, "NFKD")) return UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT;
  return 0;
}

bool is_normalization_form(const char *form) { return options_of_form(form) != 0; }

char *apply_normalization_form(Arena *arena, const char *form, const char *text) {
  if (is_ascii(text, strlen(text))) return copy_string(arena, text, strlen(text));  // The same in every form.
  uint8_t *mapped = NULL;
  utf8proc_ssize_t length = utf8proc_map((const uint8_t *)text, 0, &mapped,
                                         UTF8PROC_NULLTERM | UTF8PROC_STABLE | options_of_form(form));
  assert(length >= 0);
  char *result = copy_string(arena, (const char *)mapped, (size_t)length);
  free(mapped);
  return result;
}

static bool is_cased(int32_t character) {
  utf8proc_category_t category = utf8proc_category(character);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         category == UTF8PROC_CATEGORY_LT;
}

// utf8proc maps one character to one. Unicode's full lower-casing has two more rules.
char *lower_case(Arena *arena, const char *text) {
  enum { DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307, CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
  Text result = text_create(arena);
  for (int32_t previous = 0; *text != '\0';) {
    int32_t character = take_character(&text);
    const char *ahead = text;
    bool is_final = character == CAPITAL_SIGMA && is_cased(previous) && !is_cased(take_character(&ahead));
    append_character(&result, is_final ? FINAL_SIGMA : utf8proc_tolower(character));
    if (character == DOTTED_CAPITAL_I) append_character(&result, DOT_ABOVE);
    previous = character;
  }
  return result.bytes;
}

static void delete_all(char *text, const char *unwanted) {
  char *end = text;
  for (size_t length = strlen(unwanted); *text != '\0';)
    if (*text == *unwanted && starts_with(text, unwanted))
      text += length;
    else
      *end++ = *text++;
  *end = '\0';
}

static void blank_invisible_characters(char *text, bool keep_format_characters) {
  char *end = text;
  for (const char *rest = text; *rest != '\0';) {
    const char *start = rest;
    utf8proc_category_t category = utf8proc_category(take_character(&rest));
    if (category == UTF8PROC_CATEGORY_CC || (category == UTF8PROC_CATEGORY_CF && !keep_format_characters))
      *end++ = ' ';
    else
      while (start < rest) *end++ = *start++;
  }
  *end = '\0';
}

static void collapse_and_trim_spaces(char *text) {
  char *end = text;
  for (const char *rest = text; *rest != '\0'; rest++)
    if (*rest != ' ' || (end > text && rest[1] != ' ' && rest[1] != '\0')) *end++ = *rest;
  *end = '\0';
}

// Whether the text is visible characters, with single spaces between them. The loop is one for vectors.
static bool is_well_spaced(const char *text, size_t length) {
  uint8_t faults = length == 0 || text[0] == ' ' || text[length - 1] == ' ';
  for (size_t index = 0; index < length; index++)
    faults |= ((uint8_t)(text[index] - ' ') > '~' - ' ') | ((text[index] == ' ') & (text[index + 1] == ' '));
  return faults == 0;
}

// The same steps in one pass, which is several times as fast.
static char *normalize_ascii(Arena *arena, const char *text, size_t length) {
  char *result = arena_allocate(arena, length + 1), *end = result;
  if (is_well_spaced(text, length)) {
    for (size_t index = 0; index < length; index++)
      result[index] = (char)(text[index] + ((uint8_t)(text[index] - 'A') <= 'Z' - 'A' ? 'a' - 'A' : 0));
    return result;
  }
  bool follows_word = false;
  for (size_t index = 0; index < length; index++) {
    int byte = (uint8_t)text[index];
    // Without branches, which would be mispredicted at every word.
    bool is_visible = (unsigned)(byte - '!') <= '~' - '!', is_capital = (unsigned)(byte - 'A') <= 'Z' - 'A';
    *end = (char)(' ' + is_visible * (byte - ' ') + is_capital * ('a' - 'A'));
    end += is_visible | follows_word;
    follows_word = is_visible;
  }
  end[end > result && !follows_word ? -1 : 0] = '\0';
  return result;
}

char *normalize_transcript(Arena *arena, const char *form, bool keep_format_characters, const char *text) {
  size_t length = strlen(text);
  if (is_ascii(text, length) && strchr(text, '<') == NULL) return normalize_ascii(arena, text, length);
  char *result = copy_string(arena, text, length);
  delete_all(result, "\u2047");
  result = apply_normalization_form(arena, form, result);
  blank_invisible_characters(result, keep_format_characters);
  delete_all(result, "<unk>");
  delete_all(result, "<pad>");
  collapse_and_trim_spaces(result);
  return lower_case(arena, result);
}

char *as_one_line(Arena *arena, const char *text) {
  char *result = copy_string(arena, text, strlen(text));
  for (char *byte = result; *byte != '\0'; byte++)
    if ((uint8_t)*byte < ' ' || *byte == '\x7f') *byte = ' ';
  collapse_and_trim_spaces(result);
  return result;
}

static bool is_letter(int32_t character) { return utf8proc_category_string(character)[0] == 'L'; }

char *bare_words(Arena *arena, const char *text) {
  enum { CURLY_APOSTROPHE = 0x2019 };
  Text result = text_create(arena);
  text = lower_case(arena, apply_normalization_form(arena, "NFKC", text));
  for (int32_t previous = ' '; *text != '\0';) {
    int32_t character = take_character(&text);
    const char *ahead = text, *category = utf8proc_category_string(character);
    if (same_string(category, "Cf")) continue;
    if ((character == '\'' || character == CURLY_APOSTROPHE) && is_letter(previous) &&
        is_letter(take_character(&ahead)))
      character = '\'';
    else if (strchr("PSZ", category[0]) != NULL || same_string(category, "Cc"))
      character = ' ';
    append_character(&result, character);
    previous = character;
  }
  collapse_and_trim_spaces(result.bytes);
  return result.bytes;
}
