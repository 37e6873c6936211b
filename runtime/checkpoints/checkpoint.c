// A run's checkpoint: the whole state, and what tells this run from another.
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/checkpoints/transfer.h"

static const char *model_fingerprint(const Transfer *transfer) {
  const ProgramSettings *settings = &transfer->recognizer->settings;
  Arena *arena = transfer->arena;
  uint64_t hash = hash_string(format_string(arena, "%s %s %d %s", settings->model, settings->decoder,
                                            settings->sample_rate, settings->fingerprint),
                              0);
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

// The metadata that a resumed run must match.
typedef struct {
  const char *key, *value;
  const char *difference;
  bool is_readable;  // Whether a message gains by showing the value.
} Trait;

typedef struct {
  Trait items[6];
} Traits;

static Traits traits_of(const Transfer *transfer, RunIdentity run) {
  Arena *arena = transfer->arena;
  const ProgramSettings *settings = &transfer->recognizer->settings;
  return (Traits){{
      {"vocabulary", vocabulary_fingerprint(transfer), "another vocabulary", false},
      {"model", model_fingerprint(transfer), "another model or config", false},
      {"seed", format_string(arena, "%d", run.seed), "another --seed", true},
      {"data", hexadecimal(arena, run.data_fingerprint), "other --data", false},
      {"batching", describe_batching(arena, settings, run, true), "other batches", true},
      {"buckets", describe_batching(arena, settings, run, false), "other buckets", true},
  }};
}

static const char *describe_replicas(const Transfer *transfer) {
  return format_string(transfer->arena, "%d", replica_count(transfer->recognizer->replicas));
}

bool save_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t step,
                     const char *progress) {
  Transfer transfer = begin_transfer(recognizer, path);
  Traits traits = traits_of(&transfer, run);
  for (int index = 0; index < COUNT_OF(traits.items); index++)
    APPEND(transfer.arena, transfer.table.metadata,
           (StoredMetadata){traits.items[index].key, traits.items[index].value});
  APPEND(transfer.arena, transfer.table.metadata, (StoredMetadata){"progress", progress});
  APPEND(transfer.arena, transfer.table.metadata, (StoredMetadata){"replicas", describe_replicas(&transfer)});
  return end_transfer(&transfer, save_tensors(&transfer, step, true));
}

static bool check_same_run(const Transfer *transfer, RunIdentity run, int64_t *step) {
  Diagnostics *diagnostics = transfer->recognizer->diagnostics;
  static const char advice[] = "repeat that run's command to resume it, or train into another folder";
  char *end = NULL;
  *step = strtoll(transferred_metadata(transfer, "step"), &end, 10);
  if (transferred_metadata(transfer, "seed")[0] == '\0' || *end != '\0' || *step < 1 || *step > INT32_MAX)
    return report_error(diagnostics, transfer->location,
                        "this is not the checkpoint of a run; train into another folder");
  Traits traits = traits_of(transfer, run);
  // With their number, the replicas may change their batches' size and accumulation too, as to keep a step's.
  bool has_other_replicas =
      !same_string(transferred_metadata(transfer, "replicas"), describe_replicas(transfer));
  for (int index = 0; index < COUNT_OF(traits.items); index++) {
    Trait trait = traits.items[index];
    const char *saved = transferred_metadata(transfer, trait.key);
    if (same_string(saved, trait.value) || (has_other_replicas && same_string(trait.key, "batching")))
      continue;
    const char *values =
        trait.is_readable ? format_string(transfer->arena, " (%s; now %s)", saved, trait.value) : "";
    return report_error(diagnostics, transfer->location, "the checkpoint is of a run with %s%s; %s",
                        trait.difference, values, advice);
  }
  return true;
}

bool resume_checkpoint(Recognizer *recognizer, const char *path, RunIdentity run, int64_t *step,
                       const char **progress) {
  Transfer transfer = begin_transfer(recognizer, path);
  bool resumed = open_transferred_file(&transfer) && check_same_run(&transfer, run, step) &&
                 load_tensors(&transfer, true);
  if (resumed)
    *progress = format_string(recognizer->arena, "%s", transferred_metadata(&transfer, "progress"));
  return end_transfer(&transfer, resumed);
}
