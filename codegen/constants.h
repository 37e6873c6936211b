// The part of a program's arena that never changes.
#pragma once

#include "ir/schedule.h"

// Writes `schedule->constants_bytes` bytes over zeros: each table, in the layout that its kernels read.
void lay_out_constants(const Schedule *schedule, char *bytes);
