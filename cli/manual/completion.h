#pragma once

#include "cli/arguments.h"

// Reports an operand of `stapes completion` that names no shell that it knows.
bool check_shell(const Arguments *arguments, Diagnostics *diagnostics);
