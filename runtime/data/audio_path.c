#include "runtime/data/audio_path.h"

#include <string.h>

#include "base/files.h"
#include "runtime/text/unicode.h"

// This runs for every row, so it takes nothing from an arena. A path that is too long is cut short.
static bool spell(const char *folder, const char *path, AudioFile *file) {
  bool is_whole = path[0] == '/' || same_string(folder, ".");
  const char *parts[] = {is_whole ? "" : folder, is_whole || ends_with(folder, "/") ? "" : "/", path};
  char *end = file->path, *limit = file->path + sizeof file->path - 1;
  for (int index = 0; index < COUNT_OF(parts); index++)
    end = mempcpy(end, parts[index], strnlen(parts[index], (size_t)(limit - end)));
  *end = '\0';
  return end < limit;
}

void guess_audio_file(const ManifestRow *row, AudioFile *file) {
  if (!spell(row->place->folder, row->path, file)) file->path[0] = '\0';
}

static bool try_as_written(const char *folder, const char *path, AudioFile *file) {
  return spell(folder, path, file) && stat(file->path, &file->status) == 0;
}

static bool try_respelled(const char *folder, const char *path, AudioFile *file) {
  Arena *scratch = arena_create();
  const char *found = find_respelled(scratch, folder, path, apply_normalization_form);
  bool exists = found != NULL && try_as_written(".", found, file);
  arena_destroy(scratch);
  return exists;
}

static bool has_other_spellings(const char *path) {
  for (; *path != '\0'; path++)
    if (*path == '\\' || (unsigned char)*path >= 0x80) return true;
  return false;
}

bool find_audio_file(const ManifestRow *row, AudioFile *file) {
  const char *first = row->place->folder, *manifest = row->location.file, *slash = strrchr(manifest, '/');
  if (try_as_written(first, row->path, file)) return true;
  char beside[PATH_MAX] = ".";
  if (slash != NULL)
    snprintf(beside, sizeof beside, "%.*s", (int)(slash - manifest) + (slash == manifest), manifest);
  const char *folders[3] = {first};
  int count = 1;
  if (row->path[0] != '/' && !same_string(beside, first)) folders[count++] = beside;
  if (row->path[0] != '/' && !same_string(beside, ".") && !same_string(first, ".")) folders[count++] = ".";
  for (int index = 1; index < count; index++)
    if (try_as_written(folders[index], row->path, file)) return true;
  for (int index = 0; index < count && has_other_spellings(row->path); index++)
    if (try_respelled(folders[index], row->path, file)) return true;
  spell(first, row->path, file);
  return false;
}

bool is_stray_file(const ManifestRow *row) {
  AudioFile found, here;
  return row->place->has_first_file && row->path[0] != '/' && !same_string(row->place->folder, ".") &&
         find_audio_file(row, &found) && spell(".", row->path, &here) && same_string(found.path, here.path);
}
