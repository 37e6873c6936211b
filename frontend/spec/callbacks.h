// The spec's callbacks: what a run does between its steps.
#pragma once

#include <stdbool.h>

#include "base/diagnostics.h"

// A file or folder to write, as the config has it.
typedef struct {
  const char *text;                // An undefined variable is empty in it.
  const char *undefined_variable;  // Or NULL.
  Location location;
} OutputSpec;

typedef struct {
  const char *metric;  // "loss", "val_loss", "val_wer" or "val_cer".
  bool maximizes;
} MonitorSpec;

typedef struct {
  OutputSpec filepath;  // With Python's format fields, as in {epoch:02d}.
  MonitorSpec monitor;
  bool save_best_only, save_weights_only;
  int save_freq;                   // In steps; 0 is each epoch.
  double initial_value_threshold;  // NaN if there is none.
  int keep_checkpoints;            // 0 keeps all.
} CheckpointSpec;

typedef struct {
  MonitorSpec monitor;
  double min_delta, baseline;  // The baseline is NaN if there is none.
  int patience, start_from_epoch;
  bool restore_best_weights;
} EarlyStoppingSpec;

typedef struct {
  OutputSpec log_dir;
  int update_freq;     // In steps; 0 is only each epoch.
  int histogram_freq;  // In epochs; 0 is never.
  bool write_steps_per_second;
} TensorBoardSpec;

// The mean of the weights after `count` epochs: the last ones, or with a metric the best ones.
typedef struct {
  int count;
  MonitorSpec monitor;  // Its metric may be NULL.
} AveragingSpec;

// A callback that the config lacks is NULL.
typedef struct {
  LIST(CheckpointSpec) checkpoints;
  const EarlyStoppingSpec *early_stopping;
  const TensorBoardSpec *tensorboard;
  const AveragingSpec *averaging;
  bool terminate_on_nan;
} CallbacksSpec;
