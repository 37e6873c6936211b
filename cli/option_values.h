// Reads the value of each option into the arguments.
#pragma once

#include "cli/arguments.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Arguments *arguments;
  const char *option;  // Its name, without the dashes.
} OptionReader;

// Reports a bad value and returns false.
typedef bool ReadOption(OptionReader *reader, const char *value);

ReadOption take_output, take_variable, take_override, take_data, take_buckets, take_batch_size, take_target,
    take_arch, take_precision, take_collectives, take_emit, take_json, take_passes, take_size, take_memory,
    take_working_memory, take_local_batch_norm, take_disable, take_entry;

// The values that an option takes, between bars, if its help has no room for them; or NULL.
const char *choices_of(Arena *arena, ReadOption *read);

// Reports "--<option> takes <wanted>, not '<value>'", and returns false.
bool bad_value(OptionReader *reader, const char *wanted, const char *value);
// The index of `value` among the names, or -1 after an error.
int choose_name(OptionReader *reader, const char *value, const char *const *names, int count);
// 0 unless all of `text` is a whole number from 1 to `most`.
int positive_number(const char *text, int most);
bool take_bytes(OptionReader *reader, const char *value, int64_t *result);

// "; did you mean <prefix><name>?", or "" if no name is close.
const char *suggest_name(Arena *arena, const char *word, const char *prefix, const char *const *names,
                         int count);
