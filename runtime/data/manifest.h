// Manifests: tables (TSV and CSV), JSON lines, Kaldi's folders and LibriSpeech's tree.
#pragma once

#include "base/diagnostics.h"
#include "runtime/data/audio.h"

typedef struct ShardAudio ShardAudio;

// Most of a manifest's rows share one.
typedef struct {
  const char *folder;             // Where a relative path is tried first.
  Segment segment;                // Of the file.
  const ShardAudio *shard_audio;  // For a shard's record, whose path is only a name.
  bool has_first_file;  // Whether the folder holds the first file that the manifest names by a relative path.
} AudioPlace;

typedef struct {
  Location location;
  const char *path, *transcript;  // As the manifest has them.
  const AudioPlace *place;
  double seconds;       // The duration that the manifest gives; 0 if that is not a positive number.
  const char *problem;  // Why the row cannot be read, or NULL. With a problem, only `location` is set.
} ManifestRow;

// A zeroed manifest is empty.
typedef struct {
  ManifestRow *items;
  int count, capacity;
  Arena *block;  // Holds the items alone, so that they grow without leaving copies behind.
} Manifest;

void append_row(Arena *arena, Manifest *manifest, ManifestRow row);

// Appends the rows of a file or a folder. Fails if that cannot be read as a whole, or has no rows.
bool read_manifest(Arena *arena, const char *path, Manifest *manifest, Diagnostics *diagnostics);

// Gets some thousands of rows at a time, which do not outlast the call.
typedef struct {
  void (*take)(void *context, Manifest rows);
  void *context;
} RowSink;

// As read_manifest, for a caller that keeps no rows.
bool scan_manifest(const char *path, RowSink sink, Diagnostics *diagnostics);
