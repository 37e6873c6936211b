// AverageCheckpoints: keeps the weights of the last or the best epochs, and at the end takes their mean.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "runtime/callbacks/callback.h"
#include "runtime/checkpoints/checkpoint.h"

// The memory's "kept" lists {step, file, penalty}, best first. Without a metric, later is better.
static json_t *kept_of(const Callback *callback) { return json_object_get(callback->memory, "kept"); }

static const char *file_at(const Callback *callback, size_t index) {
  const char *name = json_string_value(json_object_get(json_array_get(kept_of(callback), index), "file"));
  return name != NULL ? name : "";
}

static bool open_averaging(Callback *callback) {
  choose_metric(callback, false, "it takes the last epochs");
  callback->own = join_path(callback->arena, callback->host.folder, "averaging");
  // Penalties by the metric and by the step do not compare.
  if (!json_is_array(kept_of(callback)) ||
      flag_in(callback->memory, "by_metric") != (callback->metric != NULL))
    json_object_set_new(callback->memory, "kept", json_array());
  json_object_set_new(callback->memory, "by_metric", json_boolean(callback->metric != NULL));
  return make_folders(callback->arena, callback->own) ||
         report_error(callback->diagnostics, (Location){callback->own, 0}, "cannot make the folder: %s",
                      strerror(errno));
}

static bool keep_epoch(Callback *callback, const Standing *standing) {
  json_t *kept = kept_of(callback);
  double penalty = callback->metric != NULL ? monitored_penalty(callback, standing) : -(double)standing->step;
  size_t place = 0, limit = (size_t)integer_in(callback->config, "count");
  while (place < json_array_size(kept) && real_in(json_array_get(kept, place), "penalty") < penalty) place++;
  if (place >= limit || !isfinite(penalty)) return true;
  const char *name = format_string(callback->arena, "step-%" PRId64 ".safetensors", standing->step);
  json_array_insert_new(
      kept, place,
      json_pack("{s:I, s:s, s:f}", "step", (json_int_t)standing->step, "file", name, "penalty", penalty));
  while (json_array_size(kept) > limit) json_array_remove(kept, limit);
  return save_model_weights(callback->host.recognizer, join_path(callback->arena, callback->own, name),
                            standing->step);
}

static bool is_kept(const Callback *callback, const char *name) {
  for (size_t index = 0; index < json_array_size(kept_of(callback)); index++)
    if (same_string(file_at(callback, index), name)) return true;
  return false;
}

// Any sooner, a run that was killed could resume from a checkpoint that still lists them.
static void remove_dropped(Callback *callback) {
  remove_files(callback, callback->own, "step-", ".safetensors", is_kept);
}

typedef struct {
  Recognizer *recognizer;
  double **sums;  // For each tensor of the state; NULL for those that are not averaged.
  float *values;
  int count;
} Mean;

static const StapesTensor *state_of(const Mean *mean) {
  return STAPES_TABLE(mean->recognizer->image, StapesTensor, tensors);
}

static Mean start_mean(Arena *arena, Recognizer *recognizer) {
  Mean mean = {recognizer, .sums = NEW_ARRAY(arena, double *, recognizer->image->state_count)};
  int64_t largest = 0;
  for (int64_t index = 0; index < recognizer->image->state_count; index++) {
    const StapesTensor *tensor = &state_of(&mean)[index];
    if (tensor->role == STAPES_SLOT || tensor->element != STAPES_F32) continue;
    int64_t count = stapes_element_count(tensor);
    mean.sums[index] = NEW_ARRAY(arena, double, count);
    if (count > largest) largest = count;
  }
  mean.values = NEW_ARRAY(arena, float, largest);
  return mean;
}

static bool add_programs_weights(Mean *mean) {
  for (int64_t index = 0; index < mean->recognizer->image->state_count; index++) {
    if (mean->sums[index] == NULL) continue;
    int64_t count = stapes_element_count(&state_of(mean)[index]);
    if (!recognizer_read(mean->recognizer, &state_of(mean)[index], mean->values, count)) return false;
    for (int64_t element = 0; element < count; element++) mean->sums[index][element] += mean->values[element];
  }
  mean->count++;
  return true;
}

static bool give_program_the_mean(const Mean *mean) {
  for (int64_t index = 0; index < mean->recognizer->image->state_count; index++) {
    if (mean->sums[index] == NULL) continue;
    int64_t count = stapes_element_count(&state_of(mean)[index]);
    for (int64_t element = 0; element < count; element++)
      mean->values[element] = (float)(mean->sums[index][element] / mean->count);
    if (!recognizer_write(mean->recognizer, &state_of(mean)[index], mean->values, count)) return false;
  }
  return true;
}

// A run that ends within an epoch has its final weights counted as the last epoch's.
static bool sum_kept_weights(const Callback *callback, Mean *mean, int64_t step) {
  const json_t *kept = kept_of(callback);
  bool adds_final = callback->metric == NULL && integer_in(json_array_get(kept, 0), "step") != step;
  if (adds_final && !add_programs_weights(mean)) return false;
  int64_t limit = integer_in(callback->config, "count");
  for (size_t index = 0; index < json_array_size(kept) && mean->count < limit; index++) {
    const char *path = join_path(callback->arena, callback->own, file_at(callback, index));
    if (!path_exists(path))
      report_warning(callback->diagnostics, (Location){path, 0},
                     "the file is gone, so the mean is without it");
    else if (!load_model_weights(mean->recognizer, path) || !add_programs_weights(mean))
      return false;
  }
  return mean->count > 0 || add_programs_weights(mean);
}

bool average_weights(Callback *averaging, int64_t step, const char **path, int *count) {
  Arena *scratch = arena_create();
  Mean mean = start_mean(scratch, averaging->host.recognizer);
  *path = result_path(averaging, MEAN_WEIGHTS);
  bool averaged = sum_kept_weights(averaging, &mean, step) && give_program_the_mean(&mean) &&
                  save_model_weights(mean.recognizer, *path, step);
  *count = mean.count;
  arena_destroy(scratch);
  return averaged;
}

const CallbackKind averaging_kind = {"AverageCheckpoints", open_averaging, .after_epoch = keep_epoch,
                                     .after_save = remove_dropped};
