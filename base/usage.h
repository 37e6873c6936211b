// A command line's commands and options as data, for its manual page and its shell completion.
#pragma once

#include <stdbool.h>

#include "base/arena.h"

typedef struct {
  const char *name;        // Without its dashes.
  const char *value_name;  // Empty for a switch.
  const char *help;
  bool repeats;
  const char *choices;  // Between bars, where `value_name` has no room for them; or NULL.
} OptionUsage;

typedef struct {
  const char *name, *operands, *summary;
  LIST(OptionUsage) options;
  const char *note;  // Follows the options; or NULL.
} CommandUsage;

typedef LIST(CommandUsage) CommandUsages;
