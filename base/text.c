#include "base/text.h"

#include <ctype.h>
#include <iconv.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Text text_create(Arena *arena) { return (Text){arena, arena_allocate(arena, 64), 0, 64}; }

static void reserve(Text *text, size_t more) {
  if (text->length + more < text->capacity) return;
  text->capacity = text->length + text->length / 2 + more + 1;
  text->bytes = memcpy(arena_allocate(text->arena, text->capacity), text->bytes, text->length);
}

void text_append(Text *text, const void *bytes, size_t length) {
  reserve(text, length);
  if (length > 0) memcpy(text->bytes + text->length, bytes, length);
  text->length += length;
  text->bytes[text->length] = '\0';
}

// vsnprintf counts what does not fit a byte at a time, which is slow for a long string.
void text_print_list(Text *text, const char *format, va_list arguments) {
  if (same_string(format, "%s") || strchr(format, '%') == NULL) {  // Most calls, and quicker without printf.
    const char *plain = *format == '%' ? va_arg(arguments, const char *) : format;
    text_append(text, plain, strlen(plain));
    return;
  }
  char *printed = NULL;
  int length = vasprintf(&printed, format, arguments);
  if (length < 0) exit_out_of_memory(strlen(format));
  text_append(text, printed, (size_t)length);
  free(printed);
}

void text_print(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_print_list(text, format, arguments);
  va_end(arguments);
}

char *format_string(Arena *arena, const char *format, ...) {
  Text text = text_create(arena);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&text, format, arguments);
  va_end(arguments);
  return text.bytes;
}

char *copy_string(Arena *arena, const char *start, size_t length) {
  return memcpy(arena_allocate(arena, length + 1), start, length);
}

bool same_string(const char *left, const char *right) { return strcmp(left, right) == 0; }

bool starts_with(const char *string, const char *prefix) {
  return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix) {
  size_t length = strlen(string), suffix_length = strlen(suffix);
  return length >= suffix_length && same_string(string + length - suffix_length, suffix);
}

static char *from_utf16(Arena *arena, const char *bytes, size_t *length) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1) return NULL;
  size_t room = 2 * *length;
  char *text = arena_allocate(arena, room + 1), *source = (char *)bytes, *end = text;
  bool converted = iconv(converter, &source, length, &end, &room) != (size_t)-1;
  iconv_close(converter);
  *length = (size_t)(end - text);
  return converted ? text : NULL;
}

char *text_from_bytes(Arena *arena, const char *bytes, size_t length) {
  bool utf16 = length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
  char *text = utf16 ? from_utf16(arena, bytes, &length) : copy_string(arena, bytes, length);
  if (text == NULL || strlen(text) != length) return NULL;
  return starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

enum { LONGEST_WORD = 127 };

// Levenshtein distance, blind to case.
static int edit_distance(const char *left, const char *right) {
  int row[LONGEST_WORD + 1] = {0};
  int width = (int)strnlen(right, LONGEST_WORD);
  for (int column = 0; column <= width; column++) row[column] = column;
  for (; *left != '\0'; left++) {
    int diagonal = row[0]++;
    for (int column = 1; column <= width; column++) {
      int best = diagonal + (tolower((unsigned char)*left) != tolower((unsigned char)right[column - 1]));
      if (row[column] + 1 < best) best = row[column] + 1;
      if (row[column - 1] + 1 < best) best = row[column - 1] + 1;
      diagonal = row[column];
      row[column] = best;
    }
  }
  return row[width];
}

const char *closest_word(const char *word, const char *const *candidates, int count) {
  const char *closest = NULL;
  int distance_to_beat = 3 + (int)strnlen(word, LONGEST_WORD) / 6;
  for (int index = 0; index < count; index++) {
    int distance = edit_distance(word, candidates[index]);
    if (distance >= distance_to_beat) continue;
    distance_to_beat = distance;
    closest = candidates[index];
  }
  return closest;
}
