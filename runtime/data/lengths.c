#include "runtime/data/lengths.h"

#include <math.h>

#include "runtime/data/row_threads.h"

// Training names every bad row, so planning need not.
enum { MAX_WARNINGS = 5 };

static const char *measure_row(RowTools *tools, const ManifestRow *row, const Tokenizer *tokenizer,
                               int sample_rate, RowLength *length) {
  Arena *arena = tools->arena;
  if (row->problem != NULL) return row->problem;
  Labels labels = {0};
  const char *problem =
      tokenizer == NULL ? NULL : tokenizer_encode(tokenizer, arena, row->transcript, &labels);
  if (problem != NULL) return problem;
  length->tokens = labels.count;
  AudioError error;
  if (measure_row_audio(row, sample_rate, true, &length->samples, &tools->opener, &error)) return NULL;
  // A segment that its file does not hold would only stretch the buckets.
  if (row->place->segment.end > 0 && !error.lacks_library && !error.is_unopened)
    return describe_audio_error(arena, row, &error);
  if (row->seconds * sample_rate < 1 || row->seconds * sample_rate > INT32_MAX)
    return format_string(arena, "DURATION is no length in seconds, and %s",
                         describe_audio_error(arena, row, &error));
  length->samples = llround(row->seconds * sample_rate);
  return NULL;
}

typedef struct {
  Arena *arena;
  const Tokenizer *tokenizer;
  int sample_rate;
  Diagnostics *diagnostics;
  RowThreads *threads;
  RowLengths *lengths;
  int row_count, left_out;

  const ManifestRow *rows;  // Those in hand.
  RowLength *found;         // No samples for a row that has a problem.
} Survey;

static void try_row(void *context, int index, RowTools *tools) {
  const Survey *survey = context;
  RowLength length = {0};
  if (measure_row(tools, &survey->rows[index], survey->tokenizer, survey->sample_rate, &length) == NULL)
    survey->found[index] = length;
}

static void take_rows(void *context, Manifest rows) {
  Survey *survey = context;
  Arena *scratch = arena_create();
  survey->rows = rows.items;
  survey->found = NEW_ARRAY(scratch, RowLength, rows.count);
  survey->row_count += rows.count;
  for_each_row(survey->threads, rows.count, try_row, survey);
  for (int index = 0; index < rows.count; index++) {
    RowLength length = survey->found[index];
    if (length.samples > 0) {
      APPEND(survey->arena, *survey->lengths, length);
    } else if (++survey->left_out <= MAX_WARNINGS) {
      RowTools tools = {.arena = scratch};
      const char *problem =
          measure_row(&tools, &rows.items[index], survey->tokenizer, survey->sample_rate, &length);
      close_opener(&tools.opener);
      if (problem != NULL) report_warning(survey->diagnostics, rows.items[index].location, "%s", problem);
    }
  }
  arena_destroy(scratch);
}

bool read_row_lengths(Arena *arena, PathList paths, const Tokenizer *tokenizer, int sample_rate,
                      RowLengths *lengths, int *row_count, Diagnostics *diagnostics) {
  Survey survey = {arena, tokenizer, sample_rate, diagnostics, start_row_threads(0), .lengths = lengths};
  bool read = scan_rows(paths.items, paths.count, (ShardOptions){.sample_rate = sample_rate},
                        (RowSink){take_rows, &survey}, diagnostics);
  stop_row_threads(survey.threads);
  *row_count = survey.row_count;
  Location file = {paths.count == 1 ? paths.items[0] : NULL, 0};
  if (read && survey.left_out == survey.row_count)
    return report_error(diagnostics, file, "no row can be used");
  if (survey.left_out > 0)
    report_warning(diagnostics, file, "the buckets are planned without %d of %d rows", survey.left_out,
                   survey.row_count);
  return read;
}
