// The part of a lock that needs no code, and is the same on every machine.
#pragma once

#include "cli/buckets.h"
#include "cli/check/lock.h"

// Plans the model as `compile` would, and adds all sections but the fingerprint to `lock`.
bool record_structure(const Invocation *invocation, const Spec *spec, Module *module, BucketList buckets,
                      Lock *lock);
