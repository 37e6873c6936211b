#include "runtime/data/dataset.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/files.h"
#include "runtime/data/checked_audio.h"
#include "runtime/data/row_fit.h"
#include "runtime/data/row_threads.h"
#include "runtime/data/rows.h"
#include "runtime/replicas/same_files.h"

enum { ROWS_PER_ROUND = 8192, MOST_COPIES_NAMED = 3 };

// What a thread has found of a row that can be used. Its labels are to be freed.
typedef struct {
  bool is_usable;
  int bucket;
  Labels labels;
} Verdict;

// The rows are checked some thousands at a time, on every core. The threads only save time: whatever they do
// not pass is tried again in order, which learns the cause of each failure.
typedef struct {
  DatasetOptions options;
  RowThreads *threads;
  CheckedAudio *checked;  // May be NULL.
  int libraries;

  const ManifestRow *rows;
  int count;
  int64_t sample_counts[ROWS_PER_ROUND];  // 0 for a file that failed.
  uint64_t new_stamps[ROWS_PER_ROUND];    // 0 for one that was remembered.
  Verdict verdicts[ROWS_PER_ROUND];
} Check;

static void check_audio(void *context, int index, Arena *scratch) {
  (void)scratch;
  Check *check = context;
  const Replicas *replicas = check->options.replicas;
  const ManifestRow *row = &check->rows[index];
  int sample_rate = check->options.settings->sample_rate;
  if (row->problem != NULL || index % replica_count(replicas) != replica_index(replicas)) return;
  uint64_t stamp = check->checked != NULL ? stamp_row_audio(row, sample_rate, check->libraries) : 0;
  int64_t count = check->sample_counts[index] = stamp != 0 ? recall_audio(check->checked, stamp) : 0;
  AudioError error;
  if (count > 0 || !measure_row_audio(row, sample_rate, false, &count, &error)) return;
  check->sample_counts[index] = count;
  check->new_stamps[index] = stamp;
}

static void count_samples(Check *check, Diagnostics *diagnostics) {
  Replicas *replicas = check->options.replicas;
  memset(check->sample_counts, 0, sizeof check->sample_counts);
  memset(check->new_stamps, 0, sizeof check->new_stamps);
  for_each_row(check->threads, check->count, check_audio, check);
  add_over_replicas(replicas, check->sample_counts, check->count, "to check the data");
  if (check->checked == NULL) return;
  add_over_replicas(replicas, (int64_t *)check->new_stamps, check->count, "to check the data");
  if (is_leader(replicas))
    remember_audio(check->checked, check->new_stamps, check->sample_counts, check->count, diagnostics);
}

// Of a row whose audio is sound. Returns what is wrong, or NULL.
static const char *judge_row(Check *check, int index, Arena *scratch) {
  const DatasetOptions *options = &check->options;
  MeasuredRow measured = {&check->rows[index], check->sample_counts[index], .has_loss = !options->only_audio};
  const char *problem = options->only_audio ? NULL
                                            : tokenizer_encode(options->tokenizer, scratch,
                                                               measured.row->transcript, &measured.labels);
  int bucket = 0;
  if (problem == NULL) problem = fit_row(scratch, options->settings, measured, &bucket);
  if (problem != NULL) return problem;
  size_t bytes = sizeof(int32_t) * (size_t)measured.labels.count;
  int32_t *labels = bytes > 0 ? malloc(bytes) : NULL;
  if (bytes > 0 && labels == NULL) exit_out_of_memory(bytes);
  if (bytes > 0) memcpy(labels, measured.labels.items, bytes);
  check->verdicts[index] = (Verdict){true, bucket, {labels, measured.labels.count}};
  return NULL;
}

static void try_row(void *context, int index, Arena *scratch) {
  Check *check = context;
  check->verdicts[index] = (Verdict){0};
  if (check->sample_counts[index] > 0) judge_row(check, index, scratch);
}

static const char *find_problem(Check *check, int index, Arena *scratch, AudioError *error) {
  const ManifestRow *row = &check->rows[index];
  int64_t *count = &check->sample_counts[index];
  if (row->problem != NULL) return row->problem;
  if (*count == 0 && !measure_row_audio(row, check->options.settings->sample_rate, false, count, error))
    return describe_audio_error(scratch, row, error);
  return judge_row(check, index, scratch);
}

// The list has room for it.
static void add_utterance(Dataset *dataset, Utterance utterance, Labels labels) {
  const ManifestRow *row = utterance.row;
  Segment segment = row->place->segment;
  int64_t sample_count = utterance.sample_count;
  double place[] = {segment.start, segment.channel};
  uint64_t hash = XXH3_64bits_withSeed(row->path, strlen(row->path), dataset->fingerprint);
  if (segment.start > 0 || segment.channel > 0) hash = XXH3_64bits_withSeed(place, sizeof place, hash);
  hash = XXH3_64bits_withSeed(&sample_count, sizeof sample_count, hash);
  dataset->fingerprint = XXH3_64bits_withSeed(labels.items, (size_t)labels.count * sizeof(int32_t), hash);
  utterance.label_count = labels.count;
  dataset->utterances.items[dataset->utterances.count++] = utterance;
}

// A missing library ends the check: it is no fault of the rows, so they are neither listed nor skipped.
static bool take_row(Check *check, int index, Arena *scratch, Dataset *dataset, Diagnostics *diagnostics) {
  const DatasetOptions *options = &check->options;
  const ManifestRow *row = &check->rows[index];
  const Verdict *verdict = &check->verdicts[index];
  AudioError error;
  error.lacks_library = false;
  const char *problem = verdict->is_usable ? NULL : find_problem(check, index, scratch, &error);
  dataset->skipped_count += problem != NULL;
  if (problem == NULL)
    add_utterance(dataset, (Utterance){row, (int32_t)check->sample_counts[index], .bucket = verdict->bucket},
                  verdict->labels);
  else if (error.lacks_library || (!options->skip_invalid && options->take_bad_row == NULL))
    report_error(diagnostics, row->location, "%s", problem);
  else if (options->take_bad_row != NULL)
    options->take_bad_row(options->context, scratch, row, problem);
  else
    report_warning(diagnostics, row->location, "%s", problem);
  return !error.lacks_library;
}

// A replica that has failed still takes part in the sums.
static bool check_rows(Arena *arena, Manifest manifest, DatasetOptions options, Dataset *dataset,
                       Diagnostics *diagnostics) {
  *dataset = (Dataset){options.settings, options.only_audio ? NULL : options.tokenizer,
                       .utterances = {NEW_ARRAY(arena, Utterance, manifest.count), 0, manifest.count}};
  Arena *own = arena_create();
  Check *check = NEW(own, Check);
  check->options = options;
  check->threads = start_row_threads(options.threads);
  if (options.folder != NULL) {
    check->checked = open_checked_audio(own, join_path(own, options.folder, CHECKED_AUDIO_NAME),
                                        options.settings->sample_rate);
    check->libraries = audio_libraries_at_hand();
  }
  bool going = true;
  for (int first = 0; first < manifest.count && (going || options.replicas != NULL); first += check->count) {
    check->rows = manifest.items + first;
    check->count = manifest.count - first < ROWS_PER_ROUND ? manifest.count - first : ROWS_PER_ROUND;
    count_samples(check, diagnostics);
    for_each_row(check->threads, check->count, try_row, check);
    Arena *scratch = arena_create();
    for (int index = 0; index < check->count; index++) {
      going = going && take_row(check, index, scratch, dataset, diagnostics);
      free((void *)check->verdicts[index].labels.items);
    }
    arena_destroy(scratch);
  }
  stop_row_threads(check->threads);
  arena_destroy(own);
  return going;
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
  if (dataset->skipped_count == 0 || options.take_bad_row != NULL) return true;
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
         check_same_rows(manifest, options.replicas) && check_same_files(options.replicas, manifest) &&
         all_succeeded(options.replicas,
                       take_usable_rows(arena, manifest, location, options, dataset, diagnostics));
}

double speed_of(const Dataset *dataset, const Utterance *utterance) {
  return utterance->speed_number > 0 ? dataset->settings->speeds.items[utterance->speed_number - 1] : 1;
}

Labels labels_of(Arena *arena, const Dataset *dataset, const Utterance *utterance) {
  Labels labels = {0};
  if (dataset->tokenizer != NULL)
    tokenizer_encode(dataset->tokenizer, arena, utterance->row->transcript, &labels);
  return labels;
}

static void add_copies(Arena *scratch, const Utterance *original, Dataset *perturbed, int *left_out,
                       Diagnostics *diagnostics) {
  Labels labels = labels_of(scratch, perturbed, original);
  for (Utterance copy = *original; ++copy.speed_number <= perturbed->settings->speeds.count;) {
    double speed = speed_of(perturbed, &copy);
    MeasuredRow measured = {copy.row, length_at_speed(original->sample_count, speed), labels,
                            .has_loss = true};
    const char *problem = fit_row(scratch, perturbed->settings, measured, &copy.bucket);
    copy.sample_count = (int32_t)measured.sample_count;
    if (problem == NULL)
      add_utterance(perturbed, copy, labels);
    else if (++*left_out <= MOST_COPIES_NAMED)
      report_warning(diagnostics, copy.row->location, "at speed %g, %s", speed, problem);
  }
}

bool perturb_speeds(Arena *arena, Dataset *dataset, Diagnostics *diagnostics) {
  const ProgramSettings *settings = dataset->settings;
  if (settings->speeds.count == 0) return true;
  AudioError error;
  if (!can_change_speed(&error))
    return report_error(diagnostics, NOWHERE, "speed perturbation %s", error.cause);
  int most = dataset->utterances.count * settings->speeds.count, left_out = 0;
  Dataset perturbed = {settings,
                       dataset->tokenizer,
                       {NEW_ARRAY(arena, Utterance, most), 0, most},
                       .skipped_count = dataset->skipped_count};
  Arena *scratch = NULL;
  for (int index = 0; index < dataset->utterances.count; index++) {
    if (index % ROWS_PER_SCRATCH == 0) {
      arena_destroy(scratch);
      scratch = arena_create();
    }
    add_copies(scratch, &dataset->utterances.items[index], &perturbed, &left_out, diagnostics);
  }
  arena_destroy(scratch);
  *dataset = perturbed;
  if (perturbed.utterances.count == 0)
    return report_error(diagnostics, NOWHERE, "no row can be used at any speed");
  if (left_out > 0)
    report_warning(diagnostics, NOWHERE, "speed perturbation goes on without %d of its %d copies", left_out,
                   left_out + perturbed.utterances.count);
  return true;
}
