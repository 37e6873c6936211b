// Errors and warnings that name their place.
#pragma once

#include <stdio.h>

#include "base/text.h"

// `file` may be NULL and `line` 0 when they are not known.
typedef struct {
  const char *file;
  int line;
} Location;

#define NOWHERE ((Location){0})

typedef struct {
  FILE *stream;  // Each message is written here at once, as "file:line: error: cause". NULL only counts.
  int error_count, warning_count;
} Diagnostics;

// Returns false, so that an error path is `return report_error(...)`.
bool report_error(Diagnostics *diagnostics, Location location, const char *format, ...) PRINTF_LIKE(3);
void report_warning(Diagnostics *diagnostics, Location location, const char *format, ...) PRINTF_LIKE(3);
