// The spec's data sets.
#pragma once

#include <stdbool.h>

#include "base/diagnostics.h"

// A file or folder to read. If the config names none, both strings are NULL.
typedef struct {
  const char *path;                // Resolved, but not opened. NULL if it needs an undefined variable.
  const char *undefined_variable;  // That variable's name, or NULL.
  Location location;
} PathSpec;

// Each row is trained on once at each of these speeds. None is the same as the one speed 1.
typedef struct {
  const double *factors;
  int count;
} SpeedsSpec;

// A data set that is absent or not enabled has no manifests and no tfrecords_dir.
typedef struct {
  const PathSpec *manifests;
  int manifest_count;
  bool shuffle;
  const char *name;
  const char *stage;  // Starts the names of its shards, and is its key in the metadata file.
  PathSpec tfrecords_dir, metadata;
  SpeedsSpec speed_perturbation;  // Only the training set has any.
  Location location;
} DatasetSpec;

typedef struct {
  DatasetSpec train, eval;
  const DatasetSpec *tests;
  int test_count;
} DataSpec;
