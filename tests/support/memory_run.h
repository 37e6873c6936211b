// Runs an entry point over a copy of the arena. It needs runtime/core alone, so it builds for any processor.
#pragma once

#include "runtime/core/stapes.h"

typedef union {
  float real;
  int32_t integer;
} Word;

// With `kind` 0 or 2 it is filled with NaNs, and with 1 with a number that would win any maximum. That holds
// for f32, and for each half of a word as bf16.
void spoil_working_memory(const StapesHeader *image, Word *memory, int kind);

// `memory` has the image's `arena_bytes`. Its state and working memory go in, and come back changed.
StapesStatus run_over_memory(const StapesHeader *image, const StapesKernel *kernels, const StapesEntry *entry,
                             int threads, char *memory, StapesError *error);
// Runs it on 1, 2, ... `count` threads, each time over the next of as many copies.
StapesStatus run_on_more_threads(const StapesHeader *image, const StapesKernel *kernels,
                                 const StapesEntry *entry, int count, char *memories, StapesError *error);
