// From a config file (a Jinja template of YAML), or a Hugging Face model folder, to a checked Spec.
#pragma once

#include "frontend/spec.h"

typedef struct {
  const char *path;
  const char *const *variables;  // "NAME=VALUE", as given to --var.
  int variable_count;
  const char *const *overrides;  // "KEY.PATH=VALUE", as given to --set.
  int override_count;
  bool text_only;  // Reads only the tokenizer and the data sets. `path` may then be NULL, for no file.
} ConfigSource;

// NULL once errors have been reported.
Spec *load_config(Arena *arena, const ConfigSource *source, Diagnostics *diagnostics);

// Whether it is, or names, a model folder. Reports nothing.
bool config_has_folder(Arena *arena, const ConfigSource *source);
