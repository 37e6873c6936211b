// TensorBoard's event files: TFRecords that each hold one tensorflow.Event.
#pragma once

#include <stdint.h>

#include "base/diagnostics.h"

#define EVENT_FILE_PREFIX "events.out.tfevents."
#define EVENT_FILE_SUFFIX ".stapes"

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

// These two accept a zeroed file.
bool event_file_flush(EventFile *events, Diagnostics *diagnostics);
void event_file_close(EventFile *events);
