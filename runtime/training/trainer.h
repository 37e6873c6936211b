// What the training loop's files share: train.c has the loop, step.c a step, scoring.c an evaluation,
// run_folder.c what is on disk, and consensus.c what replicas decide together. All replicas make each call.
#pragma once

#include "runtime/callbacks/callbacks.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/training/course.h"
#include "runtime/training/progress.h"
#include "runtime/training/step_log.h"
#include "runtime/training/train.h"

// The epoch in hand. Like the callbacks' memory, it is saved with the state.
typedef struct {
  int64_t start;   // The step after which the one before was closed.
  int64_t number;  // From 0.
  double loss_sum, learning_rate;
  int64_t loss_count;
} EpochTally;

// What the replicas last agreed on.
typedef struct {
  bool is_signalled, stops_early, is_save_due;
} Verdict;

typedef struct {
  Recognizer *recognizer;
  Diagnostics *diagnostics;
  Replicas *replicas;
  Verdict verdict;
  bool have_parted;  // Whether the replicas' weights ever differed.
  const TrainingRun *run;
  RunIdentity identity;
  const char *checkpoint;
  int folder_lock, file_lock;
  StepLog metrics, evaluations;
  Loader *loader;
  Progress progress;
  StapesTrace trace;
  Callbacks *callbacks;
  json_t *callback_memory;
  EpochTally epoch;
  Course course;
  int64_t step, last_step;  // `step` of them are done.
  int64_t saved_step, saved_epoch_start, evaluated_step;
  double next_save_time;
  int64_t timed_steps;   // Of this epoch, by this process...
  double timed_seconds;  // ...and what they took.
  int skipped_updates;   // Since the last good one.
  LIST(int) step_rows;
} Trainer;

void say(Trainer *trainer, const char *format, ...) PRINTF_LIKE(2);
double epochs_at(const Trainer *trainer, int64_t step);
Standing standing_of(const Trainer *trainer);

// Readies all that steps need, so that they allocate nothing.
bool prepare_steps(Trainer *trainer);

// Takes, logs and checks one step, and tells the callbacks. If it fails with `*is_intact`, no part of the
// step has reached the state.
bool take_step(Trainer *trainer, bool *is_intact);

// Leaves the standing unevaluated if there is no data for it, or if the run is told to stop.
bool score_weights(Trainer *trainer, Standing *standing);

// Of this process alone.
bool is_signalled(const Trainer *trainer);
bool check_same_run(Trainer *trainer);
// Renews the verdict, and returns whether all have succeeded.
bool confer(Trainer *trainer, bool succeeded);
bool keep_weights_identical(Trainer *trainer);

// Claims the folder, and resumes from its checkpoint or makes a new state.
bool open_run(Trainer *trainer);
void close_run(Trainer *trainer);

// Brings the run's checkpoint up to date.
bool save_run(Trainer *trainer);
void schedule_save(Trainer *trainer, double saving_seconds);
