// Spreads a kernel's tasks over threads, for launches as short as a few microseconds.
#pragma once

#include "runtime/core/status.h"

typedef struct StapesPool StapesPool;

// `threads` counts the caller's, which takes part in every launch. The others are in kernel mode (host.h).
StapesStatus stapes_pool_create(int threads, size_t scratch_bytes, StapesPool **pool, StapesError *error);
void stapes_pool_destroy(StapesPool *pool);

// Returns when each task in [0, task_count) has run once.
void stapes_pool_launch(StapesPool *pool, StapesKernel kernel, void *const *arguments, int64_t task_count);
// The same for a reversible kernel (program.h). Each thread has its usual share, and begins at its end: with
// what the launch before has left in its cache.
void stapes_pool_launch_backwards(StapesPool *pool, StapesKernel kernel, void *const *arguments,
                                  int64_t task_count);
