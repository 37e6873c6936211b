// Compiled code, kept in files that are named after all that decides it. A NULL folder keeps nothing.
#pragma once

#include <stdint.h>

#include "base/text.h"

// NULL if it is not there. An entry that a crash or a full disk has damaged counts as absent.
const void *read_cached(Arena *arena, const char *folder, const char *key, size_t *length);
// Leaves the cause of a failure in errno.
bool write_cached(Arena *arena, const char *folder, const char *key, const void *bytes, size_t length);

// Removes the entries that were written or marked longest ago, until the rest take at most `most_bytes`. The
// newest always stays.
void trim_cache(Arena *arena, const char *folder, int64_t most_bytes);
void mark_as_used(Arena *arena, const char *folder, const char *key);
