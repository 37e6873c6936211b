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

// Gives `text` in the Unicode normalization form "NFC" or "NFD".
typedef char *Normalizer(Arena *arena, const char *form, const char *text);

// An existing file that `path` names from `folder`, with backslashes as slashes, and accents as written,
// composed or decomposed. NULL if there is none.
const char *find_respelled(Arena *arena, const char *folder, const char *path, Normalizer *normalize);
