#include "frontend/paths.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/files.h"

static char *normalized(Arena *arena, const char *form, const char *name) {
  utf8proc_uint8_t *mapped = (same_string(form, "NFC") ? utf8proc_NFC : utf8proc_NFD)((const uint8_t *)name);
  char *result = format_string(arena, "%s", mapped != NULL ? (const char *)mapped : name);
  free(mapped);
  return result;
}

const char *existing_spelling(Arena *arena, const char *path) {
  const char *found = path_exists(path) ? NULL : find_respelled(arena, ".", path, normalized);
  return found != NULL ? found : path;
}

const char *resolve_path(Arena *arena, const char *origin, const char *path) {
  const char *beside = join_path(arena, folder_of(arena, origin), path);
  const char *places[] = {beside, path};
  for (int index = 0; index < COUNT_OF(places); index++) {
    const char *found = existing_spelling(arena, places[index]);
    if (path_exists(found)) return found;
  }
  return beside;
}
