#include "cli/datasets.h"

#include <string.h>

#include "base/files.h"
#include "cli/metadata.h"

typedef struct {
  const Invocation *invocation;
  const Tokenizer *tokenizer;
  int sample_rate;
  RowLengths *rows;
  Words read_paths;
} Planning;

static const char *without_wildcards(Arena *arena, const char *path) {
  Text escaped = text_create(arena);
  for (; *path != '\0'; path++)
    text_print(&escaped, "%s%c", strchr("*?[\\", *path) != NULL ? "\\" : "", *path);
  return escaped.bytes;
}

int find_shards(Arena *arena, const DatasetSpec *dataset, Words *paths) {
  if (dataset->tfrecords_dir.path == NULL) return 0;
  const char *prefix =
      without_wildcards(arena, join_path(arena, dataset->tfrecords_dir.path, dataset->stage));
  return append_matches(arena, format_string(arena, "%s*.tfrecord", prefix), paths);
}

const char *missing_manifest(Arena *arena, const PathSpec *manifest) {
  if (manifest->path == NULL)
    return format_string(arena, "a manifest's path needs --var %s=...", manifest->undefined_variable);
  if (names_files(arena, manifest->path)) return NULL;
  return format_string(arena, "the manifest '%s' does not exist", manifest->path);
}

// The manifests that are there, or if none is, the shards. Returns whether they are the shards.
static bool find_files_at_hand(Arena *arena, const DatasetSpec *dataset, Words *paths) {
  for (int index = 0; index < dataset->manifest_count; index++)
    if (missing_manifest(arena, &dataset->manifests[index]) == NULL)
      APPEND(arena, *paths, dataset->manifests[index].path);
  return paths->count == 0 && find_shards(arena, dataset, paths) > 0;
}

static void list_data_set(const Invocation *invocation, const DatasetSpec *dataset, bool is_for_testing,
                          NamedSets *sets) {
  NamedSet set = {dataset->name, .is_for_testing = is_for_testing};
  bool has_shards = find_files_at_hand(invocation->arena, dataset, &set.paths);
  for (int index = 0; !has_shards && index < dataset->manifest_count; index++) {
    const char *problem = missing_manifest(invocation->arena, &dataset->manifests[index]);
    if (problem != NULL)
      report_warning(invocation->diagnostics, dataset->manifests[index].location, "%s", problem);
  }
  if (set.paths.count > 0) APPEND(invocation->arena, *sets, set);
}

bool list_data_sets(const Invocation *invocation, const DataSpec *data, NamedSets *sets) {
  Words given = invocation->arguments.manifests;
  for (int index = 0; index < given.count; index++)
    APPEND(invocation->arena, *sets, (NamedSet){given.items[index], .paths = {&given.items[index], 1, 1}});
  if (given.count > 0) return true;
  list_data_set(invocation, &data->train, false, sets);
  list_data_set(invocation, &data->eval, false, sets);
  for (int index = 0; index < data->test_count; index++)
    list_data_set(invocation, &data->tests[index], true, sets);
  return sets->count > 0 ||
         report_error(invocation->diagnostics, (Location){invocation->arguments.operands.items[0], 0},
                      "the config has no data at hand; give --data MANIFEST");
}

// The training set must be whole if the buckets depend on it. Another set may not have been prepared yet.
static bool find_files(const Invocation *invocation, const DatasetSpec *dataset, bool is_for_training,
                       Words *paths) {
  if (find_files_at_hand(invocation->arena, dataset, paths)) return true;
  bool needs_data = invocation->arguments.buckets.count == 0 && !invocation->arguments.inference;
  for (int index = 0; needs_data && index < dataset->manifest_count; index++) {
    const PathSpec *manifest = &dataset->manifests[index];
    const char *problem = missing_manifest(invocation->arena, manifest);
    if (problem == NULL) continue;
    if (is_for_training)
      return report_error(invocation->diagnostics, manifest->location,
                          "%s (or give --data MANIFEST, or --buckets SECONDSxTOKENS)", problem);
    report_warning(invocation->diagnostics, manifest->location, "%s; the buckets are planned without it",
                   problem);
  }
  return true;
}

// Unless one is slower, the row's own length comes too: it is checked before it is perturbed.
static void append_at_speeds(Planning *planning, RowLength row, SpeedsSpec speeds) {
  bool holds_the_row = false;
  for (int index = 0; index < speeds.count; index++) {
    APPEND(planning->invocation->arena, *planning->rows,
           (RowLength){length_at_speed(row.samples, speeds.factors[index]), row.tokens});
    holds_the_row |= speeds.factors[index] <= 1;
  }
  if (!holds_the_row) APPEND(planning->invocation->arena, *planning->rows, row);
}

static bool was_read(const Planning *planning, const char *path) {
  for (int index = 0; index < planning->read_paths.count; index++)
    if (same_string(planning->read_paths.items[index], path)) return true;
  return false;
}

// Files that an earlier set had add nothing, but are still held against this set's metadata.
static bool add_files(Planning *planning, Words paths, const DatasetSpec *dataset) {
  const Invocation *invocation = planning->invocation;
  bool is_new = false;
  for (int index = 0; index < paths.count; index++) {
    if (!check_not_overwritten(invocation, paths.items[index])) return false;
    is_new |= !was_read(planning, paths.items[index]);
    APPEND(invocation->arena, planning->read_paths, paths.items[index]);
  }
  if (paths.count == 0 || (!is_new && dataset->metadata.path == NULL)) return true;
  Arena *scratch = arena_create();
  RowLengths rows = {0};
  int row_count = 0;
  bool read = read_row_lengths(scratch, paths, planning->tokenizer, planning->sample_rate, &rows, &row_count,
                               invocation->diagnostics);
  if (read) check_metadata(invocation, dataset, rows, row_count, planning->sample_rate);
  for (int index = 0; read && is_new && index < rows.count; index++)
    append_at_speeds(planning, rows.items[index], dataset->speed_perturbation);
  arena_destroy(scratch);
  return read;
}

static bool add_dataset(Planning *planning, const DatasetSpec *dataset, bool is_for_training) {
  Words paths = {0};
  return find_files(planning->invocation, dataset, is_for_training, &paths) &&
         add_files(planning, paths, dataset);
}

bool read_planning_lengths(const Invocation *invocation, const Spec *spec, const Tokenizer *tokenizer,
                           RowLengths *rows, int *training_count) {
  const DataSpec *data = &spec->data;
  // Decoding needs no labels.
  if (invocation->arguments.command == RUN_TEST || invocation->arguments.inference) tokenizer = NULL;
  Planning planning = {invocation, tokenizer, spec->model.speech.sample_rate, .rows = rows};
  // Any of these may be trained on.
  Words given = invocation->arguments.manifests;
  bool read = true;
  for (int index = 0; read && index < given.count; index++)
    read = add_files(&planning, (Words){&given.items[index], 1, 1},
                     &(DatasetSpec){.speed_perturbation = data->train.speed_perturbation});
  if (given.count == 0) read = add_dataset(&planning, &data->train, true);
  *training_count = rows->count;
  if (given.count > 0) return read;
  read = read && add_dataset(&planning, &data->eval, false);
  for (int index = 0; read && index < data->test_count; index++)
    read = add_dataset(&planning, &data->tests[index], false);
  return read;
}
