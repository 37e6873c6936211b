#include "runtime/recognizer/json_output.h"

#include "base/text.h"
#include "runtime/inference/utf8.h"

json_t *json_text(const char *text) {
  json_t *value = text != NULL ? json_string(text) : json_null();
  if (text == NULL || value != NULL) return value;
  Text mended = text_create(arena_create());
  for (int length = 0; *text != '\0'; text += length) {
    int wanted = length_of_character(*text);
    for (length = 1; length < wanted && continues_character(text, length, text[length]);) length++;
    text_print(&mended, "%.*s", length == wanted ? length : 3, length == wanted ? text : "\uFFFD");
  }
  value = json_string(mended.bytes);
  arena_destroy(mended.arena);
  return value;
}
