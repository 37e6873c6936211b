// Where a device notes what it has timed, if the program was loaded for profiling.
#pragma once

#include "runtime/core/stapes.h"

typedef struct {
  StapesTiming *timings;  // One for each command of the image.
  StapesTrace *trace;     // May be NULL.
  int64_t entry;          // The one that is running.
} StapesRecorder;

static inline void stapes_record_event(const StapesRecorder *recorder, StapesEvent event) {
  StapesTrace *trace = recorder->trace;
  if (trace != NULL && trace->count < trace->capacity) trace->events[trace->count++] = event;
}

// `start` is by stapes_nanoseconds.
static inline void stapes_record_command(const StapesRecorder *recorder, int64_t command, int64_t start,
                                         int64_t nanoseconds) {
  recorder->timings[command].calls++;
  recorder->timings[command].nanoseconds += nanoseconds;
  stapes_record_event(recorder, (StapesEvent){recorder->entry, command, start, nanoseconds});
}
