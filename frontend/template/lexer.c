#include "frontend/template/lexer.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  Evaluator *evaluator;
  const char *cursor;
  int line;
  LIST(TemplateToken) tokens;
} Lexer;

static void advance_to(Lexer *lexer, const char *position) {
  for (; lexer->cursor < position; lexer->cursor++) lexer->line += *lexer->cursor == '\n';
}

static const char *after_spaces(const char *position) {
  while (isspace((unsigned char)*position)) position++;
  return position;
}

// Makes a token of everything up to `end`.
static TemplateToken *emit(Lexer *lexer, TemplateTokenKind kind, const char *end) {
  Arena *arena = lexer->evaluator->arena;
  const char *text = copy_string(arena, lexer->cursor, (size_t)(end - lexer->cursor));
  evaluator_spend(lexer->evaluator, sizeof(TemplateToken));
  APPEND(arena, lexer->tokens, (TemplateToken){.kind = kind, .text = text, .line = lexer->line});
  advance_to(lexer, end);
  return &lexer->tokens.items[lexer->tokens.count - 1];
}

// The text before `tag`, less the white space that a `-` in the tag trims.
static void lex_text(Lexer *lexer, const char *tag) {
  const char *end = tag;
  if (*tag != '\0' && tag[2] == '-')
    while (end > lexer->cursor && isspace((unsigned char)end[-1])) end--;
  if (end > lexer->cursor) emit(lexer, TOKEN_TEXT, end);
  advance_to(lexer, tag);
}

static void lex_string(Lexer *lexer) {
  static const char escapes[] = "ntr\\'\"", meanings[] = "\n\t\r\\'\"";
  Text text = text_create(lexer->evaluator->arena);
  const char *end = lexer->cursor + 1;
  for (; *end != *lexer->cursor; end++) {
    if (*end == '\0') {
      evaluator_fail(lexer->evaluator, "this string has no closing quote");
      return;
    }
    const char *escape = *end == '\\' && end[1] != '\0' ? strchr(escapes, end[1]) : NULL;
    if (*end == '\\' && escape == NULL && end[1] != '\0' && strchr("abfvxuUN01234567", end[1]) != NULL)
      evaluator_fail(lexer->evaluator, "the escape \\%c is not supported; a backslash is written \\\\",
                     end[1]);
    text_append(&text, escape != NULL ? &meanings[escape - escapes] : end, 1);
    if (escape != NULL) end++;
  }
  emit(lexer, TOKEN_CONSTANT, end + 1)->constant = datum_string(text.arena, text.bytes);
}

static const char *after_digits(const char *position) {
  while (isdigit((unsigned char)*position) || (*position == '_' && isdigit((unsigned char)position[1])))
    position++;
  return position;
}

static void lex_number(Lexer *lexer) {
  const char *whole_end = after_digits(lexer->cursor), *end = whole_end;
  bool is_index = lexer->cursor[-1] == '.';  // As in kernels.0.1
  if (!is_index && *end == '.' && isdigit((unsigned char)end[1])) end = after_digits(end + 1);
  if (*end == 'e' || *end == 'E') {
    const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
    if (isdigit((unsigned char)*exponent)) end = after_digits(exponent);
  }
  Text digits = text_create(lexer->evaluator->arena);
  for (const char *digit = lexer->cursor; digit < end; digit++)
    if (*digit != '_') text_append(&digits, digit, 1);
  double number = strtod(digits.bytes, NULL);
  if (!isfinite(number) || (end == whole_end && number > 0x1p53))
    evaluator_fail(lexer->evaluator, "%.80s is out of range", digits.bytes);
  emit(lexer, TOKEN_CONSTANT, end)->constant = end == whole_end ? datum_integer(number) : datum_real(number);
}

static bool is_name_character(char character) {
  return isalnum((unsigned char)character) || character == '_' || (character & 0x80) != 0;
}

static void lex_token(Lexer *lexer) {
  static const char *const pairs[] = {"**", "//", "==", "!=", "<=", ">=", "}}", "%}"};
  const char *start = lexer->cursor, *end = start + 1;
  if (*start == '"' || *start == '\'') {
    lex_string(lexer);
  } else if (isdigit((unsigned char)*start)) {
    lex_number(lexer);
  } else if (is_name_character(*start)) {
    while (is_name_character(*end)) end++;
    emit(lexer, TOKEN_NAME, end);
  } else {
    for (int index = 0; index < COUNT_OF(pairs); index++)
      if (starts_with(start, pairs[index])) end = start + 2;
    emit(lexer, TOKEN_SYMBOL, end);
  }
}

static const char *after_opener(const char *tag) { return tag + 2 + (tag[2] == '-' || tag[2] == '+'); }

// Where text goes on if the tag closes at `position`, or NULL if it does not.
static const char *after_closer(const char *position, const char *closer) {
  bool has_sign = *position == '-' || *position == '+';
  if (!starts_with(position + has_sign, closer)) return NULL;
  return *position == '-' ? after_spaces(position + 3) : position + has_sign + 2;
}

static void lex_tag(Lexer *lexer) {
  bool prints = lexer->cursor[1] == '{';
  const char *closer = prints ? "}}" : "%}";
  emit(lexer, prints ? TOKEN_PRINT_START : TOKEN_STATEMENT_START, after_opener(lexer->cursor));
  for (int open_braces = 0; !lexer->evaluator->failed;) {
    advance_to(lexer, after_spaces(lexer->cursor));
    const char *end = open_braces == 0 ? after_closer(lexer->cursor, closer) : NULL;
    if (end != NULL) {
      emit(lexer, TOKEN_TAG_END, end)->text = closer;
      return;
    }
    if (*lexer->cursor == '\0') {
      evaluator_fail(lexer->evaluator, "this tag has no closing '%s'", closer);
    } else if (*lexer->cursor == '{' || (*lexer->cursor == '}' && open_braces > 0)) {
      open_braces += *lexer->cursor == '{' ? 1 : -1;
      emit(lexer, TOKEN_SYMBOL, lexer->cursor + 1);
    } else {
      lex_token(lexer);
    }
  }
}

static void skip_comment(Lexer *lexer) {
  const char *start = after_opener(lexer->cursor), *end = strstr(start, "#}");
  if (end == NULL)
    evaluator_fail(lexer->evaluator, "this comment has no closing '#}'");
  else
    advance_to(lexer, end > start && end[-1] == '-' ? after_spaces(end + 2) : end + 2);
}

// Where text goes on if `tag` is {% word %}, or NULL.
static const char *after_lone_word(const char *tag, const char *word) {
  const char *start = after_spaces(after_opener(tag));
  if (tag[1] != '%' || !starts_with(start, word)) return NULL;
  return after_closer(after_spaces(start + strlen(word)), "%}");
}

static void lex_raw(Lexer *lexer, const char *start) {
  const char *tag = strstr(start, "{%");
  while (tag != NULL && after_lone_word(tag, "endraw") == NULL) tag = strstr(tag + 2, "{%");
  if (tag == NULL) {
    evaluator_fail(lexer->evaluator, "this 'raw' has no 'endraw'");
    return;
  }
  advance_to(lexer, start);
  lex_text(lexer, tag);
  advance_to(lexer, after_lone_word(tag, "endraw"));
}

const TemplateToken *template_tokenize(Evaluator *evaluator, const char *source) {
  Lexer lexer = {.evaluator = evaluator, .cursor = source, .line = 1};
  while (!evaluator->failed) {
    const char *tag = strchrnul(lexer.cursor, '{');
    while (*tag != '\0' && tag[1] != '{' && tag[1] != '%' && tag[1] != '#') tag = strchrnul(tag + 1, '{');
    lex_text(&lexer, tag);
    if (*tag == '\0') break;
    evaluator->location.line = lexer.line;
    const char *raw_text = after_lone_word(tag, "raw");
    if (raw_text != NULL)
      lex_raw(&lexer, raw_text);
    else if (tag[1] == '#')
      skip_comment(&lexer);
    else
      lex_tag(&lexer);
  }
  emit(&lexer, TOKEN_END, lexer.cursor)->text = "the end of the file";
  return lexer.tokens.items;
}
