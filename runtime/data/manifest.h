// Manifests: tab-separated files with the columns PATH, DURATION and TRANSCRIPT.
#pragma once

#include "base/diagnostics.h"

typedef struct ShardAudio ShardAudio;

typedef struct {
  Location location;
  const char *path;        // As the manifest has it.
  const char *audio_file;  // Where to open it: beside the manifest, or else in the working directory.
  const char *transcript;  // As the manifest has it; NULL for audio that is only to be transcribed.
  double seconds;          // The DURATION column; 0 if that is not a positive number.
  const char *problem;     // Why the row cannot be read, or NULL. With a problem, only `location` is set.
  const ShardAudio *shard_audio;  // For a shard's record, whose `audio_file` is only a name.
} ManifestRow;

// A zeroed manifest is empty.
typedef LIST(ManifestRow) Manifest;

// Appends the file's rows. Fails if the file as a whole cannot be read, or has no rows.
bool read_manifest(Arena *arena, const char *path, Manifest *manifest, Diagnostics *diagnostics);
