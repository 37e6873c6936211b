// What every `--json` report shares.
#pragma once

#include <jansson.h>
#include <math.h>

// Jansson refuses bytes that are not UTF-8, which a path or a model's output may hold. Here each such
// sequence becomes U+FFFD. NULL gives null.
json_t *json_text(const char *text);

// JSON has no NaN or infinity.
static inline json_t *json_number_or_null(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

// Frees the document. Nine digits tell any two floats apart.
static inline void print_json_document(FILE *stream, json_t *document) {
  json_dumpf(document, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
  fputc('\n', stream);
  json_decref(document);
}
