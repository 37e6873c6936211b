#include "runtime/data/manifest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "runtime/data/manifest_reader.h"

void append_row(Arena *arena, Manifest *manifest, ManifestRow row) {
  if (manifest->count == manifest->capacity) {
    if (manifest->block == NULL) manifest->block = arena_branch(arena);
    manifest->capacity = 2 * manifest->capacity + 16;
    manifest->items = arena_resize(manifest->block, sizeof row * (size_t)manifest->capacity);
  }
  manifest->items[manifest->count++] = row;
}

// A table's title may start with a bracket too, but hardly with a key.
static bool is_json(const char *path, const char *text) {
  text += strspn(text, "[ \t\r\n");
  return has_extension(path, ".jsonl") ||
         (text[0] == '{' && (has_extension(path, ".json") || text[1 + strspn(text + 1, " \t\r\n")] == '"'));
}

static bool read_single_file(ManifestReader *reader, const char *path) {
  TextFile file;
  open_manifest_file(reader, &file, path);
  set_audio_folder(reader, folder_of(reader->lasting.arena, path));
  bool read = true;
  if (is_json(path, file.rest))
    read_json_lines(reader, &file);
  else if (file.problem == NULL && file.rest[0] != '\0')
    read = read_table(reader, &file);
  return close_manifest_file(reader, &file) && read;
}

static bool is_kaldi_folder(Arena *arena, const char *folder) {
  return path_exists(join_path(arena, folder, "wav.scp"));
}

static bool read_folder(ManifestReader *reader, const char *folder) {
  Arena *arena = reader->lasting.arena;
  if (is_kaldi_folder(arena, folder)) return read_kaldi_folder(reader, folder);
  static const char *const listings[] = {"metadata.csv", "metadata.jsonl"};
  for (int index = 0; index < COUNT_OF(listings); index++) {
    const char *listing = join_path(arena, folder, listings[index]);
    if (path_exists(listing)) return read_single_file(reader, listing);
  }
  return read_librispeech(reader, folder) &&
         (reader->row_count > 0 ||
          report_error(reader->diagnostics, (Location){folder, 0},
                       "the folder has no wav.scp, metadata.csv or metadata.jsonl, and no rows in a "
                       "*" LIBRISPEECH_SUFFIX " below it; name a manifest in it, such as train.tsv"));
}

static bool read_any_kind(ManifestReader *reader, const char *path) {
  if (is_folder(path)) return read_folder(reader, path);
  if (has_extension(path, LIBRISPEECH_SUFFIX)) return read_librispeech(reader, path);
  const char *slash = strrchr(path, '/'), *name = slash != NULL ? slash + 1 : path;
  const char *folder = folder_of(reader->lasting.arena, path);
  bool is_kaldis = same_string(name, "wav.scp") || same_string(name, "text") || same_string(name, "segments");
  return is_kaldis && is_kaldi_folder(reader->lasting.arena, folder) ? read_kaldi_folder(reader, folder)
                                                                     : read_single_file(reader, path);
}

static bool run_reader(ManifestReader *reader, const char *path) {
  reader->buffer = malloc(TEXT_WINDOW_BYTES);
  if (reader->buffer == NULL) exit_out_of_memory(TEXT_WINDOW_BYTES);
  bool read = read_any_kind(reader, path);
  free(reader->buffer);
  if (!read || reader->row_count > 0) return read;
  struct stat status;
  bool is_pipe = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
  return report_error(reader->diagnostics, (Location){path, 0}, "the manifest has no rows%s",
                      is_pipe ? "; a pipe can be read only once, so give a file" : "");
}

bool read_manifest(Arena *arena, const char *path, Manifest *manifest, Diagnostics *diagnostics) {
  ManifestReader reader = {diagnostics, {.arena = arena}, .rows = manifest, .of_rows = {.arena = arena}};
  return run_reader(&reader, path);
}

bool scan_manifest(const char *path, RowSink sink, Diagnostics *diagnostics) {
  Manifest rows = {0};
  ManifestReader reader = {diagnostics, .rows = &rows, .sink = sink};
  reader.lasting.arena = arena_create();
  reader.of_rows.arena = arena_create();
  bool read = run_reader(&reader, path);
  if (read && rows.count > 0) sink.take(sink.context, rows);
  arena_destroy(reader.of_rows.arena);
  arena_destroy(reader.lasting.arena);
  return read;
}
