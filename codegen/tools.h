// Other programs that compiling runs.
#pragma once

#include "codegen/codegen.h"

// Runs a NULL-ended command, with no shell. Returns 0 for success, -1 if it failed, or why it could not be
// run.
int run_tool(const char *const *command);
