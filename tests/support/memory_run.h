// Runs an entry point over a copy of the arena. It needs runtime/core alone, so it builds for any processor.
#pragma once

#include "runtime/core/stapes.h"

// `memory` has the image's `arena_bytes`. Its state and working memory go in, and come back changed.
StapesStatus run_over_memory(const StapesHeader *image, const StapesKernel *kernels, const StapesEntry *entry,
                             int threads, char *memory, StapesError *error);
