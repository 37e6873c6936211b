#include "frontend/paths.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/files.h"
#include "base/patterns.h"

static char *normalized(Arena *arena, const char *form, const char *name) {
  utf8proc_uint8_t *mapped = (same_string(form, "NFC") ? utf8proc_NFC : utf8proc_NFD)((const uint8_t *)name);
  char *result = format_string(arena, "%s", mapped != NULL ? (const char *)mapped : name);
  free(mapped);
  return result;
}

// The folders before its first wildcard are respelled one by one, and the rest as a whole.
static const char *respell_pattern(Arena *arena, const char *pattern) {
  const char *slash = memrchr(pattern, '/', strcspn(pattern, "*")),
             *rest = slash != NULL ? slash + 1 : pattern;
  const char *folder =
      slash != NULL ? existing_spelling(arena, copy_string(arena, pattern, (size_t)(rest - pattern))) : ".";
  const char *spellings[] = {rest, normalized(arena, "NFC", rest), normalized(arena, "NFD", rest)};
  for (int index = 0; index < COUNT_OF(spellings); index++) {
    const char *tried = join_path(arena, folder, spellings[index]);
    if (names_files(arena, tried)) return tried;
  }
  return NULL;
}

const char *existing_spelling(Arena *arena, const char *path) {
  if (names_files(arena, path)) return path;
  const char *found =
      strchr(path, '*') != NULL ? respell_pattern(arena, path) : find_respelled(arena, ".", path, normalized);
  return found != NULL ? found : path;
}

const char *resolve_path(Arena *arena, const char *origin, const char *path) {
  const char *beside = join_path(arena, folder_of(arena, origin), path);
  const char *places[] = {beside, path};
  for (int index = 0; index < COUNT_OF(places); index++) {
    const char *found = existing_spelling(arena, places[index]);
    if (names_files(arena, found)) return found;
  }
  return beside;
}
