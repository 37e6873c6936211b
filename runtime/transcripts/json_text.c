#include "runtime/transcripts/json_text.h"

#include "runtime/inference/utf8.h"

void print_json_text(FILE *stream, const char *text) {
  for (int length = 0; *text != '\0'; text += length) {
    int wanted = length_of_character(*text);
    for (length = 1; length < wanted && continues_character(text, length, text[length]);) length++;
    if (length != wanted)
      fputs("\\ufffd", stream);
    else if ((uint8_t)*text < ' ')
      fprintf(stream, "\\u%04x", (unsigned)*text);
    else
      fprintf(stream, "%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", length, text);
  }
}

void print_json_string(FILE *stream, const char *before, const char *text) {
  fprintf(stream, "%s\"", before);
  print_json_text(stream, text);
  fputc('"', stream);
}
