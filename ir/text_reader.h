// The text form's tokens: words, numbers, strings and sizes.
//
// The first error is reported and sets `module->failed`. From then on nothing is accepted and every read
// gives a harmless value, so the parser's loops end by themselves.
#pragma once

#include "ir/graph.h"

// Bounds the parser's recursion, and that of everything that walks its result.
enum { MAX_NESTING = 64 };

typedef struct {
  Module *module;
  const char *at;  // The text ends in a NUL.
  Location location;
  int nesting;
} Reader;

void syntax_error(Reader *reader, const char *format, ...) PRINTF_LIKE(2);
// Reports "expected <wanted>, found ...".
void unexpected(Reader *reader, const char *wanted);

// The next character of this line after spaces and comments: '\n' at its end, and '\0' at the text's end or
// after an error.
char peek(Reader *reader);
void skip_blank_lines(Reader *reader);
void expect_line_end(Reader *reader);

// Punctuation, or a whole word.
bool accept_token(Reader *reader, const char *token);
void expect_token(Reader *reader, const char *token);

const char *read_word(Reader *reader, const char *wanted);
// The position of the next word among `words`. `wanted` says what they are.
int read_choice(Reader *reader, const char *wanted, const char *const *words, int count);
const char *read_label(Reader *reader);  // Without its '%'.
const char *read_string(Reader *reader);
int64_t read_integer(Reader *reader);  // Small enough that no shape rule overflows.
double read_number(Reader *reader);
Size read_size(Reader *reader);

// Around whatever recurses. False, with an error, if it lies too deep.
bool enter_nesting(Reader *reader);
void leave_nesting(Reader *reader);
