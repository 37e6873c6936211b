#include "cli/markup.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

const char *as_printable(Arena *arena, const char *string) {
  Text text = text_create(arena);
  while (*string != '\0') {
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)string, -1, &point);
    if (length > 0 && (point >= ' ' || point == '\n') && point != 0xFFFE && point != 0xFFFF)
      text_append(&text, string, (size_t)length);
    else
      text_print(&text, "\uFFFD");
    string += length > 0 ? length : 1;
  }
  return text.bytes;
}

const char *as_xml(Arena *arena, const char *string) {
  Text text = text_create(arena);
  for (const char *next = as_printable(arena, string); *next != '\0'; next++)
    text_print(&text, strchr("&<>\"'", *next) != NULL ? "&#%d;" : "%c", *next);
  return text.bytes;
}

// An underscore within a word means nothing, so layers' names stay easy to read.
const char *as_markdown(Arena *arena, const char *string) {
  Text text = text_create(arena);
  string = as_printable(arena, string);
  for (const char *next = string; *next != '\0'; next++) {
    bool is_in_word = next > string && isalnum((unsigned char)next[-1]) && isalnum((unsigned char)next[1]);
    bool is_markup = strchr("\\`*[]<|&~$#@", *next) != NULL || (*next == '_' && !is_in_word);
    text_print(&text, "%s%c", is_markup ? "\\" : "", *next == '\n' ? ' ' : *next);
  }
  return text.bytes;
}

void append_json(Text *text, json_t *document, size_t flags) {
  flags |= JSON_REAL_PRECISION(9);
  size_t length = json_dumpb(document, NULL, 0, flags);
  char *bytes = arena_allocate(text->arena, length);
  text_append(text, bytes, json_dumpb(document, bytes, length, flags));
  json_decref(document);
}
