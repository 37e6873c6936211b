// What the callbacks share. cli/training_settings.c writes their configs.
#pragma once

#include "runtime/callbacks/callbacks.h"

typedef struct Callback Callback;

// Only `open` and `after_epoch` must be set.
typedef struct {
  const char *name;
  bool (*open)(Callback *callback);
  bool (*after_step)(Callback *callback, const Standing *standing);
  bool (*after_epoch)(Callback *callback, const Standing *standing);
  void (*after_save)(Callback *callback);
  void (*close)(Callback *callback);
} CallbackKind;

struct Callback {
  const CallbackKind *kind;
  CallbackHost host;
  Arena *arena;
  Diagnostics *diagnostics;
  json_t *config;
  json_t *memory;      // Its part of the run's checkpoint.
  const char *metric;  // That it monitors; NULL if there is none, or if the run lacks it.
  void *own;
  const Callbacks *all;
};

extern const CallbackKind model_checkpoint_kind, early_stopping_kind, tensorboard_kind, averaging_kind;

typedef enum { BEST_WEIGHTS, MEAN_WEIGHTS } RunResult;

// The result's file in the run's folder, under another name if a ModelCheckpoint writes to the usual one.
const char *result_path(const Callback *callback, RunResult result);
bool any_saver_writes(const Callbacks *callbacks, const char *name);
// Whether it writes to the file `name` in the run's folder.
bool saver_writes(const Callback *model_checkpoint, const char *name);

bool stops_early(const Callback *early_stopping);
bool average_weights(Callback *averaging, int64_t step, const char **path, int *count);

// A key that is absent gives NaN, 0 or false.
double real_in(const json_t *object, const char *key);
int64_t integer_in(const json_t *object, const char *key);
bool flag_in(const json_t *object, const char *key);

// Sets `metric` if the run will have it whenever the callback acts. If not, warns of the `consequence`.
void choose_metric(Callback *callback, bool acts_within_epochs, const char *consequence);

// The metric's value, with its sign turned if need be so that lower is better. Infinite if it is not finite.
double penalty_of(const Callback *callback, double value);
double monitored_penalty(const Callback *callback, const Standing *standing);

// NaN if `name` is no metric, or is not known at this point.
double metric_value(const Standing *standing, const char *name);

// The config's "path" is `*pattern` within `*base`. If its folder cannot be made, it moves with a warning to
// the run's `fallback` folder.
bool place_output(const Callback *callback, bool is_folder, const char *fallback, const char **base,
                  const char **pattern);

// Or folder. False if either does not exist.
bool is_same_file(const char *left, const char *right);

// Removes the files in `folder` whose names start and end so, but for those that `keeps` wants. It may be
// NULL.
void remove_files(const Callback *callback, const char *folder, const char *prefix, const char *suffix,
                  bool (*keeps)(const Callback *callback, const char *name));
