#include "cli/training_settings.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "frontend/keras_weights.h"
#include "runtime/callbacks/file_names.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/recognizer/json_output.h"

// ---- Callbacks

// The rest of a path that starts with modeldir, whether or not that is set; or NULL.
static const char *within_modeldir(const Invocation *invocation, OutputSpec output) {
  const Words *variables = &invocation->arguments.variables;
  const char *folder = NULL;
  for (int index = 0; index < variables->count; index++)
    if (starts_with(variables->items[index], "modeldir=")) folder = strchr(variables->items[index], '=') + 1;
  if (output.undefined_variable != NULL)
    folder = same_string(output.undefined_variable, "modeldir") ? "" : NULL;
  if (folder == NULL || !starts_with(output.text, folder)) return NULL;
  const char *rest = output.text + strlen(folder);
  if (*rest != '/' && *rest != '\0' && !ends_with(folder, "/")) return NULL;
  rest += strspn(rest, "/");
  return *rest != '\0' ? rest : ".";
}

static const char *path_problem(Arena *arena, OutputSpec output) {
  const char *text = output.text;
  if (output.undefined_variable != NULL)
    return format_string(arena, "the variable %s was not set", output.undefined_variable);
  if (strstr(text, "://") != NULL) return "it is not on this machine";
  bool has_drive = isalpha((unsigned char)text[0]) && text[1] == ':' && (text[2] == '/' || text[2] == '\\');
  return has_drive ? "it is a path for Windows" : NULL;
}

// A path in modeldir follows the run's folder, so that one program serves any number of runs.
static const char *add_path(const Invocation *invocation, OutputSpec output, json_t *config) {
  const char *rest = within_modeldir(invocation, output);
  const char *path = rest != NULL ? rest : expand_home(invocation->arena, output.text);
  const char *problem = rest != NULL ? NULL : path_problem(invocation->arena, output);
  json_object_set_new(config, "is_in_run_folder", json_boolean(rest != NULL));
  if (problem != NULL) json_object_set_new(config, "path_problem", json_string(problem));
  if (json_object_set_new(config, "path", json_string(path)) == 0) return path;
  report_error(invocation->diagnostics, output.location, "the path is not UTF-8");
  return NULL;
}

static json_t *add_callback(json_t *callbacks, const char *name, MonitorSpec monitor, json_t *config) {
  if (json_object_get(callbacks, name) == NULL) json_object_set_new(callbacks, name, json_array());
  if (monitor.metric != NULL) json_object_set_new(config, "monitor", json_string(monitor.metric));
  json_object_set_new(config, "maximizes", json_boolean(monitor.maximizes));
  json_array_append_new(json_object_get(callbacks, name), config);
  return config;
}

static bool add_checkpoint(const Invocation *invocation, const CheckpointSpec *spec, json_t *callbacks) {
  json_t *config =
      add_callback(callbacks, "ModelCheckpoint", spec->monitor,
                   json_pack("{s:b, s:b, s:i, s:i, s:o}", "save_best_only", spec->save_best_only,
                             "save_weights_only", spec->save_weights_only, "save_freq", spec->save_freq,
                             "keep_checkpoints", spec->keep_checkpoints, "initial_value_threshold",
                             json_number_or_null(spec->initial_value_threshold)));
  const char *pattern = add_path(invocation, spec->filepath, config), *name = NULL;
  if (pattern == NULL) return false;
  const char *problem =
      fill_name_pattern(invocation->arena, pattern, &(Standing){.is_evaluated = spec->save_freq == 0}, &name);
  if (problem == NULL && within_modeldir(invocation, spec->filepath) != NULL &&
      same_string(safetensors_name(invocation->arena, pattern), "last.safetensors"))
    problem = "last.safetensors is the run's own checkpoint; choose another name";
  return problem == NULL ||
         report_error(invocation->diagnostics, spec->filepath.location, "filepath: %s", problem);
}

static bool describe_callbacks(const Invocation *invocation, const CallbacksSpec *spec, json_t *callbacks) {
  bool described = true;
  for (int index = 0; index < spec->checkpoints.count; index++)
    described = add_checkpoint(invocation, &spec->checkpoints.items[index], callbacks) && described;
  const EarlyStoppingSpec *stopping = spec->early_stopping;
  if (stopping != NULL)
    add_callback(
        callbacks, "EarlyStopping", stopping->monitor,
        json_pack("{s:f, s:o, s:i, s:i, s:b}", "min_delta", stopping->min_delta, "baseline",
                  json_number_or_null(stopping->baseline), "patience", stopping->patience, "start_from_epoch",
                  stopping->start_from_epoch, "restore_best_weights", stopping->restore_best_weights));
  if (spec->averaging != NULL)
    add_callback(callbacks, "AverageCheckpoints", spec->averaging->monitor,
                 json_pack("{s:i}", "count", spec->averaging->count));
  const TensorBoardSpec *board = spec->tensorboard;
  if (board == NULL) return described;
  json_t *config = json_pack("{s:i, s:i, s:b}", "update_freq", board->update_freq, "histogram_freq",
                             board->histogram_freq, "write_steps_per_second", board->write_steps_per_second);
  add_callback(callbacks, "TensorBoard", (MonitorSpec){0}, config);
  return add_path(invocation, board->log_dir, config) != NULL && described;
}

// ---- Pretrained weights

bool is_keras_file(const char *path) {
  char mark[4] = "";
  FILE *file = fopen(path, "rbe");
  if (file == NULL) return false;
  bool is_hdf5 = fread(mark, sizeof mark, 1, file) == 1 && memcmp(mark, "\x89HDF", sizeof mark) == 0;
  fclose(file);
  return is_hdf5;
}

const char *find_weights(const Invocation *invocation, const char *path) {
  const char *renamed = safetensors_name(invocation->arena, path);
  if (path_exists(path) || !path_exists(renamed)) return path;
  fprintf(invocation->diagnostics->stream, "note: there is no %s, so %s is taken\n", path, renamed);
  return renamed;
}

// A run that resumes does not need the file, so its absence is no error yet.
static bool describe_pretrained(const Invocation *invocation, PathSpec pretrained, json_t *settings) {
  if (pretrained.undefined_variable != NULL)
    return report_error(invocation->diagnostics, pretrained.location,
                        "learning_config.pretrained needs --var %s=VALUE", pretrained.undefined_variable);
  if (pretrained.path == NULL) return true;
  const char *path = find_weights(invocation, pretrained.path);
  const char *absolute = realpath(path, arena_allocate(invocation->arena, PATH_MAX));
  if (absolute == NULL)
    report_warning(invocation->diagnostics, pretrained.location,
                   "the pretrained weights '%s' do not exist; a new run will need them", path);
  json_object_set_new(settings, "pretrained_is_converted", json_boolean(is_keras_file(path)));
  return json_object_set_new(settings, "pretrained", json_string(absolute != NULL ? absolute : path)) == 0 ||
         report_error(invocation->diagnostics, pretrained.location, "the path is not UTF-8");
}

typedef struct {
  const KerasWeights *weights;
  const SafetensorsTable *table;
  Diagnostics *diagnostics;
  Arena *tensor_arena;
} Copy;

static const void *read_dataset(void *context, int index) {
  Copy *copy = context;
  arena_destroy(copy->tensor_arena);
  copy->tensor_arena = arena_create();
  return keras_weights_read(copy->tensor_arena, copy->weights, copy->table->tensors.items[index].data,
                            copy->diagnostics);
}

// The program decides which of the arrays fit it.
bool convert_pretrained(const Invocation *invocation, const Spec *spec, const char *program) {
  Arena *arena = invocation->arena;
  const char *path = spec->learning.pretrained.path;
  if (path == NULL || !is_keras_file(path)) return true;
  KerasWeights *weights = keras_weights_open(arena, path, invocation->diagnostics);
  if (weights == NULL) return false;
  SafetensorsTable table = {0};
  for (int index = 0; index < weights->dataset_count; index++) {
    const KerasDataset *dataset = &weights->datasets[index];
    if (starts_with(dataset->path, "optimizer/") || dataset->rank > STAPES_MAX_RANK) continue;
    StoredTensor tensor = {dataset->path, "F32", dataset->rank, .data = dataset};
    for (int axis = 0; axis < tensor.rank; axis++) tensor.sizes[axis] = dataset->shape[axis];
    APPEND(arena, table.tensors, tensor);
  }
  Copy copy = {weights, &table, .diagnostics = invocation->diagnostics};
  bool written = write_safetensors_from(format_string(arena, "%s" CONVERTED_WEIGHTS_SUFFIX, program), &table,
                                        read_dataset, &copy, invocation->diagnostics);
  arena_destroy(copy.tensor_arena);
  keras_weights_close(weights);
  return written;
}

bool settle_pretrained(const Invocation *invocation, const char *waiting, const char *program) {
  const char *from = format_string(invocation->arena, "%s" CONVERTED_WEIGHTS_SUFFIX, waiting);
  if (program == NULL || !path_exists(from)) {
    unlink(from);
    return program != NULL;
  }
  const char *to = format_string(invocation->arena, "%s" CONVERTED_WEIGHTS_SUFFIX, program);
  if (rename(from, to) == 0) return true;
  report_error(invocation->diagnostics, (Location){to, 0}, "cannot be written: %s", strerror(errno));
  unlink(from);
  return false;
}

bool describe_training(const Invocation *invocation, const Spec *spec, json_t *settings) {
  json_t *callbacks = json_object(), *speeds = json_array();
  for (int index = 0; index < spec->data.train.speed_perturbation.count; index++)
    json_array_append_new(speeds, json_real(spec->data.train.speed_perturbation.factors[index]));
  json_object_set_new(settings, "speeds", speeds);
  json_object_set_new(settings, "callbacks", callbacks);
  json_object_set_new(settings, "terminates_on_nan", json_boolean(spec->learning.callbacks.terminate_on_nan));
  return describe_callbacks(invocation, &spec->learning.callbacks, callbacks) &&
         describe_pretrained(invocation, spec->learning.pretrained, settings);
}
