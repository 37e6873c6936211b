// The rows of a data set, and their audio, whether they come from manifests or from shards.
#pragma once

#include "base/patterns.h"
#include "runtime/data/shards.h"

// Appends the rows of each file in turn. A path that does not exist and has a * is a pattern. Shards are read
// on `threads` threads; 0 is all that the process may use. Fails if a file as a whole cannot be read, or if
// there is no row.
bool read_rows(Arena *arena, const char *const *paths, int path_count, ShardOptions options, int threads,
               Manifest *rows, Diagnostics *diagnostics);

// As read_rows, for a caller that keeps no rows.
bool scan_rows(const char *const *paths, int path_count, ShardOptions options, RowSink sink,
               Diagnostics *diagnostics);

// For messages: the file that a row without a problem names, and what `error` says of it.
const char *describe_audio_error(Arena *arena, const ManifestRow *row, const AudioError *error);

// As measure_audio and decode_audio, for a row without a problem. `opener` may be NULL, and is left alone for
// a shard's record. Even on success, `error->is_unopened` is set if the file was not at the first guess.
bool measure_row_audio(const ManifestRow *row, int sample_rate, bool trust_header, int64_t *sample_count,
                       FileOpener *opener, AudioError *error);
bool decode_row_audio(const ManifestRow *row, int sample_rate, double speed, float *samples,
                      int64_t sample_count, AudioError *error);
