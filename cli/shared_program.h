// Under mpirun or srun, every process of the job runs `stapes train`. One compiles for all that share its
// folder.
#pragma once

#include "cli/commands.h"
#include "runtime/replicas/held_messages.h"

// Compiles the output, unless another process does while this one waits. If it does compile, it speaks again.
bool compile_once(const Invocation *invocation, const Spec *spec, HeldMessages *held);
