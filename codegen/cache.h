// Compiled code, kept in files that are named after all that decides it. A NULL folder keeps nothing.
#pragma once

#include "base/text.h"

// NULL if it is not there. An entry that a crash or a full disk has damaged counts as absent.
const void *read_cached(Arena *arena, const char *folder, const char *key, size_t *length);
// Leaves the cause of a failure in errno.
bool write_cached(Arena *arena, const char *folder, const char *key, const void *bytes, size_t length);
