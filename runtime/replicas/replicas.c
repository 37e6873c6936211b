#include "runtime/replicas/replicas.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/replicas/mpi.h"
#include "runtime/replicas/siblings.h"

enum { SECONDS_LEFT_TO_LEADER = 1 };

void add_over_replicas(Replicas *replicas, int64_t *values, int64_t count, const char *purpose) {
  if (replicas == NULL) return;
  StapesError error;
  StapesStatus status = STAPES_OK;
  begin_wait(&replicas->watchdog, purpose);
  if (replicas->mpi != NULL)
    status = mpi_add_integers(replicas->mpi, (uint64_t *)values, count, &error);
  else
    siblings_add_integers(replicas->siblings, replicas->index, (uint64_t *)values, count);
  end_wait(&replicas->watchdog);
  if (status == STAPES_OK) return;
  report_error(replicas->diagnostics, NOWHERE, "%s", error.message);
  end_job(replicas);
}

void copy_from_leader(Replicas *replicas, void *bytes, size_t count) {
  int64_t words[256];
  for (size_t done = 0; replicas != NULL && done < count; done += sizeof words) {
    size_t piece = count - done < sizeof words ? count - done : sizeof words;
    memset(words, 0, sizeof words);
    if (is_leader(replicas)) memcpy(words, (char *)bytes + done, piece);
    add_over_replicas(replicas, words, (int64_t)((piece + sizeof *words - 1) / sizeof *words),
                      "to hear replica 0");
    memcpy((char *)bytes + done, words, piece);
  }
}

static int first_to_fail(Replicas *replicas, bool succeeded) {
  Arena *scratch = arena_create();
  int64_t *has_failed = NEW_ARRAY(scratch, int64_t, replicas->count);
  has_failed[replicas->index] = !succeeded;
  add_over_replicas(replicas, has_failed, replicas->count, "after a failure");
  int first = 0;
  while (has_failed[first] == 0) first++;
  arena_destroy(scratch);
  return first;
}

bool all_succeeded(Replicas *replicas, bool succeeded) {
  if (replicas == NULL) return succeeded;
  int64_t failures = !succeeded;
  add_over_replicas(replicas, &failures, 1, "to catch up");
  if (failures > 0 && first_to_fail(replicas, succeeded) == replicas->index)
    show_held_errors(&replicas->held, replicas->index);
  forget_held_messages(&replicas->held);
  replicas->know_of_failure |= failures > 0;
  return failures == 0;
}

bool check_fingerprints(Replicas *replicas, const Fingerprint *fingerprints, int count) {
  const char *difference = NULL;
  if (replicas == NULL) return true;
  for (int index = 0; index < count; index++) {
    uint64_t leaders = fingerprints[index].hash;
    copy_from_leader(replicas, &leaders, sizeof leaders);
    if (difference == NULL && leaders != fingerprints[index].hash)
      difference = fingerprints[index].difference;
  }
  if (difference != NULL)
    report_error(replicas->diagnostics, NOWHERE, "it has %s than replica 0, so they cannot train together",
                 difference);
  return all_succeeded(replicas, difference == NULL);
}

// Where all fail alike, the leader's message is enough, and it ends the others while they wait.
void end_job(Replicas *replicas) {
  if (!is_leader(replicas)) sleep(SECONDS_LEFT_TO_LEADER);
  show_held_errors(&replicas->held, replicas->index);
  fflush(NULL);
  if (replicas->mpi != NULL) mpi_abort(replicas->mpi);
  _exit(EXIT_FAILURE);
}
