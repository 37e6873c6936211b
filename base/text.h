// Strings that live in an arena.
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "base/arena.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// A growing string or byte buffer. `bytes` always ends in a NUL, which `length` does not count.
typedef struct {
  Arena *arena;
  char *bytes;
  size_t length, capacity;
} Text;

Text text_create(Arena *arena);
void text_append(Text *text, const void *bytes, size_t length);
void text_print(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_print_list(Text *text, const char *format, va_list arguments);

char *format_string(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *copy_string(Arena *arena, const char *start, size_t length);
bool same_string(const char *left, const char *right);
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);

// A text file's bytes as one string without a byte-order mark: converted if the mark says UTF-16, and taken
// to be UTF-8 if not. NULL if they are not text.
char *text_from_bytes(Arena *arena, const char *bytes, size_t length);

// The candidate that `word` most likely misspells, or NULL if none is close.
const char *closest_word(const char *word, const char *const *candidates, int count);
