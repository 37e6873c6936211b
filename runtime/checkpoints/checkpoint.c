// A run's checkpoint: the whole state, and what tells this run from another.
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/checkpoints/provenance.h"

uint64_t hash_graph(Arena *arena, const ProgramSettings *settings) {
  return hash_string(format_string(arena, "%s %s %d %s", settings->model, settings->decoder,
                                   settings->sample_rate, settings->fingerprint),
                     0);
}

static const char *model_fingerprint(const Transfer *transfer) {
  Arena *arena = transfer->arena;
  uint64_t hash = hash_graph(arena, &transfer->recognizer->settings);
  for (int index = 0; index < transfer->count; index++) {
    StoredTensor stored = stored_form(transfer, index);
    hash += hash_string(describe_tensor(arena, &stored),
                        hash_string(stored.name, (uint64_t)transfer->tensors[index].role));
  }
  return hexadecimal(arena, hash);
}

static const char *describe_batching(Arena *arena, const ProgramSettings *settings, RunIdentity run,
                                     bool with_counts) {
  Text text = text_create(arena);
  for (int index = 0; index < run.bucket_count; index++) {
    StapesBucket bucket = settings->buckets[index];
    if (with_counts) text_print(&text, "%" PRId64 " of ", bucket.batch);
    text_print(&text, "%.9gx%" PRId64 ", ", (double)bucket.samples / settings->sample_rate, bucket.tokens);
  }
  if (with_counts) text_print(&text, "%d a step, ", settings->accumulation_steps);
  text_print(&text, "%s", settings->shuffle ? "shuffled" : "in order");
  return text.bytes;
}

static const char *describe_replicas(const Transfer *transfer) {
  return format_string(transfer->arena, "%d", replica_count(transfer->recognizer->replicas));
}

bool save_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t step,
                     const char *progress) {
  Transfer transfer = begin_transfer(recognizer, path);
  Arena *arena = transfer.arena;
  add_metadata(&transfer, "model", model_fingerprint(&transfer));
  add_metadata(&transfer, "graph", hexadecimal(arena, hash_graph(arena, &recognizer->settings)));
  add_metadata(&transfer, "seed", format_string(arena, "%d", run.seed));
  add_metadata(&transfer, "data", hexadecimal(arena, run.data_fingerprint));
  add_metadata(&transfer, "batching", describe_batching(arena, &recognizer->settings, run, true));
  add_metadata(&transfer, "buckets", describe_batching(arena, &recognizer->settings, run, false));
  add_metadata(&transfer, "progress", progress);
  add_metadata(&transfer, "replicas", describe_replicas(&transfer));
  return end_transfer(&transfer, save_tensors(&transfer, step, true));
}

static bool has_value(const Transfer *transfer, const char *key, const char *value) {
  return same_string(transferred_metadata(transfer, key), value);
}

// The graph's fingerprint misses nothing, but another version of stapes may build the same model otherwise.
// Then the config decides.
static const char *model_difference(const Transfer *transfer) {
  if (has_value(transfer, "model", model_fingerprint(transfer))) return NULL;
  const char *version = other_version(transfer);
  const char *values = run_config_difference(transfer);
  if (values != NULL) return format_string(transfer->arena, "another model or config (%s)", values);
  if (version == NULL) return "another model or config";
  report_warning(transfer->recognizer->diagnostics, transfer->location,
                 "the checkpoint is from stapes %s, so the run may not go on to just the bits that it would "
                 "have given",
                 version);
  return NULL;
}

// What keeps the run from going on, or NULL.
static const char *run_difference(const Transfer *transfer, RunIdentity run) {
  Arena *arena = transfer->arena;
  const ProgramSettings *settings = &transfer->recognizer->settings;
  const char *difference = vocabulary_difference(transfer);
  if (difference != NULL) return format_string(arena, "another vocabulary (%s)", difference);
  difference = model_difference(transfer);
  if (difference != NULL) return difference;
  if (!has_value(transfer, "seed", format_string(arena, "%d", run.seed)))
    return format_string(arena, "another --seed (%s; now %d)", transferred_metadata(transfer, "seed"),
                         run.seed);
  if (!has_value(transfer, "data", hexadecimal(arena, run.data_fingerprint))) return "other --data";
  const char *saved = transferred_metadata(transfer, "buckets"),
             *buckets = describe_batching(arena, settings, run, false);
  if (ends_with(saved, "shuffled") != settings->shuffle)
    return settings->shuffle ? "its data in order" : "its data shuffled";
  // The first checkpoints, which had no config, do not say enough of their buckets to deal the rows anew.
  if (has_value(transfer, "config", "") && !same_string(saved, buckets))
    return format_string(arena, "other buckets (%s; now %s)", saved, buckets);
  return NULL;
}

bool refuse_to_resume(Diagnostics *diagnostics, Location checkpoint, const char *difference) {
  return report_error(diagnostics, checkpoint,
                      "the checkpoint is of a run with %s; repeat that run's command to resume it, or train "
                      "into another folder. There --weights can start from it or, with another vocabulary, "
                      "features or shapes, learning_config.pretrained",
                      difference);
}

static bool check_same_run(const Transfer *transfer, RunIdentity run, int64_t *step) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  char *end = NULL;
  *step = strtoll(transferred_metadata(transfer, "step"), &end, 10);
  if (!is_checkpoint(transfer) || has_value(transfer, "seed", "") || *end != '\0' || *step < 1 ||
      *step > INT32_MAX)
    return report_error(diagnostics, transfer->location,
                        "this is not the checkpoint of a run; train into another folder");
  const char *difference = run_difference(transfer, run);
  if (difference != NULL) return refuse_to_resume(diagnostics, transfer->location, difference);
  // Other replicas are bound to have other batches.
  const char *batching = describe_batching(transfer->arena, &transfer->recognizer->settings, run, true);
  if (!has_value(transfer, "batching", batching) &&
      has_value(transfer, "replicas", describe_replicas(transfer)))
    report_warning(diagnostics, transfer->location,
                   "the run had other batches (%s; now %s). It goes on with the rows that its epoch has yet "
                   "to see",
                   transferred_metadata(transfer, "batching"), batching);
  return true;
}

bool resume_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t *step,
                       const char **progress) {
  Transfer transfer = begin_transfer(recognizer, path);
  bool resumed = open_transferred_file(&transfer, true) && check_same_run(&transfer, run, step) &&
                 load_tensors(&transfer, true);
  if (resumed)
    *progress = format_string(recognizer->arena, "%s", transferred_metadata(&transfer, "progress"));
  return end_transfer(&transfer, resumed);
}
