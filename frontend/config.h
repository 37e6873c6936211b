// From a config file (a Jinja template of YAML) to a checked Spec.
#pragma once

#include "frontend/spec.h"

typedef struct {
  const char *path;
  const char *const *variables;  // "NAME=VALUE", as given to --var.
  int variable_count;
  const char *const *overrides;  // "KEY.PATH=VALUE", as given to --set.
  int override_count;
  bool text_only;  // Only the tokenizer and the data sets are read, and `path` may be NULL for an empty
                   // config.
} ConfigSource;

// NULL once errors have been reported.
Spec *load_config(Arena *arena, const ConfigSource *source, Diagnostics *diagnostics);
