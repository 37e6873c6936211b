#include "codegen/cache.h"

#include "base/files.h"
#include "codegen/content_name.h"

// It follows an entry's bytes.
enum { CHECKSUM_LENGTH = 32 };

const void *read_cached(Arena *arena, const char *folder, const char *key, size_t *length) {
  const char *bytes =
      folder != NULL ? read_file(arena, join_path(arena, folder, content_name(arena, key)), length) : NULL;
  if (bytes == NULL || *length <= CHECKSUM_LENGTH) return NULL;
  *length -= CHECKSUM_LENGTH;
  return same_string(bytes + *length, content_name_of_bytes(arena, bytes, *length)) ? bytes : NULL;
}

bool write_cached(Arena *arena, const char *folder, const char *key, const void *bytes, size_t length) {
  if (folder == NULL) return true;
  Text entry = text_create(arena);
  text_append(&entry, bytes, length);
  text_append(&entry, content_name_of_bytes(arena, bytes, length), CHECKSUM_LENGTH);
  return make_folders(arena, folder) &&
         write_file(arena, join_path(arena, folder, content_name(arena, key)), entry.bytes, entry.length);
}
