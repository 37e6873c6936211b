// The training loop.
#pragma once

#include <stdatomic.h>

#include "runtime/training/profile.h"

// As Keras numbers them.
typedef enum { PROGRESS_NONE, PROGRESS_BY_STEP, PROGRESS_BY_EPOCH } Verbosity;

typedef struct {
  const Dataset *data;
  const Dataset *eval_data;  // May be NULL.
  const char *folder;
  const char *weights;    // To start from; may be NULL.
  int64_t steps, epochs;  // In all. If both are 0, the config's epochs.
  int32_t seed;
  bool is_clean;  // Starts anew, in place of the run that the folder holds.
  Verbosity verbosity;
  double checkpoint_seconds;  // NaN is a minute, or longer if saving would take over 2% of the time.
  ProfileOutput profile;
  const atomic_int *stop;  // Once it is not 0, the run saves after the step in hand and ends.
} TrainingRun;

// Resumes if the folder has a checkpoint. Progress goes to the stream of the recognizer's diagnostics.
bool run_training(Recognizer *recognizer, const TrainingRun *run);
