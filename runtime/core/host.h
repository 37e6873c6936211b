// What the core asks of the processor and the operating system.
#pragma once

#include "runtime/core/status.h"

StapesStatus stapes_check_architecture(const char *architecture, StapesError *error);

// Memory and swap, or the control group's limit if that is lower.
int64_t stapes_memory_limit(void);

// A clock that never goes back.
int64_t stapes_nanoseconds(void);

// Gives this thread the floating-point mode that kernels expect: denormals flushed, rounding to nearest and
// no traps. Returns the mode that it had.
uint64_t stapes_enter_kernel_mode(void);
void stapes_restore_mode(uint64_t mode);
