// Ends the process, with a message, if it waits too long for the other replicas.
//
// It is a thread, because a wait inside MPI, NCCL or the GPU's driver has no time limit and cannot be broken
// off. Whoever started the job sees the process end, and ends the others.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/replicas/held_messages.h"

typedef struct {
  pthread_t thread;
  FILE *messages;
  ReplicaName name;
  int limit_seconds;
  int depth;  // Of waits within waits.
  atomic_bool is_running;
  atomic_llong waits;  // Twice those that have ended, plus one during a wait.
  atomic_int wait_limit;
  const char *_Atomic purpose;
} Watchdog;

bool watchdog_start(Watchdog *watchdog, int replica, int limit_seconds, Diagnostics *diagnostics);
void watchdog_stop(Watchdog *watchdog);

// `purpose` goes on from "waited for the other replicas". A wait within another is a part of that one.
void begin_wait(Watchdog *watchdog, const char *purpose);
// Making connections takes its time, so this allows a minute at least.
void begin_wait_to_connect(Watchdog *watchdog, const char *purpose);
void end_wait(Watchdog *watchdog);
