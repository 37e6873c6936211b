#include "runtime/data/dataset.h"

#include <string.h>
#include <xxhash.h>

#include "runtime/core/thread_pool.h"
#include "runtime/data/row_fit.h"
#include "runtime/data/rows.h"

enum { ROWS_PER_SCRATCH = 256, MOST_COPIES_NAMED = 3 };

typedef struct {
  const ManifestRow *rows;
  int sample_rate;
  const Replicas *replicas;
  int64_t *sample_counts;  // 0 for a file that failed.
} AudioCheck;

static void check_audio_of_rows(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  const AudioCheck *check = arguments[0];
  for (int64_t index = begin; index < end; index++) {
    if (index % replica_count(check->replicas) != replica_index(check->replicas)) continue;
    const ManifestRow *row = &check->rows[index];
    int64_t count = 0;
    if (row->problem == NULL && measure_row_audio(row, check->sample_rate, false, &count, scratch))
      check->sample_counts[index] = count;
  }
}

// Decoding a corpus takes long enough to want every core. It only saves time: check_row tries again whatever
// has no count, and so learns the cause of each failure.
static int64_t *count_samples(Arena *arena, Manifest manifest, DatasetOptions options) {
  AudioCheck check = {manifest.items, options.settings->sample_rate, options.replicas,
                      NEW_ARRAY(arena, int64_t, manifest.count)};
  int threads = options.threads > 0 ? options.threads : stapes_default_threads();
  StapesPool *pool = NULL;
  if (stapes_pool_create(threads, sizeof(AudioError), &pool, NULL) == STAPES_OK)
    stapes_pool_launch(pool, check_audio_of_rows, (void *[]){&check}, manifest.count);
  stapes_pool_destroy(pool);
  add_over_replicas(options.replicas, check.sample_counts, manifest.count, "to check the data");
  return check.sample_counts;
}

// Returns what is wrong, or NULL.
static const char *check_row(Arena *arena, DatasetOptions options, Utterance *utterance, AudioError *error) {
  const ManifestRow *row = utterance->row;
  if (row->problem != NULL) return row->problem;
  if (utterance->sample_count == 0 &&
      !measure_row_audio(row, options.settings->sample_rate, false, &utterance->sample_count, error))
    return format_string(arena, "'%s' %s", row->audio_file, error->cause);
  const char *problem = options.only_audio
                            ? NULL
                            : tokenizer_encode(options.tokenizer, arena, row->transcript, &utterance->labels);
  MeasuredRow measured = {row, utterance->sample_count, utterance->labels, !options.only_audio};
  return problem != NULL ? problem : fit_row(arena, options.settings, measured, &utterance->bucket);
}

// A missing library ends the check: it is no fault of the rows, so they are neither listed nor skipped.
static bool check_rows(Arena *arena, Manifest manifest, DatasetOptions options, Dataset *dataset,
                       Diagnostics *diagnostics) {
  *dataset = (Dataset){options.settings,
                       .utterances = {NEW_ARRAY(arena, Utterance, manifest.count), 0, manifest.count}};
  const int64_t *sample_counts = count_samples(arena, manifest, options);
  Arena *scratch = NULL;
  AudioError error = {0};
  for (int index = 0; index < manifest.count && !error.lacks_library; index++) {
    if (index % ROWS_PER_SCRATCH == 0) {
      arena_destroy(scratch);
      scratch = arena_create();
    }
    Utterance utterance = {.row = &manifest.items[index], .sample_count = sample_counts[index], .speed = 1};
    const char *problem = check_row(scratch, options, &utterance, &error);
    dataset->skipped_count += problem != NULL;
    if (problem == NULL) {
      utterance.labels.items =
          arena_copy(arena, utterance.labels.items, (size_t)utterance.labels.count * sizeof(int32_t));
      APPEND(arena, dataset->utterances, utterance);
    } else if (options.skip_invalid && !error.lacks_library) {
      report_warning(diagnostics, utterance.row->location, "%s", problem);
    } else {
      report_error(diagnostics, utterance.row->location, "%s", problem);
    }
  }
  arena_destroy(scratch);
  return !error.lacks_library;
}

static bool check_same_rows(Manifest manifest, Replicas *replicas) {
  if (replicas == NULL) return true;
  Fingerprint rows = {"other rows in its data", (uint64_t)manifest.count};
  for (int index = 0; index < manifest.count; index++) {
    const char *fields[] = {manifest.items[index].path, manifest.items[index].transcript};
    for (int field = 0; field < COUNT_OF(fields); field++)
      if (fields[field] != NULL)
        rows.hash = XXH3_64bits_withSeed(fields[field], strlen(fields[field]), rows.hash);
  }
  return check_fingerprints(replicas, &rows, 1);
}

static bool take_usable_rows(Arena *arena, Manifest manifest, Location location, DatasetOptions options,
                             Dataset *dataset, Diagnostics *diagnostics) {
  if (!check_rows(arena, manifest, options, dataset, diagnostics)) return false;
  if (dataset->skipped_count == 0) return true;
  if (dataset->utterances.count == 0) return report_error(diagnostics, location, "no row can be used");
  if (!options.skip_invalid)
    return report_error(diagnostics, location,
                        "%d of %d rows cannot be used; --skip-invalid goes on without them",
                        dataset->skipped_count, manifest.count);
  report_warning(diagnostics, location, "going on without %d of %d rows", dataset->skipped_count,
                 manifest.count);
  return true;
}

bool load_dataset(Arena *arena, const char *const *manifests, int manifest_count, DatasetOptions options,
                  Dataset *dataset, Diagnostics *diagnostics) {
  Manifest manifest = {0};
  // A replica decodes only its share of the records, once it knows them all.
  ShardOptions shards = {options.replicas == NULL ? options.settings->sample_rate : 0, .keeps_audio = true};
  Location location = {manifest_count == 1 ? manifests[0] : NULL, 0};
  return all_succeeded(options.replicas, read_rows(arena, manifests, manifest_count, shards, options.threads,
                                                   &manifest, diagnostics)) &&
         check_same_rows(manifest, options.replicas) &&
         all_succeeded(options.replicas,
                       take_usable_rows(arena, manifest, location, options, dataset, diagnostics));
}

bool perturb_speeds(Arena *arena, Dataset *dataset, Diagnostics *diagnostics) {
  const ProgramSettings *settings = dataset->settings;
  if (settings->speeds.count == 0) return true;
  AudioError error;
  if (!can_change_speed(&error))
    return report_error(diagnostics, NOWHERE, "speed perturbation %s", error.cause);
  Dataset perturbed = {settings, .skipped_count = dataset->skipped_count};
  int left_out = 0;
  for (int index = 0; index < dataset->utterances.count; index++) {
    for (int speed = 0; speed < settings->speeds.count; speed++) {
      Utterance copy = dataset->utterances.items[index];
      copy.speed = settings->speeds.items[speed];
      copy.sample_count = length_at_speed(copy.sample_count, copy.speed);
      MeasuredRow measured = {copy.row, copy.sample_count, copy.labels, .has_loss = true};
      const char *problem = fit_row(arena, settings, measured, &copy.bucket);
      if (problem == NULL)
        APPEND(arena, perturbed.utterances, copy);
      else if (++left_out <= MOST_COPIES_NAMED)
        report_warning(diagnostics, copy.row->location, "at speed %g, %s", copy.speed, problem);
    }
  }
  *dataset = perturbed;
  if (perturbed.utterances.count == 0)
    return report_error(diagnostics, NOWHERE, "no row can be used at any speed");
  if (left_out > 0)
    report_warning(diagnostics, NOWHERE, "speed perturbation goes on without %d of its %d copies", left_out,
                   left_out + perturbed.utterances.count);
  return true;
}

uint64_t dataset_fingerprint(const Dataset *dataset) {
  uint64_t hash = 0;
  for (int index = 0; index < dataset->utterances.count; index++) {
    const Utterance *utterance = &dataset->utterances.items[index];
    hash = XXH3_64bits_withSeed(utterance->row->path, strlen(utterance->row->path), hash);
    hash = XXH3_64bits_withSeed(&utterance->sample_count, sizeof utterance->sample_count, hash);
    hash = XXH3_64bits_withSeed(utterance->labels.items, (size_t)utterance->labels.count * sizeof(int32_t),
                                hash);
  }
  return hash;
}
