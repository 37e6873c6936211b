// JSON strings, for programs that carry no library for JSON.
#pragma once

#include <stdio.h>

// Without the quotes. A byte that is not UTF-8 becomes U+FFFD.
void print_json_text(FILE *stream, const char *text);

// Prints `before`, and then the string in its quotes.
void print_json_string(FILE *stream, const char *before, const char *text);
