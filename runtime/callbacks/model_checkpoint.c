// ModelCheckpoint: saves under a name of the config's each epoch or every so many steps, always or only on
// improvement, and removes the oldest of the files that it has written.
#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/callbacks/callback.h"
#include "runtime/callbacks/file_names.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/data/rows.h"

typedef struct {
  const char *base, *pattern;
  int64_t period;  // In steps; 0 is each epoch.
} Saver;

bool saver_writes(const Callback *model_checkpoint, const char *name) {
  const Saver *saver = model_checkpoint->own;
  const char *path = join_path(model_checkpoint->arena, saver->base, saver->pattern),
             *slash = strrchr(path, '/');
  return same_string(slash != NULL ? slash + 1 : path, name) &&
         is_same_file(folder_of(model_checkpoint->arena, path), model_checkpoint->host.folder);
}

static bool open_saver(Callback *callback) {
  Arena *arena = callback->arena;
  Saver *saver = callback->own = NEW(arena, Saver);
  saver->period = integer_in(callback->config, "save_freq");
  const char *configured = NULL, *name = NULL;
  if (!place_output(callback, false, "checkpoints", &saver->base, &configured)) return false;
  saver->pattern = safetensors_name(arena, configured);
  if (saver_writes(callback, RUN_CHECKPOINT_NAME)) {
    *saver = (Saver){callback->host.folder, "checkpoints/" RUN_CHECKPOINT_NAME, saver->period};
    report_warning(
        callback->diagnostics, NOWHERE,
        "ModelCheckpoint would replace the checkpoint that the run resumes from, so it writes to '%s'",
        join_path(arena, saver->base, saver->pattern));
  }
  Standing sample = {.is_evaluated = callback->host.evaluates && saver->period == 0};
  const char *problem = fill_name_pattern(arena, saver->pattern, &sample, &name);
  if (problem != NULL)
    return report_error(callback->diagnostics, NOWHERE, "ModelCheckpoint's filepath '%s': %s", configured,
                        problem);
  if (!same_string(saver->pattern, configured) && callback->diagnostics->stream != NULL)
    fprintf(
        callback->diagnostics->stream,
        "note: checkpoints are safetensors, so they go to %s; `stapes export` makes a Keras file of one\n",
        join_path(arena, saver->base, saver->pattern));
  if (flag_in(callback->config, "save_best_only"))
    choose_metric(callback, saver->period > 0, "it saves every time");
  return true;
}

static bool is_best_so_far(Callback *callback, const Standing *standing) {
  double penalty = monitored_penalty(callback, standing);
  double threshold = penalty_of(callback, real_in(callback->config, "initial_value_threshold"));
  if (penalty >= fmin(real_in(callback->memory, "best"), threshold)) return false;
  json_object_set_new(callback->memory, "best", json_real(penalty));
  return true;
}

// Notes the new file, and returns the names of those that are now too many.
static PathList note_file(Callback *callback, Arena *scratch, const char *name) {
  PathList surplus = {0};
  size_t limit = (size_t)integer_in(callback->config, "keep_checkpoints");
  if (limit == 0) return surplus;
  if (!json_is_array(json_object_get(callback->memory, "files")))
    json_object_set_new(callback->memory, "files", json_array());
  json_t *files = json_object_get(callback->memory, "files");
  for (size_t index = json_array_size(files); index-- > 0;) {
    const char *earlier = json_string_value(json_array_get(files, index));
    if (earlier == NULL || same_string(earlier, name)) json_array_remove(files, index);
  }
  json_array_append_new(files, json_string(name));
  for (; json_array_size(files) > limit; json_array_remove(files, 0))
    APPEND(scratch, surplus, format_string(scratch, "%s", json_string_value(json_array_get(files, 0))));
  return surplus;
}

static bool write_checkpoint(Callback *callback, Arena *scratch, const Standing *standing) {
  const Saver *saver = callback->own;
  const char *name = NULL;
  fill_name_pattern(scratch, saver->pattern, standing, &name);
  const char *path = join_path(scratch, saver->base, name);
  if (!make_folders(scratch, folder_of(scratch, path)))
    return report_error(callback->diagnostics, (Location){path, 0}, "cannot make its folder: %s",
                        strerror(errno));
  PathList surplus = note_file(callback, scratch, name);
  bool saved = flag_in(callback->config, "save_weights_only")
                   ? save_model_weights(callback->host.recognizer, path, standing->step)
                   : callback->host.save_run(callback->host.trainer, path);
  for (int index = 0; saved && index < surplus.count; index++)
    unlink(join_path(scratch, saver->base, surplus.items[index]));
  return saved;
}

static bool save_if_wanted(Callback *callback, const Standing *standing) {
  if (callback->metric != NULL && !is_best_so_far(callback, standing)) return true;
  Arena *scratch = arena_create();
  bool saved = write_checkpoint(callback, scratch, standing);
  arena_destroy(scratch);
  return saved;
}

static bool save_after_step(Callback *callback, const Standing *standing) {
  const Saver *saver = callback->own;
  return saver->period == 0 || standing->step % saver->period != 0 || save_if_wanted(callback, standing);
}

static bool save_after_epoch(Callback *callback, const Standing *standing) {
  const Saver *saver = callback->own;
  return saver->period > 0 || save_if_wanted(callback, standing);
}

const CallbackKind model_checkpoint_kind = {"ModelCheckpoint", open_saver, save_after_step,
                                            .after_epoch = save_after_epoch};
