// The options that only `check` has.
#pragma once

#include "cli/survey.h"

// The tolerances are the metrics', and then the fingerprint's.
enum { TOLERANCE_OF_NUMBERS = METRIC_COUNT, TOLERANCE_COUNT };

// What was not given is 0 or NULL.
typedef struct {
  const char *lock, *junit, *markdown;
  bool update;
  int64_t most_memory, most_launches;
  bool has_tolerance[TOLERANCE_COUNT];
  double tolerances[TOLERANCE_COUNT];  // As shares.
} CheckFlags;
