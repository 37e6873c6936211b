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

// Name by name, since a folder and its files may come from different systems.
static bool try_respelled(const char *folder, const char *path, AudioFile *file) {
  static const char *const forms[] = {NULL, "NFC", "NFD"};
  Arena *scratch = arena_create();
  const char *found = strchr("/\\", path[0]) != NULL ? "/" : folder;
  for (const char *rest = path + strspn(path, "/\\"); found != NULL && *rest != '\0';
       rest += strspn(rest, "/\\")) {
    const char *name = copy_string(scratch, rest, strcspn(rest, "/\\")), *parent = found;
    rest += strlen(name);
    found = NULL;
    for (int index = 0; found == NULL && index < COUNT_OF(forms); index++)
      if (try_as_written(parent, index == 0 ? name : apply_normalization_form(scratch, forms[index], name),
                         file))
        found = copy_string(scratch, file->path, strlen(file->path));
  }
  arena_destroy(scratch);
  return found != NULL && path[strspn(path, "/\\")] != '\0';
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
