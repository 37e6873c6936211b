// Users' text in a page or report stays text.
#pragma once

#include <jansson.h>

#include "base/text.h"

// Valid UTF-8 with no control character but the line feed: each of the others becomes U+FFFD.
const char *as_printable(Arena *arena, const char *string);

// For an element's text or a quoted attribute, in HTML too.
const char *as_xml(Arena *arena, const char *string);

// For one line, which may be a table's cell.
const char *as_markdown(Arena *arena, const char *string);

// Frees the document. `flags` are Jansson's.
void append_json(Text *text, json_t *document, size_t flags);
