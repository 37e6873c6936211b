// Text that remembers where each of its parts came from.
#pragma once

#include "base/diagnostics.h"

typedef enum {
  SPAN_WRITTEN,    // By a template's author.
  SPAN_VARIABLE,   // From the command line, so never to be read as YAML.
  SPAN_UNDEFINED,  // Empty: an undefined variable was printed here.
} SpanKind;

typedef struct {
  SpanKind kind;
  size_t length;
  Location location;     // The template's line. Not set until the text is printed.
  const char *variable;  // Its name, unless the span is written.
} Span;

// The spans cover the text, in order.
typedef struct {
  Text text;
  LIST(Span) spans;
} Passage;

Passage *passage_create(Arena *arena);
void passage_append(Passage *passage, const char *bytes, Span span);
void passage_write(Passage *passage, const char *string);

// Spans of `source` that have no location get this one.
void passage_extend(Passage *passage, const Passage *source, Location location);

// The name of the first variable of this kind in the passage, or NULL.
const char *passage_variable(const Passage *passage, SpanKind kind);
