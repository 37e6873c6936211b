#include "ir/text_reader.h"

#include <stdlib.h>
#include <string.h>

#include "ir/text_words.h"

void syntax_error(Reader *reader, const char *format, ...) {
  if (reader->module->failed) return;
  reader->module->failed = true;
  Text message = text_create(reader->module->arena);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&message, format, arguments);
  va_end(arguments);
  report_error(reader->module->diagnostics, reader->location, "%s", message.bytes);
}

void unexpected(Reader *reader, const char *wanted) {
  char next = peek(reader);
  if (next == '\0' || next == '\n') {
    syntax_error(reader, "expected %s, found the end of the %s", wanted, next == '\n' ? "line" : "text");
  } else if (!isgraph((unsigned char)next)) {
    syntax_error(reader, "expected %s, found the byte 0x%02x", wanted, (unsigned char)next);
  } else {
    int length = 1;
    while (length < 40 && is_label_character(reader->at[length])) length++;
    syntax_error(reader, "expected %s, found '%.*s'", wanted, length, reader->at);
  }
}

char peek(Reader *reader) {
  if (reader->module->failed) return '\0';
  reader->at += strspn(reader->at, " \t\r");
  if (starts_with(reader->at, "//")) reader->at += strcspn(reader->at, "\n");
  return *reader->at;
}

void skip_blank_lines(Reader *reader) {
  for (; peek(reader) == '\n'; reader->at++) reader->location.line++;
}

void expect_line_end(Reader *reader) {
  if (peek(reader) != '\n' && peek(reader) != '\0') unexpected(reader, "the end of the line");
  skip_blank_lines(reader);
}

bool accept_token(Reader *reader, const char *token) {
  size_t length = strlen(token);
  if (peek(reader) != *token || strncmp(reader->at, token, length) != 0) return false;
  if (is_word_character(*token) && is_word_character(reader->at[length])) return false;
  reader->at += length;
  return true;
}

void expect_token(Reader *reader, const char *token) {
  if (!accept_token(reader, token)) unexpected(reader, format_string(reader->module->arena, "'%s'", token));
}

static const char *read_while(Reader *reader, bool (*belongs)(char), const char *wanted) {
  const char *start = reader->at;
  while (!reader->module->failed && belongs(*reader->at)) reader->at++;
  const char *word = copy_string(reader->module->arena, start, (size_t)(reader->at - start));
  if (*word == '\0') unexpected(reader, wanted);
  return word;
}

const char *read_word(Reader *reader, const char *wanted) {
  peek(reader);
  return read_while(reader, is_word_character, wanted);
}

int read_choice(Reader *reader, const char *wanted, const char *const *words, int count) {
  const char *word = read_word(reader, wanted);
  for (int index = 0; index < count; index++)
    if (same_string(words[index], word)) return index;
  const char *likely = closest_word(word, words, count);
  syntax_error(reader, "expected %s, found '%s'%s", wanted, word,
               likely != NULL ? format_string(reader->module->arena, "; did you mean '%s'?", likely) : "");
  return 0;
}

const char *read_label(Reader *reader) {
  if (!accept_token(reader, "%")) unexpected(reader, "a value such as %x");
  return read_while(reader, is_label_character, "a label after '%'");
}

static char read_escape(Reader *reader) {
  const char *at = reader->at;
  if (isxdigit((unsigned char)at[0]) && isxdigit((unsigned char)at[1]) && strncmp(at, "00", 2) != 0) {
    reader->at += 2;
    return (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
  }
  syntax_error(reader, "a backslash needs two hexadecimal digits, other than 00");
  return '\0';
}

const char *read_string(Reader *reader) {
  Text string = text_create(reader->module->arena);
  if (!accept_token(reader, "\"")) unexpected(reader, "a string in quotes");
  while (!reader->module->failed) {
    char next = *reader->at;
    if (next == '\0' || next == '\n') {
      syntax_error(reader, "a string has no closing quote");
      break;
    }
    reader->at++;
    if (next == '"') break;
    if (next == '\\') next = read_escape(reader);
    text_append(&string, &next, 1);
  }
  return string.bytes;
}

int64_t read_integer(Reader *reader) {
  char first = peek(reader);
  if (first == '\0' || !isdigit((unsigned char)reader->at[first == '-'])) {
    unexpected(reader, "an integer");
    return 0;
  }
  char *end = NULL;
  int64_t value = strtoll(reader->at, &end, 10);
  if (value > INT32_MAX || value < -INT32_MAX) {
    syntax_error(reader, "the integer %.*s is out of range", (int)(end - reader->at), reader->at);
    return 0;
  }
  reader->at = end;
  return value;
}

double read_number(Reader *reader) {
  char *end = (char *)reader->at;
  double value = 0;
  if (isgraph((unsigned char)peek(reader))) value = strtod(reader->at, &end);
  if (end <= reader->at)
    unexpected(reader, "a number");
  else
    reader->at = end;
  return value;
}

static Size read_positive(Reader *reader) {
  if (peek(reader) != '-' && !isdigit((unsigned char)peek(reader))) return read_size(reader);
  int64_t value = read_integer(reader);
  if (value > 0) return value;
  syntax_error(reader, "a size's factor and divisor must be positive");
  return 1;
}

static Size read_symbolic_size(Reader *reader) {
  if (isdigit((unsigned char)peek(reader))) unexpected(reader, "a named size");
  return read_size(reader);
}

// formula = "(" [size "*"] size ["+" size] [("+" | "-") integer] ")" ["/" size]
static Size read_formula(Reader *reader) {
  SizeFormula formula = {.base = read_positive(reader), .factor = 1, .divisor = 1};
  if (!is_symbolic(formula.base) || peek(reader) == '*') {
    expect_token(reader, "*");
    formula.factor = formula.base;
    formula.base = read_symbolic_size(reader);
  }
  bool adds = accept_token(reader, "+");
  if (adds && !isdigit((unsigned char)peek(reader))) {
    formula.other = read_symbolic_size(reader);
    adds = accept_token(reader, "+");
  }
  if (adds)
    formula.offset = read_integer(reader);
  else if (accept_token(reader, "-"))
    formula.offset = -read_integer(reader);
  expect_token(reader, ")");
  if (accept_token(reader, "/")) formula.divisor = read_positive(reader);
  if (reader->module->failed) return 0;
  bool only_groups = formula.factor == 1 && formula.other == 0 && formula.offset == 0 && formula.divisor == 1;
  return only_groups ? formula.base : intern_formula(&reader->module->sizes, formula);
}

// size = integer | name | formula
Size read_size(Reader *reader) {
  if (isdigit((unsigned char)peek(reader))) return read_integer(reader);
  if (!accept_token(reader, "(")) return size_symbol(&reader->module->sizes, read_word(reader, "a size"));
  Size size = enter_nesting(reader) ? read_formula(reader) : 0;
  leave_nesting(reader);
  return size;
}

bool enter_nesting(Reader *reader) {
  if (++reader->nesting > MAX_NESTING) syntax_error(reader, "this is nested more than %d deep", MAX_NESTING);
  return !reader->module->failed;
}

void leave_nesting(Reader *reader) { reader->nesting--; }
