// The processes that train together, and how they come to agree. Replica 0 leads: it alone speaks, logs and
// saves.
//
// NULL stands for a process that is alone. All replicas make each of these calls together, but for the first
// three. If they cannot reach each other, the job ends there.
#pragma once

#include <stdint.h>

#include "runtime/replicas/watchdog.h"

// Some of the replicas, and this one's place among them.
typedef struct {
  int place, count;
  bool has_leader;
} Peers;

typedef struct Replicas {
  int index, count;
  Diagnostics *diagnostics;
  HeldMessages held;
  Watchdog watchdog;
  struct Mpi *mpi;  // One of these two joins them.
  struct Siblings *siblings;
  Peers on_machine;
  bool know_of_failure;  // Whether all have learnt that one has failed.
} Replicas;

static inline int replica_index(const Replicas *replicas) { return replicas != NULL ? replicas->index : 0; }
static inline int replica_count(const Replicas *replicas) { return replicas != NULL ? replicas->count : 1; }
static inline bool is_leader(const Replicas *replicas) { return replica_index(replicas) == 0; }

// Replaces each value by its sum. `purpose` is as for begin_wait.
void add_over_replicas(Replicas *replicas, int64_t *values, int64_t count, const char *purpose);
void copy_from_leader(Replicas *replicas, void *bytes, size_t count);

// If any has failed, the first of those shows its errors.
bool all_succeeded(Replicas *replicas, bool succeeded);

typedef struct {
  const char *difference;  // As in "another program".
  uint64_t hash;
} Fingerprint;

// Fails on all if any replica has other hashes than the leader.
bool check_fingerprints(Replicas *replicas, const Fingerprint *fingerprints, int count);

// For a failure that the others cannot be told of, since they may be anywhere in a step.
__attribute__((noreturn)) void end_job(Replicas *replicas);
