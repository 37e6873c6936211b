#include "runtime/data/dataset.h"

#include <string.h>
#include <xxhash.h>

#include "runtime/data/row_threads.h"
#include "runtime/data/rows.h"
#include "runtime/replicas/same_files.h"

enum { MOST_COPIES_NAMED = 3 };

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

typedef struct {
  Dataset *dataset;
  bool skip_invalid;
  Diagnostics *diagnostics;
  int empty_count;  // Of usable rows without a token.
  Location first_empty;
} Gathering;

static void take_verdict(void *context, const RowVerdict *verdict, Arena *scratch) {
  (void)scratch;
  Gathering *gathering = context;
  MeasuredRow measured = verdict->measured;
  gathering->dataset->skipped_count += verdict->problem != NULL;
  if (has_empty_transcript(verdict) && gathering->empty_count++ == 0)
    gathering->first_empty = measured.row->location;
  if (verdict->problem == NULL)
    add_utterance(gathering->dataset,
                  (Utterance){measured.row, (int32_t)measured.sample_count, .bucket = verdict->bucket},
                  measured.labels);
  else if (gathering->skip_invalid)
    report_warning(gathering->diagnostics, measured.row->location, "%s", verdict->problem);
  else
    report_error(gathering->diagnostics, measured.row->location, "%s", verdict->problem);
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
  *dataset = (Dataset){options.settings, options.only_audio ? NULL : options.tokenizer,
                       .utterances = {NEW_ARRAY(arena, Utterance, manifest.count), 0, manifest.count}};
  Gathering gathering = {dataset, options.skip_invalid, .diagnostics = diagnostics};
  RowCheck *check = start_row_check(options, (VerdictSink){take_verdict, &gathering}, diagnostics);
  check_more_rows(check, manifest);
  if (!finish_row_check(check)) return false;
  if (gathering.empty_count > 0)
    report_warning(
        diagnostics, gathering.first_empty,
        "the transcript is empty, in %d of %d rows from here on, so they are taken to have no speech",
        gathering.empty_count, manifest.count);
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
