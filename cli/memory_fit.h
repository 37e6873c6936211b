// What --memory does: chooses batches and a working budget that keep the program's peak within a limit.
#pragma once

#include "cli/buckets.h"

// The options for compiling these buckets.
PassOptions lowering_options(Arena *arena, const Arguments *arguments, BucketList buckets,
                             int64_t memory_budget);

// Unless --batch-size was given, lowers each bucket's batch to the largest that fits without recomputation,
// or to 1. Gives the memory that is left for intermediate values.
bool fit_memory(const Invocation *invocation, const Spec *spec, BucketList buckets, int64_t *memory_budget);
