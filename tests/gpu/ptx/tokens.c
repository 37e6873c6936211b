// PTX's words, numbers and types.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/ptx/parser.h"

void reject(Parser *parser, const char *format, ...) {
  Fault *fault = parser->fault;
  if (fault->kind == FAULT_NONE) fault->kind = FAULT_BAD_PTX;
  int length = snprintf(fault->message, sizeof fault->message, "PTX line %d: ", parser->statement_line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault->message + length, sizeof fault->message - length, format, arguments);
  va_end(arguments);
  longjmp(parser->on_fault, 1);
}

bool token_is(Token token, const char *text) {
  return strncmp(token.start, text, token.length) == 0 && text[token.length] == '\0';
}

static const char *skip_space(Parser *parser, const char *next) {
  for (bool in_comment = false; *next != '\0'; next++) {
    if (*next == '\n') parser->line++;
    if (next[0] == (in_comment ? '*' : '/') && next[1] == (in_comment ? '/' : '*')) {
      in_comment = !in_comment;
      next++;
    } else if (!in_comment && next[0] == '/' && next[1] == '/') {
      next += strcspn(next, "\n") - 1;
    } else if (!in_comment && !isspace((unsigned char)*next)) {
      break;
    }
  }
  return next;
}

static bool is_word_character(char character) {
  return isalnum((unsigned char)character) || character == '_' || character == '.' || character == '%' ||
         character == '$';
}

Token take_token(Parser *parser) {
  Token taken = parser->token;
  const char *start = skip_space(parser, parser->next), *end = start;
  if (*start == '"') {
    end += 1 + strcspn(start + 1, "\"\n");
    end += *end == '"';
  }
  while (is_word_character(*end) || (end > start && end[0] == ':' && end[1] == ':'))
    end += *end == ':' ? 2 : 1;
  if (end == start && *start != '\0') end++;
  parser->token = (Token){start, (int)(end - start)};
  parser->next = end;
  return taken;
}

bool accept_token(Parser *parser, const char *text) {
  if (!token_is(parser->token, text)) return false;
  take_token(parser);
  return true;
}

void expect_token(Parser *parser, const char *text) {
  if (!accept_token(parser, text))
    reject(parser, "expected '%s', not '%.*s'", text, TOKEN_ARGUMENTS(parser->token));
}

bool at_number(const Parser *parser) {
  return isdigit((unsigned char)*parser->token.start) || *parser->token.start == '-';
}

static uint64_t read_digits(Parser *parser, Token token, int skipped, int base) {
  char *end = NULL;
  uint64_t value = strtoull(token.start + skipped, &end, base);
  if (!isdigit((unsigned char)*token.start) || end + (*end == 'U') != token.start + token.length)
    reject(parser, "expected a number, not '%.*s'", TOKEN_ARGUMENTS(token));
  return value;
}

int take_count(Parser *parser) {
  uint64_t count = read_digits(parser, take_token(parser), 0, 0);
  if (count > 1 << 24) reject(parser, "a size is too large");
  return (int)count;
}

static uint64_t take_float_literal(Parser *parser, Type type) {
  union {
    uint64_t bits;
    double wide;
    float narrow;
  } value = {0};
  bool is_narrow = tolower(parser->token.start[1]) == 'f';
  if (parser->token.start[0] == '0' && isalpha((unsigned char)parser->token.start[1])) {
    value.bits = read_digits(parser, take_token(parser), 2, 16);
  } else {
    char *end = NULL;
    value.wide = strtod(parser->token.start, &end);
    parser->next = end;
    take_token(parser);
    is_narrow = false;
  }
  if (type.bits < 32 || (type.kind != FLOAT && type.kind != BITS)) reject(parser, "a float is out of place");
  if (is_narrow && type.bits == 64) value.wide = value.narrow;
  if (!is_narrow && type.bits == 32) value.narrow = (float)value.wide;
  return value.bits;
}

uint64_t take_literal(Parser *parser, Type type) {
  bool negated = accept_token(parser, "-");
  Token token = parser->token;
  const char *after_digits = token.start + strspn(token.start, "0123456789");
  if (after_digits > token.start && *after_digits != '\0' && strchr(".eEfFdD", *after_digits) != NULL) {
    uint64_t bits = take_float_literal(parser, type);
    return bits ^ (uint64_t)negated << (type.bits - 1);
  }
  if (type.kind == FLOAT || type.kind == BRAIN_FLOAT)
    reject(parser, "expected a float, not '%.*s'", TOKEN_ARGUMENTS(token));
  uint64_t value = read_digits(parser, take_token(parser), 0, 0);
  if (type.kind == PREDICATE) return value != 0 ? ALL_LANES : 0;
  return negated ? -value : value;
}

bool type_named(Token name, Type *type) {
  static const struct {
    const char *name;
    Type type;
  } TYPES[] = {
      {".b32", {BITS, 32, false}},
      {".f32", {FLOAT, 32, false}},
      {".s32", {SIGNED, 32, false}},
      {".u32", {UNSIGNED, 32, false}},
      {".b64", {BITS, 64, false}},
      {".s64", {SIGNED, 64, false}},
      {".u64", {UNSIGNED, 64, false}},
      {".f64", {FLOAT, 64, false}},
      {".b16", {BITS, 16, false}},
      {".s16", {SIGNED, 16, false}},
      {".u16", {UNSIGNED, 16, false}},
      {".f16", {FLOAT, 16, false}},
      {".b8", {BITS, 8, false}},
      {".s8", {SIGNED, 8, false}},
      {".u8", {UNSIGNED, 8, false}},
      {".f16x2", {FLOAT, 16, true}},
      {".bf16", {BRAIN_FLOAT, 16, false}},
      {".bf16x2", {BRAIN_FLOAT, 16, true}},
      {".tf32", {TENSOR_FLOAT, 32, false}},
      {".u16x2", {UNSIGNED, 16, true}},
      {".s16x2", {SIGNED, 16, true}},
      {".pred", {PREDICATE, 1, false}},
  };
  for (int index = 0; index < COUNT_OF(TYPES); index++) {
    if (!token_is(name, TYPES[index].name)) continue;
    *type = TYPES[index].type;
    return true;
  }
  return false;
}
