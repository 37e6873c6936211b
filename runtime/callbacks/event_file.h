// TensorBoard's event files: TFRecords that each hold one tensorflow.Event.
#pragma once

#include <stdint.h>

#include "base/diagnostics.h"

typedef struct {
  const char *path;
  FILE *file;
} EventFile;

// Starts a new file in `folder`. TensorBoard reads a folder's files in the order in which they were started.
bool event_file_open(Arena *arena, EventFile *events, const char *folder, Diagnostics *diagnostics);

// These allocate nothing. A failure to write shows at the next flush.
void event_file_scalar(EventFile *events, const char *tag, int64_t step, double value);
void event_file_histogram(EventFile *events, const char *tag, int64_t step, const float *values,
                          int64_t count);

typedef struct {
  const char *tag;  // Of a scalar.
  int64_t last_step;
} EventLimit;

// Ends each file that stapes wrote in `folder` before its first event that is torn, or that is beyond one of
// the limits. A file that has nothing left is removed.
void cut_event_files(const char *folder, const EventLimit *limits, int limit_count);

// These two accept a zeroed file.
bool event_file_flush(EventFile *events, Diagnostics *diagnostics);
void event_file_close(EventFile *events);
