// Replicas on one machine, without MPI: processes forked from this one, which watches over them. They share a
// page for the few integers that they must agree on.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/diagnostics.h"

typedef struct Siblings Siblings;

typedef bool SiblingWork(Siblings *siblings, int index, void *context);

// Returns, in this process alone, whether the work succeeded in all `count` children. The first that fails
// ends the rest. SIGINT and SIGTERM are passed on to them, and `*stop_signal` is the one that stopped any.
bool run_siblings(int count, SiblingWork *work, void *context, atomic_int *stop_signal,
                  Diagnostics *diagnostics);

void siblings_add_integers(Siblings *siblings, int index, uint64_t *values, int64_t count);
