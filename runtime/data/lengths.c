#include "runtime/data/lengths.h"

#include <math.h>

// Training names every bad row, so planning need not.
enum { MAX_WARNINGS = 5 };

static const char *measure_row(Arena *arena, const ManifestRow *row, const Tokenizer *tokenizer,
                               int sample_rate, RowLength *length) {
  if (row->problem != NULL) return row->problem;
  Labels labels = {0};
  const char *problem =
      tokenizer == NULL ? NULL : tokenizer_encode(tokenizer, arena, row->transcript, &labels);
  if (problem != NULL) return problem;
  length->tokens = labels.count;
  AudioError error;
  if (measure_row_audio(row, sample_rate, true, &length->samples, &error)) return NULL;
  if (row->seconds * sample_rate < 1 || row->seconds * sample_rate > INT32_MAX)
    return format_string(arena, "DURATION is no length in seconds, and '%s' %s", row->audio_file,
                         error.cause);
  length->samples = llround(row->seconds * sample_rate);
  return NULL;
}

bool read_row_lengths(Arena *arena, PathList paths, const Tokenizer *tokenizer, int sample_rate,
                      RowLengths *lengths, int *row_count, Diagnostics *diagnostics) {
  Arena *scratch = arena_create();
  Manifest manifest = {0};
  bool read = read_rows(scratch, paths.items, paths.count, (ShardOptions){.sample_rate = sample_rate}, 0,
                        &manifest, diagnostics);
  *row_count = manifest.count;
  int left_out = 0;
  for (int index = 0; index < manifest.count; index++) {
    RowLength length = {0};
    const char *problem = measure_row(scratch, &manifest.items[index], tokenizer, sample_rate, &length);
    if (problem == NULL)
      APPEND(arena, *lengths, length);
    else if (++left_out <= MAX_WARNINGS)
      report_warning(diagnostics, manifest.items[index].location, "%s", problem);
  }
  arena_destroy(scratch);
  Location file = {paths.count == 1 ? paths.items[0] : NULL, 0};
  if (read && left_out == manifest.count) return report_error(diagnostics, file, "no row can be used");
  if (left_out > 0)
    report_warning(diagnostics, file, "the buckets are planned without %d of %d rows", left_out,
                   manifest.count);
  return read;
}
