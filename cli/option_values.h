// Reads the value of each option into the arguments.
#pragma once

#include "cli/arguments.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Arguments *arguments;
  const char *option;   // Its name, without the dashes.
  bool is_unavailable;  // The error is no misuse: this version lacks what was asked for.
} OptionReader;

// Reports a bad value and returns false.
typedef bool ReadOption(OptionReader *reader, const char *value);

ReadOption take_output, take_variable, take_override, take_data, take_buckets, take_batch_size, take_target,
    take_arch, take_precision, take_collectives, take_emit, take_json, take_passes, take_size, take_memory,
    take_working_memory, take_local_batch_norm;

// "; did you mean <prefix><name>?", or "" if no name is close.
const char *suggest_name(Arena *arena, const char *word, const char *prefix, const char *const *names,
                         int count);
