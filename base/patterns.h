// Paths with wildcards.
#pragma once

#include "base/text.h"

typedef LIST(const char *) PathList;

// Appends the files that a shell's pattern matches, with train_2 before train_10. Returns how many.
int append_matches(Arena *arena, const char *pattern, PathList *paths);

// Whether `path` exists, or has a `*` and matches a file.
bool names_files(Arena *arena, const char *path);
