#include "base/text_file.h"

#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

enum { PIECE_BYTES = 1 << 16 };

static void stop_reading(TextFile *file) {
  if (file->stream != NULL) fclose(file->stream);
  file->stream = NULL;
}

static void fail(TextFile *file, const char *problem) {
  if (file->problem == NULL) file->problem = problem;
  file->rest = "";
  stop_reading(file);
}

// Returns how many bytes there were.
static size_t read_piece(TextFile *file, char *bytes) {
  size_t count = fread(bytes, 1, PIECE_BYTES, file->stream);
  if (ferror(file->stream)) fail(file, strerror(errno));
  if (count < PIECE_BYTES) stop_reading(file);
  return count;
}

// A piece may end within a character.
static void decode_piece(TextFile *file, size_t count) {
  char *source = file->undecoded;
  size_t left = file->partial_bytes + count, room = 2 * (size_t)PIECE_BYTES;
  if (iconv(file->from_utf16, &source, &left, &file->end, &room) == (size_t)-1 &&
      (errno != EINVAL || file->stream == NULL))
    fail(file, "it starts as UTF-16 does, but is damaged or cut off");
  memmove(file->undecoded, source, file->partial_bytes = left);
}

// `fresh` is where the text starts that has not been looked at.
static void fill_window(TextFile *file, const char *fresh) {
  while (file->stream != NULL && file->end - file->window < TEXT_WINDOW_BYTES - 2 * PIECE_BYTES) {
    if (file->from_utf16 != NULL)
      decode_piece(file, read_piece(file, file->undecoded + file->partial_bytes));
    else
      file->end += read_piece(file, file->end);
  }
  *file->end = '\0';
  if (fresh + strlen(fresh) != file->end)
    fail(file, "it is not a text file in UTF-8, or in UTF-16 with a byte-order mark");
}

static void start_utf16(TextFile *file, size_t count) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1) {
    fail(file, "it is in UTF-16, for which this system's iconv has no module; save it as UTF-8");
    return;
  }
  file->from_utf16 = converter;
  decode_piece(file, count);
}

void text_file_open(TextFile *file, const char *path) {
  *file = (TextFile){.line = 1, .stream = fopen(path, "rbe")};
  if (file->stream == NULL) {
    fail(file, strerror(errno));
    return;
  }
  size_t bytes = TEXT_WINDOW_BYTES + 2 * PIECE_BYTES;
  file->rest = file->end = file->window = malloc(bytes);
  if (file->window == NULL) exit_out_of_memory(bytes);
  char *start = file->undecoded = file->window + TEXT_WINDOW_BYTES;
  size_t count = read_piece(file, start);
  if (count >= 2 && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0))
    start_utf16(file, count);
  else
    file->end = mempcpy(file->window, start, count);
  fill_window(file, file->window);
  file->rest = after_mark(file->rest);
}

void text_file_close(TextFile *file) {
  stop_reading(file);
  if (file->from_utf16 != NULL) iconv_close(file->from_utf16);
  free(file->window);
}

void text_file_advance(TextFile *file, const char *place) {
  if (file->problem != NULL) return;
  size_t length = (size_t)(place - file->rest);
  if (length > TEXT_LOOKAHEAD || file->line > INT_MAX - TEXT_LOOKAHEAD) {
    fail(file, length > TEXT_LOOKAHEAD ? "this line is longer than 1 MiB" : "it has too many lines");
    return;
  }
  for (const char *at = file->rest; (at = memchr(at, '\n', (size_t)(place - at))) != NULL; at++) file->line++;
  for (const char *at = file->rest; (at = memchr(at, '\r', (size_t)(place - at))) != NULL; at++)
    file->line += at[1] != '\n';
  file->rest = place;
  size_t left = (size_t)(file->end - place);
  if (file->stream == NULL || left > TEXT_LOOKAHEAD + 1) return;
  file->rest = memmove(file->window, place, left);
  file->end = file->window + left;
  fill_window(file, file->end);
}

const char *after_line(const char *text) {
  text += strcspn(text, "\r\n");
  return text + (text[0] != '\0') + (text[0] == '\r' && text[1] == '\n');
}

const char *after_mark(const char *text) {
  while (text[0] == '\xef' && text[1] == '\xbb' && text[2] == '\xbf') text += 3;
  return text;
}
