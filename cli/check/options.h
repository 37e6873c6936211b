// Reads the options of `check`.
#pragma once

#include "cli/option_values.h"

ReadOption take_lock, take_update, take_junit, take_markdown, take_max_memory, take_max_launches,
    take_tolerance;

// Reports options that do not go together. The device is settled later, since the lock has a say in it.
bool check_lock_arguments(const OptionReader *reader);
