// Finds the file that a manifest's row names. Any thread may call it.
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "runtime/data/manifest.h"

typedef struct {
  char path[PATH_MAX];
  struct stat status;
} AudioFile;

// The first path that find_audio_file tries, which is nearly always right. It leaves the status alone.
void guess_audio_file(const ManifestRow *row, AudioFile *file);

// A relative path is tried in the row's folder, beside its manifest, and in the working directory. So are its
// other spellings: with Windows's backslashes as slashes, and accents composed or decomposed. If there is no
// such file, the path is the first of those.
bool find_audio_file(const ManifestRow *row, AudioFile *file);

// Whether it is found only in the working directory, unlike its manifest's first. Corpora often name their
// files alike, so it may be another's.
bool is_stray_file(const ManifestRow *row);
