#include "codegen/content_name.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

const char *content_name_of_bytes(Arena *arena, const void *bytes, size_t length) {
  XXH128_hash_t hash = XXH3_128bits(bytes, length);
  return format_string(arena, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

const char *content_name(Arena *arena, const char *text) {
  return content_name_of_bytes(arena, text, strlen(text));
}
