// The last two passes, which turn a graph into ir/schedule.h's form.
#pragma once

#include "ir/schedule.h"
#include "passes/passes.h"

// Groups the nodes into kernels and gives every stored value a buffer. Expects what run_passes leaves, and
// adds copy nodes to it. NULL after an error.
Schedule *fuse(Module *module, const PassOptions *options);

// Gives every buffer its offset.
void plan_memory(Schedule *schedule);

// Reports an entry point that needs more working memory than `budget`, with its largest buffers. 0 is no
// limit.
bool check_memory_budget(const Schedule *schedule, int64_t budget);

// The kernels of each entry point, with what they compute, load and store.
void print_schedule(Text *text, const Schedule *schedule);
