// The config's callbacks, as the training loop sees them. Calls that fail have reported why.
#pragma once

#include <jansson.h>

#include "runtime/recognizer/recognizer.h"

// Where a run stands, after a step or an epoch.
typedef struct {
  int64_t step;
  int64_t epoch, step_in_epoch;  // From 1.
  double loss;                   // With regularizers, and as in Keras the mean over the epoch so far.
  double step_loss, learning_rate, gradient_norm, step_seconds;
  bool is_evaluated;  // Whether the rest are set.
  double val_loss, val_wer, val_cer;
} Standing;

typedef struct {
  Recognizer *recognizer;
  const char *folder;
  bool evaluates;                   // At the end of each epoch.
  int64_t steps_done, epochs_done;  // What logs say of later ones is from a run that was lost.
  // Writes the whole state, with the callbacks' own, as a checkpoint that a run can resume from.
  bool (*save_run)(void *trainer, const char *path);
  void *trainer;
} CallbackHost;

typedef struct Callbacks Callbacks;

#define RUN_CHECKPOINT_NAME "last.safetensors"

// `memory` is a JSON object, in which the callbacks keep all that a resumed run needs. NULL after an error.
Callbacks *callbacks_open(CallbackHost host, json_t *memory);
// For a replica that does not lead.
Callbacks *no_callbacks(Arena *arena);
void callbacks_close(Callbacks *callbacks);

// Removes the best and the mean weights that a run left in its folder, but for the file `spared`, which may
// be NULL.
bool remove_earlier_results(Recognizer *recognizer, const char *folder, const char *spared);

// Allocates nothing, unless a checkpoint is due.
bool callbacks_after_step(Callbacks *callbacks, const Standing *standing);
bool callbacks_after_epoch(Callbacks *callbacks, const Standing *standing);

// Once the run's checkpoint holds `memory` as it is now.
void callbacks_after_save(Callbacks *callbacks);

// Whether early stopping has ended the run.
bool callbacks_want_stop(const Callbacks *callbacks);

// Leaves the mean of the chosen weights in the program and in the file `*path`, which is NULL if the config
// has no averaging. The program then cannot train on.
bool callbacks_average(Callbacks *callbacks, int64_t step, const char **path, int *count);
