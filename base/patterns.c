#include "base/patterns.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

static int by_version(const void *left, const void *right) {
  return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

static int append_glob(Arena *arena, const char *pattern, PathList *paths) {
  glob_t found = {0};
  int count = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
  if (count > 0) qsort((void *)found.gl_pathv, (size_t)count, sizeof(char *), by_version);
  for (int index = 0; index < count; index++)
    APPEND(arena, *paths, format_string(arena, "%s", found.gl_pathv[index]));
  globfree(&found);
  return count;
}

// Brackets and question marks are more often part of a name than wildcards.
int append_matches(Arena *arena, const char *pattern, PathList *paths) {
  Text escaped = text_create(arena);
  for (const char *at = pattern; *at != '\0'; at++)
    text_print(&escaped, "%s%c", strchr("?[\\", *at) != NULL ? "\\" : "", *at);
  int count = append_glob(arena, escaped.bytes, paths);
  return count > 0 ? count : append_glob(arena, pattern, paths);
}

bool names_files(Arena *arena, const char *path) {
  return path_exists(path) || (strchr(path, '*') != NULL && append_matches(arena, path, &(PathList){0}) > 0);
}
