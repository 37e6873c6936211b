#pragma once

#include "ir/schedule.h"

// Appends bytes that are equal for two kernels only if they compute the same thing from their arguments. A
// model repeats few kernels many times, and this is far quicker than writing each one's code to compare.
void append_kernel_key(Text *key, const Kernel *kernel);
