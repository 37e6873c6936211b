#include "runtime/replicas/watchdog.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { TICKS_PER_SECOND = 20, LEAST_SECONDS_TO_CONNECT = 60 };

// It counts ticks and reads no clock, so a job that is suspended as a whole goes on afterwards.
static void *watch(void *argument) {
  Watchdog *watchdog = argument;
  for (long long seen = 0, ticks = 0; watchdog->is_running;) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000000 / TICKS_PER_SECOND}, NULL);
    long long waits = watchdog->waits;
    ticks = waits == seen && waits % 2 == 1 ? ticks + 1 : 0;
    seen = waits;
    int limit = watchdog->wait_limit;
    if (ticks <= (long long)limit * TICKS_PER_SECOND) continue;
    // Not through the stream, whose lock the waiting thread might hold.
    dprintf(
        fileno(watchdog->messages),
        "error: %s has waited %d s for the other replicas %s. One has died, stalled or lost its network, so "
        "the job ends; the last checkpoint is kept. --timeout-seconds sets the limit\n",
        watchdog->name.text, limit, watchdog->purpose);
    _exit(EXIT_FAILURE);
  }
  return NULL;
}

bool watchdog_start(Watchdog *watchdog, int replica, int limit_seconds, Diagnostics *diagnostics) {
  *watchdog = (Watchdog){.messages = diagnostics->stream,
                         .name = name_replica(replica),
                         .limit_seconds = limit_seconds,
                         .is_running = true};
  int cause = pthread_create(&watchdog->thread, NULL, watch, watchdog);
  if (cause == 0) return true;
  watchdog->is_running = false;
  return report_error(diagnostics, NOWHERE, "cannot start the thread that watches the other replicas: %s",
                      strerror(cause));
}

void watchdog_stop(Watchdog *watchdog) {
  if (atomic_exchange(&watchdog->is_running, false)) pthread_join(watchdog->thread, NULL);
}

static void begin_wait_of(Watchdog *watchdog, const char *purpose, int seconds) {
  if (watchdog->depth++ > 0) return;
  watchdog->purpose = purpose;
  watchdog->wait_limit = seconds;
  watchdog->waits++;
}

void begin_wait(Watchdog *watchdog, const char *purpose) {
  begin_wait_of(watchdog, purpose, watchdog->limit_seconds);
}

void begin_wait_to_connect(Watchdog *watchdog, const char *purpose) {
  int limit = watchdog->limit_seconds;
  begin_wait_of(watchdog, purpose, limit > LEAST_SECONDS_TO_CONNECT ? limit : LEAST_SECONDS_TO_CONNECT);
}

void end_wait(Watchdog *watchdog) {
  if (--watchdog->depth == 0) watchdog->waits++;
}
