#include "runtime/data/rows.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "runtime/core/thread_pool.h"
#include "runtime/data/audio_path.h"

typedef struct {
  const char *path;
  Arena *arena;  // NULL if the file is a manifest.
  Manifest rows;
  const char *problem;
} DataFile;

static void read_some_shards(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  DataFile *files = arguments[0];
  const ShardOptions *options = arguments[1];
  for (DataFile *file = files + begin; file < files + end; file++)
    if (file->arena != NULL) file->problem = read_shard(file->arena, file->path, *options, &file->rows);
}

static void read_all_shards(DataFile *files, int count, ShardOptions options, int threads) {
  void *arguments[] = {files, &options};
  if (threads == 0) threads = stapes_default_threads();
  StapesPool *pool = NULL;
  if (stapes_pool_create(threads < count ? threads : count, 0, &pool, NULL) == STAPES_OK)
    stapes_pool_launch(pool, read_some_shards, arguments, count);
  else
    read_some_shards(arguments, 0, count, NULL);
  stapes_pool_destroy(pool);
}

// The rows go to the manifest, or without one to the sink.
typedef struct {
  Manifest *rows;
  RowSink sink;
  bool has_rows;
} Destination;

// TensorFlowASR writes empty shards when it has more of them than rows.
static bool append_file(Arena *arena, const DataFile *file, Destination *destination,
                        Diagnostics *diagnostics) {
  Manifest *rows = destination->rows;
  destination->has_rows |= file->arena == NULL || file->rows.count > 0;
  if (file->arena == NULL)
    return rows != NULL ? read_manifest(arena, file->path, rows, diagnostics)
                        : scan_manifest(file->path, destination->sink, diagnostics);
  Location location = {file->path, 0};
  if (file->problem != NULL) return report_error(diagnostics, location, "the shard %s", file->problem);
  if (file->rows.count == 0) report_warning(diagnostics, location, "the shard has no records");
  if (rows == NULL) destination->sink.take(destination->sink.context, file->rows);
  for (int index = 0; rows != NULL && index < file->rows.count; index++)
    append_row(arena, rows, file->rows.items[index]);
  return true;
}

static bool read_files(Arena *arena, const char *const *paths, int path_count, ShardOptions options,
                       int threads, Destination destination, Diagnostics *diagnostics) {
  PathList names = {0};
  bool read = true;
  for (int index = 0; index < path_count; index++) {
    if (strchr(paths[index], '*') == NULL || path_exists(paths[index]))
      APPEND(arena, names, paths[index]);
    else if (append_matches(arena, paths[index], &names) == 0)
      read = report_error(diagnostics, (Location){paths[index], 0}, "no file matches this pattern");
  }
  DataFile *files = NEW_ARRAY(arena, DataFile, names.count);
  for (int index = 0; index < names.count; index++)
    files[index] =
        (DataFile){names.items[index], .arena = is_shard(names.items[index]) ? arena_branch(arena) : NULL};
  if (names.count > 0) read_all_shards(files, names.count, options, threads);
  for (int index = 0; index < names.count; index++)
    read = append_file(arena, &files[index], &destination, diagnostics) && read;
  return read && (destination.has_rows || report_error(diagnostics, NOWHERE, "the data has no rows"));
}

bool read_rows(Arena *arena, const char *const *paths, int path_count, ShardOptions options, int threads,
               Manifest *rows, Diagnostics *diagnostics) {
  return read_files(arena, paths, path_count, options, threads, (Destination){.rows = rows}, diagnostics);
}

bool scan_rows(const char *const *paths, int path_count, ShardOptions options, RowSink sink,
               Diagnostics *diagnostics) {
  Arena *scratch = arena_create();
  bool read = read_files(scratch, paths, path_count, options, 0, (Destination){.sink = sink}, diagnostics);
  arena_destroy(scratch);
  return read;
}

const char *describe_audio_error(Arena *arena, const ManifestRow *row, const AudioError *error) {
  AudioFile file;
  if (row->place->shard_audio == NULL) find_audio_file(row, &file);
  return format_string(arena, "'%s' %s", row->place->shard_audio == NULL ? file.path : row->path,
                       error->cause);
}

// A record's audio is read into memory, which the caller frees.
static bool open_source(const ManifestRow *row, AudioFile *file, AudioSource *source, AudioError *error) {
  const ShardAudio *audio = row->place->shard_audio;
  if (audio == NULL) {
    guess_audio_file(row, file);
    *source = (AudioSource){file->path, .segment = row->place->segment};
    return true;
  }
  void *bytes = malloc(audio->bytes);
  if (bytes == NULL) exit_out_of_memory(audio->bytes);
  *source = (AudioSource){.bytes = bytes, .length = audio->bytes};
  return read_shard_audio(audio, bytes, error);
}

// Looking for a file before opening it would add half to the cost of checking a WAV file.
static bool is_elsewhere(const ManifestRow *row, AudioFile *file, const AudioError *error) {
  return error->is_unopened && find_audio_file(row, file);
}

bool measure_row_audio(const ManifestRow *row, int sample_rate, bool trust_header, int64_t *sample_count,
                       FileOpener *opener, AudioError *error) {
  *sample_count = row->place->shard_audio != NULL ? row->place->shard_audio->sample_count : 0;
  if (*sample_count > 0) return true;
  AudioFile file;
  AudioSource source;
  bool measured = open_source(row, &file, &source, error);
  source.opener = opener;
  measured = measured && (measure_audio(source, sample_rate, trust_header, sample_count, error) ||
                          (is_elsewhere(row, &file, error) &&
                           measure_audio(source, sample_rate, trust_header, sample_count, error)));
  free((void *)source.bytes);
  return measured;
}

bool decode_row_audio(const ManifestRow *row, int sample_rate, double speed, float *samples,
                      int64_t sample_count, AudioError *error) {
  AudioFile file;
  AudioSource source;
  bool decoded = open_source(row, &file, &source, error) &&
                 (decode_audio(source, sample_rate, speed, samples, sample_count, error) ||
                  (is_elsewhere(row, &file, error) &&
                   decode_audio(source, sample_rate, speed, samples, sample_count, error)));
  free((void *)source.bytes);
  return decoded;
}
