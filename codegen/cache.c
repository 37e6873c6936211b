#include "codegen/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "codegen/content_name.h"

enum { CHECKSUM_LENGTH = 32, SECONDS_IN_A_DAY = 24 * 60 * 60 };

// It follows an entry's bytes. It covers the name too, so that no entry serves under another's.
static const char *checksum_of(Arena *arena, const char *name, const void *bytes, size_t length) {
  return content_name(arena, format_string(arena, "%s%s", name, content_name_of_bytes(arena, bytes, length)));
}

const void *read_cached(Arena *arena, const char *folder, const char *key, size_t *length) {
  if (folder == NULL) return NULL;
  const char *name = content_name(arena, key),
             *bytes = read_file(arena, join_path(arena, folder, name), length);
  if (bytes == NULL || *length <= CHECKSUM_LENGTH) return NULL;
  *length -= CHECKSUM_LENGTH;
  return same_string(bytes + *length, checksum_of(arena, name, bytes, *length)) ? bytes : NULL;
}

bool write_cached(Arena *arena, const char *folder, const char *key, const void *bytes, size_t length) {
  if (folder == NULL) return true;
  const char *name = content_name(arena, key);
  Text entry = text_create(arena);
  text_append(&entry, bytes, length);
  text_append(&entry, checksum_of(arena, name, bytes, length), CHECKSUM_LENGTH);
  return make_folders(arena, folder) &&
         write_file(arena, join_path(arena, folder, name), entry.bytes, entry.length);
}

void mark_as_used(Arena *arena, const char *folder, const char *key) {
  utimensat(AT_FDCWD, join_path(arena, folder, content_name(arena, key)), NULL, 0);
}

typedef struct {
  const char *path;
  int64_t bytes, used_at;
} CacheEntry;

static int newest_first(const void *left, const void *right) {
  int64_t first = ((const CacheEntry *)left)->used_at, second = ((const CacheEntry *)right)->used_at;
  return (first < second) - (first > second);
}

void trim_cache(Arena *arena, const char *folder, int64_t most_bytes) {
  DIR *listing = opendir(folder);
  if (listing == NULL) return;
  LIST(CacheEntry) entries = {0};
  for (const struct dirent *file = readdir(listing); file != NULL; file = readdir(listing)) {
    const char *path = join_path(arena, folder, file->d_name);
    struct stat status;
    if (strspn(file->d_name, "0123456789abcdef") != CHECKSUM_LENGTH || stat(path, &status) != 0) continue;
    // What a compile that was killed left behind.
    if (ends_with(path, ".partial") && status.st_mtime < time(NULL) - SECONDS_IN_A_DAY) unlink(path);
    if (strlen(file->d_name) == CHECKSUM_LENGTH)
      APPEND(arena, entries,
             (CacheEntry){path, status.st_size, status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec});
  }
  closedir(listing);
  if (entries.count > 0) qsort(entries.items, (size_t)entries.count, sizeof(CacheEntry), newest_first);
  int64_t bytes = 0;
  for (int index = 0; index < entries.count; index++) {
    bytes += entries.items[index].bytes;
    if (index > 0 && bytes > most_bytes) unlink(entries.items[index].path);
  }
}
