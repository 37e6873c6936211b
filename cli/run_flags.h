// The command line of `stapes train` and `stapes test`, which is TensorFlowASR's: Python Fire's.
#pragma once

#include "cli/option_values.h"

// `words` come after the command. Returns false after an error, or with `*wants_help`.
bool read_run_flags(OptionReader *reader, int count, char **words, bool *wants_help);
void describe_run_flags(Arena *arena, CommandKind command, CommandUsage *usage);
