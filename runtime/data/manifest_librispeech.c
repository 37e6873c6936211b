// LibriSpeech's tree: each chapter's folder has ID.flac for every line "ID TRANSCRIPT" of its *.trans.txt.
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "runtime/data/manifest_reader.h"

static const char *const extensions[] = {".flac", ".wav", ".opus", ".ogg", ".mp3"};

// A folder and those above it, so that a link back to one of them is not followed.
typedef struct Descent {
  const char *path;    // To open it by.
  const char *prefix;  // From the top, with a slash at its end; empty there.
  struct stat status;
  const struct Descent *parent;
} Descent;

// People convert the audio and keep the tree. A chapter's first file that exists speaks for the rest.
static const char *find_extension(Arena *scratch, const char *folder, const char *id) {
  for (int index = 0; index < COUNT_OF(extensions); index++)
    if (path_exists(format_string(scratch, "%s/%s%s", folder, id, extensions[index])))
      return extensions[index];
  return NULL;
}

static bool read_chapter(ManifestReader *reader, Arena *scratch, const Descent *folder, const char *path) {
  enum { ROWS_TRIED = 3 };
  TextFile file;
  open_manifest_file(reader, &file, path);
  const char *extension = NULL;
  Text audio = text_create(scratch);
  char *id = NULL, *transcript = NULL;
  for (int row = 0; read_keyed_line(reader, &file, &id, &transcript); row++) {
    if (extension == NULL && row < ROWS_TRIED) extension = find_extension(scratch, folder->path, id);
    const char *parts[] = {folder->prefix, id, extension != NULL ? extension : extensions[0]};
    audio.length = 0;
    for (int index = 0; index < COUNT_OF(parts); index++)
      text_append(&audio, parts[index], strlen(parts[index]));
    add_manifest_row(reader, (NewRow){.path = audio.bytes, .transcript = transcript});
  }
  return close_manifest_file(reader, &file);
}

// Hidden files include the ._NAME that macOS puts beside each NAME.
static int may_matter(const struct dirent *entry) {
  const char *name = entry->d_name;
  if (name[0] == '.') return false;
  if (entry->d_type == DT_REG) return has_extension(name, LIBRISPEECH_SUFFIX);
  for (int index = 0; index < COUNT_OF(extensions); index++)
    if (has_extension(name, extensions[index])) return false;
  return true;
}

static bool is_own_ancestor(const Descent *folder) {
  for (const Descent *above = folder->parent; above != NULL; above = above->parent)
    if (above->status.st_dev == folder->status.st_dev && above->status.st_ino == folder->status.st_ino)
      return true;
  return false;
}

static bool read_tree(ManifestReader *reader, Arena *scratch, Descent *folder) {
  if (stat(folder->path, &folder->status) != 0 || !S_ISDIR(folder->status.st_mode) || is_own_ancestor(folder))
    return true;
  struct dirent **entries = NULL;
  int count = scandir(folder->path, &entries, may_matter, versionsort);
  if (count < 0)
    return report_error(reader->diagnostics, (Location){folder->path, 0}, "cannot read the folder: %s",
                        strerror(errno));
  bool read = true;
  for (int index = 0; index < count; index++) {
    const char *name = entries[index]->d_name;
    Descent below = {join_path(scratch, folder->path, name), .parent = folder};
    below.prefix = format_string(scratch, "%s%s/", folder->prefix, name);
    read =
        read && (has_extension(name, LIBRISPEECH_SUFFIX) ? read_chapter(reader, scratch, folder, below.path)
                                                         : read_tree(reader, scratch, &below));
    free(entries[index]);
  }
  free((void *)entries);
  return read;
}

bool read_librispeech(ManifestReader *reader, const char *path) {
  Arena *scratch = arena_create();
  bool is_tree = is_folder(path);
  Descent top = {is_tree ? path : folder_of(scratch, path), .prefix = ""};
  set_audio_folder(reader, top.path);
  bool read = is_tree ? read_tree(reader, scratch, &top) : read_chapter(reader, scratch, &top, path);
  arena_destroy(scratch);
  return read;
}
