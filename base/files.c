#include "base/files.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *read_file(Arena *arena, const char *path, size_t *length) {
  FILE *file = fopen(path, "rb");
  if (file == NULL) return NULL;
  Text text = text_create(arena);
  struct stat status;
  if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode)) {
    text.capacity = (size_t)status.st_size + 1;
    text.bytes = arena_allocate(arena, text.capacity);
  }
  char chunk[1 << 16];
  while (!feof(file) && !ferror(file)) text_append(&text, chunk, fread(chunk, 1, sizeof chunk, file));
  int cause = ferror(file) ? errno : 0;
  fclose(file);
  errno = cause;
  if (length != NULL) *length = text.length;
  return cause == 0 ? text.bytes : NULL;
}

bool write_file(Arena *arena, const char *path, const void *bytes, size_t length) {
  static atomic_int serial_number;
  const char *partial = format_string(arena, "%s.%d-%d.partial", path, (int)getpid(), serial_number++);
  FILE *file = fopen(partial, "wb");
  if (file == NULL) return false;
  bool written = fwrite(bytes, 1, length, file) == length;
  if (fclose(file) == 0 && written && rename(partial, path) == 0) return true;
  int cause = errno;
  unlink(partial);
  errno = cause;
  return false;
}

bool make_folders(Arena *arena, const char *path) {
  struct stat status;
  if (stat(path, &status) == 0) {
    errno = ENOTDIR;
    return S_ISDIR(status.st_mode);
  }
  const char *parent = folder_of(arena, path);
  if (!same_string(parent, path) && !make_folders(arena, parent)) return false;
  return mkdir(path, 0777) == 0 || errno == EEXIST;
}

bool path_exists(const char *path) { return access(path, F_OK) == 0; }

bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

char *folder_of(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  if (slash == NULL) return copy_string(arena, ".", 1);
  return copy_string(arena, path, slash == path ? 1 : (size_t)(slash - path));
}

char *join_path(Arena *arena, const char *folder, const char *path) {
  if (path[0] == '/' || same_string(folder, ".")) return copy_string(arena, path, strlen(path));
  return format_string(arena, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", path);
}

// Name by name, since a folder and its files may come from different systems.
const char *find_respelled(Arena *arena, const char *folder, const char *path, Normalizer *normalize) {
  static const char *const forms[] = {NULL, "NFC", "NFD"};
  const char *found = strchr("/\\", path[0]) != NULL ? "/" : folder, *rest = path + strspn(path, "/\\");
  if (*rest == '\0') return NULL;
  for (; found != NULL && *rest != '\0'; rest += strspn(rest, "/\\")) {
    const char *name = copy_string(arena, rest, strcspn(rest, "/\\")), *parent = found;
    rest += strlen(name);
    found = NULL;
    for (int index = 0; found == NULL && index < COUNT_OF(forms); index++) {
      const char *tried = join_path(arena, parent, index == 0 ? name : normalize(arena, forms[index], name));
      if (path_exists(tried)) found = tried;
    }
  }
  return found;
}
