#include "cli/data/census.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/text/unicode.h"

// More than rounding, or an MP3 encoder's padding, explains.
static const double WRONG_BY_SECONDS = 0.1;

// A tokenizer stops at the first character that it lacks, so each is tried alone. A space cannot be, but the
// row's own problem may name it.
static Character *meet_character(Census *census, Arena *scratch, const char *text, const char *problem) {
  size_t length = (size_t)character_length(text);
  Character **slot = (Character **)map_slot(&census->characters, text, length);
  if (*slot == NULL) {
    *slot = NEW(census->arena, Character);
    (*slot)->text = copy_string(census->arena, text, length);
    (*slot)->is_unknown = tokenizer_encode(census->tokenizer, scratch, (*slot)->text, &(Labels){0}) != NULL;
  }
  if (text[0] == ' ') (*slot)->is_unknown |= strstr(problem, "(U+0020)") != NULL;
  return *slot;
}

static void count_unknown_characters(Census *census, Arena *scratch, const char *transcript) {
  const char *problem = tokenizer_encode(census->tokenizer, scratch, transcript, &(Labels){0});
  const char *text = problem != NULL ? tokenizer_normalize(census->tokenizer, scratch, transcript) : NULL;
  int row = census->bad_rows.count - 1;
  for (; text != NULL && *text != '\0'; text += character_length(text)) {
    Character *character = meet_character(census, scratch, text, problem);
    if (!character->is_unknown) continue;
    if (character->count++ == 0) APPEND(census->arena, census->unknown, character);
    if (character->rows.count == 0 || character->rows.items[character->rows.count - 1] != row)
      APPEND(census->arena, character->rows, row);
  }
}

static const char *keep(Census *census, const char *string) {
  return string != NULL ? copy_string(census->arena, string, strlen(string)) : NULL;
}

static void count_bad_row(Census *census, Arena *scratch, const ManifestRow *row, const char *problem) {
  Location location = row->location;
  const char *before =
      census->bad_rows.count > 0 ? census->bad_rows.items[census->bad_rows.count - 1].location.file : "";
  location.file = same_string(before, location.file) ? before : keep(census, location.file);
  APPEND(census->arena, census->bad_rows, (BadRow){location, keep(census, row->path), keep(census, problem)});
  if (row->transcript != NULL) count_unknown_characters(census, scratch, row->transcript);
}

static void take_verdict(void *context, const RowVerdict *verdict, Arena *scratch) {
  Census *census = context;
  MeasuredRow measured = verdict->measured;
  SetSummary *set = &census->sets.items[census->sets.count - 1];
  set->rows++;
  if (verdict->problem != NULL) {
    count_bad_row(census, scratch, measured.row, verdict->problem);
    return;
  }
  double seconds = (double)measured.sample_count / census->settings->sample_rate,
         said = measured.row->seconds;
  set->usable++;
  set->hours += seconds / 3600;
  census->wrong_durations += said > 0 && fabs(said - seconds) > WRONG_BY_SECONDS;
  census->empty_transcripts += has_empty_transcript(verdict);
  APPEND(census->arena, census->samples, (int32_t)measured.sample_count);
  if (measured.has_loss) APPEND(census->arena, census->tokens, measured.labels.count);
}

static void take_rows(void *check, Manifest rows) { check_more_rows(check, rows); }

bool count_data_set(Census *census, NamedSet set, Diagnostics *diagnostics) {
  census->characters.arena = census->arena;
  APPEND(census->arena, census->sets, (SetSummary){.name = set.name});
  DatasetOptions options = {census->settings, census->tokenizer, .only_audio = set.is_for_testing};
  RowCheck *check = start_row_check(options, (VerdictSink){take_verdict, census}, diagnostics);
  ShardOptions shards = {census->settings->sample_rate, .keeps_audio = true};
  bool read = scan_rows(set.paths.items, set.paths.count, shards, (RowSink){take_rows, check}, diagnostics);
  return finish_row_check(check) && read;
}

static int commonest_first(const void *left, const void *right) {
  const Character *first = *(Character *const *)left, *second = *(Character *const *)right;
  if (first->count != second->count) return first->count > second->count ? -1 : 1;
  return strcmp(first->text, second->text);
}

// By one byte after another: qsort takes ten times as long on a million.
static void sort_counts(Counts counts) {
  Arena *scratch = arena_create();
  int32_t *from = counts.items, *to = NEW_ARRAY(scratch, int32_t, counts.count);
  for (int shift = 0; shift < 32; shift += 8) {
    int starts[257] = {0};
    for (int index = 0; index < counts.count; index++) starts[(from[index] >> shift & 255) + 1]++;
    for (int byte = 0; byte < 256; byte++) starts[byte + 1] += starts[byte];
    for (int index = 0; index < counts.count; index++) to[starts[from[index] >> shift & 255]++] = from[index];
    int32_t *sorted = to;
    to = from;
    from = sorted;
  }
  arena_destroy(scratch);
}

void finish_census(Census *census) {
  sort_counts(census->samples);
  sort_counts(census->tokens);
  if (census->unknown.count > 0)
    qsort((void *)census->unknown.items, (size_t)census->unknown.count, sizeof(Character *), commonest_first);
}
