// What a schedule's kernels cost, and what they are called. Programs, plans and locks all count this way.
#pragma once

#include "ir/schedule.h"

// Of its product or attention, if it has one.
int64_t kernel_flops(const Kernel *kernel);

// Each value that it loads or stores counts once, and for no more elements than the kernel goes over.
int64_t kernel_bytes(const Kernel *kernel);

// The node whose scope is the kernel's: its anchor, or else the first value that it stores.
const Node *naming_node(const Kernel *kernel);

// The largest kernel of a step that is one launch. The launch is named after it.
const Kernel *leading_kernel(const Step *launch);
