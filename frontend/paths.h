// The files that a config names.
#pragma once

#include "base/text.h"

// `path`, or if that leads nowhere and another spelling of it does, that one: macOS decomposes the accents in
// file names, and editors compose them.
const char *existing_spelling(Arena *arena, const char *path);

// A path that the file `origin` names: beside that file if it exists there, else in the working directory.
// If it is in neither, the first of the two.
const char *resolve_path(Arena *arena, const char *origin, const char *path);
