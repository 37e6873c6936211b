// The device that `stapes train` and `stapes test` compile for: one that this machine has.
#pragma once

#include "cli/arguments.h"

// Settles `arguments->device` by the flags, and says what it has chosen.
bool choose_run_device(Arena *arena, Diagnostics *diagnostics, Arguments *arguments);
