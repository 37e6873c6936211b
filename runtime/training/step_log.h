// A file of JSON lines, each about one step. Lines are whole, and steps only rise, across any crash and
// resume.
#pragma once

#include <stdint.h>

#include "base/diagnostics.h"

typedef struct {
  const char *path;
  int descriptor;
  bool is_open, lacks_newline;
  int64_t bytes;
  int64_t last_step;  // 0 if there is no line.
} StepLog;

typedef struct {
  const char *key;
  double value;  // Written as null if it is not finite.
} LogField;

// Drops what the file says of steps after `step`, since they will be done again.
bool step_log_open(StepLog *log, const char *path, int64_t step, Diagnostics *diagnostics);

// Allocates nothing.
bool step_log_append(StepLog *log, int64_t step, const LogField *fields, int count, Diagnostics *diagnostics);

// These two accept a zeroed log.
bool step_log_sync(StepLog *log, Diagnostics *diagnostics);
void step_log_close(StepLog *log);
