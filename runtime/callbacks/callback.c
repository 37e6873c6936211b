#include "runtime/callbacks/callback.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

double real_in(const json_t *object, const char *key) {
  const json_t *value = json_object_get(object, key);
  return json_is_number(value) ? json_number_value(value) : NAN;
}

int64_t integer_in(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

bool flag_in(const json_t *object, const char *key) { return json_is_true(json_object_get(object, key)); }

void choose_metric(Callback *callback, bool acts_within_epochs, const char *consequence) {
  const char *metric = json_string_value(json_object_get(callback->config, "monitor"));
  if (metric == NULL || !starts_with(metric, "val_") || (callback->host.evaluates && !acts_within_epochs))
    callback->metric = metric;
  else
    report_warning(callback->diagnostics, NOWHERE, "%s monitors %s, which needs %s; %s", callback->kind->name,
                   metric, callback->host.evaluates ? "save_freq: epoch" : "evaluation data", consequence);
}

double metric_value(const Standing *standing, const char *name) {
  if (same_string(name, "loss")) return standing->loss;
  if (!standing->is_evaluated) return NAN;
  return same_string(name, "val_loss")  ? standing->val_loss
         : same_string(name, "val_wer") ? standing->val_wer
         : same_string(name, "val_cer") ? standing->val_cer
                                        : NAN;
}

double penalty_of(const Callback *callback, double value) {
  return !isfinite(value) ? INFINITY : flag_in(callback->config, "maximizes") ? -value : value;
}

double monitored_penalty(const Callback *callback, const Standing *standing) {
  return penalty_of(callback, metric_value(standing, callback->metric));
}

// What comes before the last slash ahead of any field.
static const char *fixed_folder(Arena *arena, const char *base, const char *pattern, bool is_folder) {
  const char *start = copy_string(arena, pattern, strcspn(pattern, "{"));
  return join_path(arena, base, is_folder ? pattern : folder_of(arena, start));
}

static bool make_usable(Arena *arena, const char *folder) {
  return make_folders(arena, folder) && access(folder, W_OK) == 0;
}

bool place_output(const Callback *callback, bool is_folder, const char *fallback, const char **base,
                  const char **pattern) {
  Arena *arena = callback->arena;
  const char *problem = json_string_value(json_object_get(callback->config, "path_problem"));
  const char *path = *pattern = json_string_value(json_object_get(callback->config, "path"));
  *base = flag_in(callback->config, "is_in_run_folder") ? callback->host.folder : ".";
  const char *folder = fixed_folder(arena, *base, path, is_folder);
  if (problem == NULL && make_usable(arena, folder)) return true;
  if (problem == NULL) problem = strerror(errno);

  size_t name_start = strcspn(path, "{");
  while (name_start > 0 && path[name_start - 1] != '/' && path[name_start - 1] != '\\') name_start--;
  *base = callback->host.folder;
  *pattern = is_folder ? fallback : join_path(arena, fallback, path + name_start);
  const char *moved = fixed_folder(arena, *base, *pattern, is_folder);
  if (!make_usable(arena, moved))
    return report_error(callback->diagnostics, (Location){moved, 0}, "cannot make the folder: %s",
                        strerror(errno));
  report_warning(callback->diagnostics, NOWHERE, "%s cannot write to '%s' (%s), so it writes to '%s'",
                 callback->kind->name, folder, problem, moved);
  return true;
}

bool is_same_file(const char *left, const char *right) {
  struct stat first, second;
  return stat(left, &first) == 0 && stat(right, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

void remove_files(const Callback *callback, const char *folder, const char *prefix, const char *suffix,
                  bool (*keeps)(const Callback *callback, const char *name)) {
  DIR *listing = opendir(folder);
  if (listing == NULL) return;
  for (const struct dirent *entry = readdir(listing); entry != NULL; entry = readdir(listing))
    if (starts_with(entry->d_name, prefix) && ends_with(entry->d_name, suffix) &&
        (keeps == NULL || !keeps(callback, entry->d_name)))
      unlinkat(dirfd(listing), entry->d_name, 0);
  closedir(listing);
}
