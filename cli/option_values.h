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

ReadOption read_output, read_variable_option, read_override, read_data, read_buckets, read_batch_size,
    read_target, read_arch, read_precision, read_collectives, read_emit, read_json, read_passes, read_size;

// "; did you mean <prefix><name>?", or "" if no name is close.
const char *suggest_name(Arena *arena, const char *word, const char *prefix, const char *const *names,
                         int count);
