// A text file of any size, or a pipe, as UTF-8 seen through a window. A byte-order mark may say UTF-16.
#pragma once

#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>

enum { TEXT_LOOKAHEAD = 1 << 20, TEXT_WINDOW_BYTES = 4 << 20 };

typedef struct {
  const char *rest;     // A string of more than TEXT_LOOKAHEAD bytes, or all that is left.
  int line;             // Where `rest` starts, from 1.
  const char *problem;  // Why the file cannot be read on, or NULL. With a problem, `rest` is empty.

  FILE *stream;  // NULL at the end.
  char *window, *end;
  iconv_t from_utf16;    // NULL for UTF-8.
  char *undecoded;       // Of UTF-16...
  size_t partial_bytes;  // ...of which these are left from the piece before.
} TextFile;

// It must be closed even if it has a problem.
void text_file_open(TextFile *file, const char *path);
void text_file_close(TextFile *file);

// Moves `rest` on to `place`, which invalidates all pointers into the text. A move of more than
// TEXT_LOOKAHEAD is a problem, since the caller may have taken the window's end for the file's.
void text_file_advance(TextFile *file, const char *place);

// The start of the next line, after an LF, CRLF or CR; or the text's end.
const char *after_line(const char *text);

// Past any byte-order mark, which a line has when files were joined.
const char *after_mark(const char *text);
