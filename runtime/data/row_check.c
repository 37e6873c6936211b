// The rows are checked some thousands at a time, on every core. The threads only save time: whatever they do
// not pass is tried again in order, which learns the cause of each failure.
#include "runtime/data/row_check.h"

#include <string.h>

#include "base/files.h"
#include "runtime/data/audio_path.h"
#include "runtime/data/checked_audio.h"
#include "runtime/data/row_threads.h"
#include "runtime/data/rows.h"

enum { ROWS_PER_ROUND = 8192 };

struct RowCheck {
  Arena *arena;
  DatasetOptions options;
  VerdictSink sink;
  Diagnostics *diagnostics;
  RowThreads *threads;
  CheckedAudio *checked;  // May be NULL.
  bool lacks_library;
  int stray_count;
  Location first_stray;

  const ManifestRow *rows;  // Of this round.
  int count;
  int64_t sample_counts[ROWS_PER_ROUND];  // 0 for a file that failed.
  uint64_t new_stamps[ROWS_PER_ROUND];    // 0 for one that was remembered.
  bool strays[ROWS_PER_ROUND];
  RowVerdict passed[ROWS_PER_ROUND];  // No row for one that did not.
};

RowCheck *start_row_check(DatasetOptions options, VerdictSink sink, Diagnostics *diagnostics) {
  Arena *arena = arena_create();
  RowCheck *check = NEW(arena, RowCheck);
  check->arena = arena;
  check->options = options;
  check->sink = sink;
  check->diagnostics = diagnostics;
  check->threads = start_row_threads(options.threads);
  if (options.folder != NULL)
    check->checked = open_checked_audio(arena, join_path(arena, options.folder, CHECKED_AUDIO_NAME),
                                        options.settings->sample_rate);
  return check;
}

bool finish_row_check(RowCheck *check) {
  bool is_whole = !check->lacks_library;
  if (check->stray_count > 0)
    report_warning(check->diagnostics, check->first_stray,
                   "the audio is taken from the working directory, in %d of the rows from here on, though "
                   "other rows have theirs beside the manifest",
                   check->stray_count);
  stop_row_threads(check->threads);
  arena_destroy(check->arena);
  return is_whole;
}

static void check_audio(void *context, int index, RowTools *tools) {
  RowCheck *check = context;
  const Replicas *replicas = check->options.replicas;
  const ManifestRow *row = &check->rows[index];
  check->sample_counts[index] = 0;
  check->new_stamps[index] = 0;
  check->strays[index] = false;
  if (row->problem != NULL || index % replica_count(replicas) != replica_index(replicas)) return;
  bool is_noted = check->checked != NULL && row->place->shard_audio == NULL;
  int64_t count = check->sample_counts[index] = is_noted ? recall_audio(check->checked, row) : 0;
  AudioError error;
  error.is_unopened = false;
  if (count > 0 ||
      !measure_row_audio(row, check->options.settings->sample_rate, false, &count, &tools->opener, &error))
    return;
  check->sample_counts[index] = count;
  check->strays[index] = error.is_unopened && is_stray_file(row);
  if (is_noted) check->new_stamps[index] = stamp_audio(check->checked, row, &tools->opener.status);
}

static void count_samples(RowCheck *check) {
  Replicas *replicas = check->options.replicas;
  for_each_row(check->threads, check->count, check_audio, check);
  add_over_replicas(replicas, check->sample_counts, check->count, "to check the data");
  if (check->checked == NULL) return;
  add_over_replicas(replicas, (int64_t *)check->new_stamps, check->count, "to check the data");
  if (is_leader(replicas))
    remember_audio(check->checked, check->new_stamps, check->sample_counts, check->count, check->diagnostics);
}

bool has_empty_transcript(const RowVerdict *verdict) {
  if (verdict->problem != NULL || !verdict->measured.has_loss) return false;
  const char *text = verdict->measured.row->transcript;
  return text[strspn(text, " \t\r\n")] == '\0';
}

// Of a row whose audio is sound.
static RowVerdict judge_row(const DatasetOptions *options, const ManifestRow *row, int64_t sample_count,
                            Arena *scratch) {
  RowVerdict verdict = {.measured = {row, sample_count, .has_loss = !options->only_audio}};
  if (!options->only_audio)
    verdict.problem =
        tokenizer_encode(options->tokenizer, scratch, row->transcript, &verdict.measured.labels);
  if (verdict.problem == NULL)
    verdict.problem = fit_row(scratch, options->settings, verdict.measured, &verdict.bucket);
  return verdict;
}

static void try_row(void *context, int index, RowTools *tools) {
  RowCheck *check = context;
  check->passed[index] = (RowVerdict){0};
  if (check->sample_counts[index] == 0) return;
  RowVerdict verdict =
      judge_row(&check->options, &check->rows[index], check->sample_counts[index], tools->arena);
  if (verdict.problem != NULL) return;
  Labels *labels = &verdict.measured.labels;
  labels->items = arena_copy(tools->results, labels->items, sizeof(int32_t) * (size_t)labels->count);
  check->passed[index] = verdict;
}

static RowVerdict try_again(RowCheck *check, int index, Arena *scratch) {
  const ManifestRow *row = &check->rows[index];
  int64_t count = check->sample_counts[index];
  AudioError error;
  if (row->problem != NULL) return (RowVerdict){{.row = row}, .problem = row->problem};
  if (count > 0 || measure_row_audio(row, check->options.settings->sample_rate, false, &count, NULL, &error))
    return judge_row(&check->options, row, count, scratch);
  check->lacks_library = error.lacks_library;
  return (RowVerdict){{.row = row}, .problem = describe_audio_error(scratch, row, &error)};
}

// The warning comes when the rows may be gone.
static void note_stray(RowCheck *check, Location location) {
  if (check->stray_count++ > 0) return;
  check->first_stray = (Location){format_string(check->arena, "%s", location.file), location.line};
}

static void give_verdicts(RowCheck *check) {
  Arena *scratch = arena_create();
  for (int index = 0; index < check->count && !check->lacks_library; index++) {
    RowVerdict verdict =
        check->passed[index].measured.row != NULL ? check->passed[index] : try_again(check, index, scratch);
    if (check->strays[index]) note_stray(check, check->rows[index].location);
    if (check->lacks_library)
      report_error(check->diagnostics, check->rows[index].location, "%s", verdict.problem);
    else
      check->sink.take(check->sink.context, &verdict, scratch);
  }
  arena_destroy(scratch);
}

// A replica that has failed still takes part in the sums.
void check_more_rows(RowCheck *check, Manifest rows) {
  for (int first = 0; first < rows.count; first += ROWS_PER_ROUND) {
    if (check->lacks_library && check->options.replicas == NULL) return;
    check->rows = rows.items + first;
    check->count = rows.count - first < ROWS_PER_ROUND ? rows.count - first : ROWS_PER_ROUND;
    count_samples(check);
    for_each_row(check->threads, check->count, try_row, check);
    give_verdicts(check);
  }
}
