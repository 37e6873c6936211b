// Whole compiled programs in the cache, so that compiling the same thing again runs no pass.
#pragma once

#include "codegen/codegen.h"

// `recipe` is all that decides the program, apart from this compiler and its LLVM, which are added. NULL if
// nothing can be cached.
const char *program_key(Arena *arena, const char *cache_folder, const Target *target, const Text *recipe);

// A program as compile_kernels leaves it, but without its MLIR. NULL if it is not there.
Program *read_cached_program(Arena *arena, const char *cache_folder, const char *key, const Target *target);
// Then drops the programs that were used longest ago, until the rest take at most `most_bytes`.
void write_cached_program(Diagnostics *diagnostics, const char *cache_folder, const char *key,
                          const Program *program, int64_t most_bytes);
