// One function for each parser, which gives it any bytes and aborts if it breaks a promise. libFuzzer calls
// them through fuzzer.c, and test_corpus.c calls them with what corpus/ holds.
#pragma once

#include "base/diagnostics.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  const char *bytes;  // A NUL follows them.
  size_t length;
} FuzzInput;

typedef struct {
  const char *name;
  bool (*read)(FuzzInput input);  // Whether all of the input was accepted.
} FuzzTarget;

extern const FuzzTarget fuzz_targets[];
extern const int fuzz_target_count;

// Writes files in the working directory, which must be a scratch folder. Returns whether the input was
// accepted; if it was not, an error must have been reported.
bool run_fuzz_target(const FuzzTarget *target, const void *bytes, size_t length, FILE *messages);
