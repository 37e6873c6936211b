// Whether a launcher started this process as one of several, by the variables that it sets.
#pragma once

#include "base/diagnostics.h"

typedef struct {
  const char *launcher;  // NULL if there is none.
  int index, count;      // 0 and 1 if there is none.
  bool may_be_separate;  // srun also starts tasks that have nothing to do with each other.
} JobLaunch;

JobLaunch find_job_launch(void);

// For a job on several machines, whose replicas wait that long for each other.
void warn_if_mpirun_would_linger(int limit_seconds, Diagnostics *diagnostics);
