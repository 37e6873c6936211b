// The spec's data sets.
#pragma once

#include <stdbool.h>

#include "base/diagnostics.h"

typedef struct {
  const char *path;                // Resolved, but not opened. NULL if it needs an undefined variable.
  const char *undefined_variable;  // That variable's name, or NULL.
  Location location;
} ManifestSpec;

// A data set that is absent or not enabled has no manifests.
typedef struct {
  const ManifestSpec *manifests;
  int manifest_count;
  bool shuffle;
} DatasetSpec;

typedef struct {
  DatasetSpec train, eval;
  const DatasetSpec *tests;
  int test_count;
} DataSpec;
