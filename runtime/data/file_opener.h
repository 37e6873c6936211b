// Opens many files in turn. Those of one folder mostly come together, and the way to it is then walked once.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

typedef struct KnownHeaders KnownHeaders;

enum { MOST_SPENT = 16 };

// A zeroed one is new.
typedef struct {
  struct stat status;     // Of the file that was opened last.
  KnownHeaders *headers;  // May be NULL.
  size_t folder_length;
  char folder[PATH_MAX];  // That file's, with its slash.
  bool is_open;
  int descriptor;
  int spent[MOST_SPENT], spent_count;  // Descriptors that wait to be closed together.
} FileOpener;

// For reading, and without waiting if it is a pipe. -1 with the cause in errno.
int open_next_file(FileOpener *opener, const char *path);
// Closes it, though perhaps only with the opener.
void release_file(FileOpener *opener, int descriptor);
void close_opener(FileOpener *opener);

// Gives the calling thread a table of descriptors of its own for good, if the system lets it. It then waits
// for no other thread, and its descriptors come in runs. None that it opens may be handed to another.
void open_files_apart(void);
