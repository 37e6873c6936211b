// Whole files and paths. Functions that fail leave the cause in errno.
#pragma once

#include "base/text.h"

// The file's bytes, with a NUL after them; NULL on failure. `length` may be NULL.
char *read_file(Arena *arena, const char *path, size_t *length);

// Writes beside `path` and renames, so that a reader sees the whole file or the old one.
bool write_file(Arena *arena, const char *path, const void *bytes, size_t length);

bool make_folders(Arena *arena, const char *path);
bool path_exists(const char *path);
bool is_folder(const char *path);
char *folder_of(Arena *arena, const char *path);

// `path` itself if it is absolute.
char *join_path(Arena *arena, const char *folder, const char *path);

// A path that the file `origin` names: beside that file if it exists there, else in the working directory.
// If it is in neither, the first of the two.
char *resolve_path(Arena *arena, const char *origin, const char *path);
