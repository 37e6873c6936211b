// Keeps `stapes train` from replacing the program of a run that it would then be refused to join.
#pragma once

#include "cli/commands.h"

// Fails if another run is training into `folder`, or its checkpoint is of another model. The program checks
// again, and more closely. `*lock` is -1, or keeps other runs out until it is closed or this process becomes
// the program.
bool check_run_folder(const Invocation *invocation, const Spec *spec, const char *folder, int *lock);
