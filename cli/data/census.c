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

static void take_bad_row(void *context, Arena *scratch, const ManifestRow *row, const char *problem) {
  Census *census = context;
  Location location = row->location;
  const char *before =
      census->bad_rows.count > 0 ? census->bad_rows.items[census->bad_rows.count - 1].location.file : "";
  location.file = same_string(before, location.file) ? before : keep(census, location.file);
  APPEND(census->arena, census->bad_rows, (BadRow){location, keep(census, row->path), keep(census, problem)});
  if (row->transcript != NULL) count_unknown_characters(census, scratch, row->transcript);
}

static void reserve(Arena *arena, Counts *counts, int more) {
  int32_t *items = NEW_ARRAY(arena, int32_t, counts->count + more);
  if (counts->count > 0) memcpy(items, counts->items, sizeof *items * (size_t)counts->count);
  *counts = (Counts){items, counts->count, counts->count + more};
}

static void add_usable_rows(Census *census, const char *name, const Dataset *dataset) {
  int count = dataset->utterances.count;
  SetSummary summary = {name, count + dataset->skipped_count, count, 0};
  reserve(census->arena, &census->samples, count);
  reserve(census->arena, &census->tokens, count);
  for (int index = 0; index < count; index++) {
    const Utterance *utterance = &dataset->utterances.items[index];
    double seconds = (double)utterance->sample_count / census->settings->sample_rate;
    summary.hours += seconds / 3600;
    census->wrong_durations +=
        utterance->row->seconds > 0 && fabs(utterance->row->seconds - seconds) > WRONG_BY_SECONDS;
    APPEND(census->arena, census->samples, utterance->sample_count);
    if (dataset->tokenizer != NULL) APPEND(census->arena, census->tokens, utterance->label_count);
  }
  APPEND(census->arena, census->sets, summary);
}

bool count_data_set(Census *census, NamedSet set, Diagnostics *diagnostics) {
  census->characters.arena = census->arena;
  DatasetOptions options = {census->settings, census->tokenizer, .only_audio = set.is_for_testing,
                            .take_bad_row = take_bad_row, .context = census};
  Arena *rows = arena_create();
  Dataset dataset;
  bool loaded = load_dataset(rows, set.paths.items, set.paths.count, options, &dataset, diagnostics);
  if (loaded) add_usable_rows(census, set.name, &dataset);
  arena_destroy(rows);
  return loaded;
}

static int by_value(const void *left, const void *right) {
  int32_t first = *(const int32_t *)left, second = *(const int32_t *)right;
  return (first > second) - (first < second);
}

static int commonest_first(const void *left, const void *right) {
  const Character *first = *(Character *const *)left, *second = *(Character *const *)right;
  if (first->count != second->count) return first->count > second->count ? -1 : 1;
  return strcmp(first->text, second->text);
}

void finish_census(Census *census) {
  qsort(census->samples.items, (size_t)census->samples.count, sizeof(int32_t), by_value);
  qsort(census->tokens.items, (size_t)census->tokens.count, sizeof(int32_t), by_value);
  if (census->unknown.count > 0)
    qsort((void *)census->unknown.items, (size_t)census->unknown.count, sizeof(Character *), commonest_first);
}
