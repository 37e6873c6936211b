// Other programs that compiling runs.
#pragma once

#include "codegen/codegen.h"

// Runs a NULL-ended command, with no shell. Returns 0 for success, -1 if it failed, or why it could not be
// run.
int run_tool(const char *const *command);
// The same, but what it prints, on either stream, goes to `output`.
int run_tool_quietly(Arena *arena, const char *const *command, const char **output);

// NULL if there is none, or if STAPES_PTXAS is empty.
const char *find_ptxas(Arena *arena);

// Where a tool may make its files. It is absolute, so that no path in it reads as an option.
const char *temporary_folder(void);

// Debian's packages of the compiler and the C library for a processor's family.
const char *cross_packages(const Target *host);
