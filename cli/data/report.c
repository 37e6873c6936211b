#include "cli/data/report.h"

#include <inttypes.h>

#include "cli/markup.h"
#include "runtime/recognizer/json_output.h"
#include "runtime/text/unicode.h"

enum { MOST_PLACES_SHOWN = 8, MEAN = -1 };

static const struct {
  const char *key, *title;
  int percent;
} measures[] = {{"min", "least", 0}, {"median", "median", 50}, {"p90", "90%", 90},
                {"p99", "99%", 99},  {"max", "most", 100},     {"mean", "mean", MEAN}};

// By nearest rank. NaN if there are no values.
static double measure(Counts sorted, int percent) {
  if (sorted.count == 0) return NAN;
  int64_t rank = ((int64_t)sorted.count * percent + 99) / 100, sum = 0;
  if (percent != MEAN) return sorted.items[rank > 0 ? rank - 1 : 0];
  for (int index = 0; index < sorted.count; index++) sum += sorted.items[index];
  return (double)sum / sorted.count;
}

static SetSummary total_of(const Census *census) {
  SetSummary total = {.name = "in all"};
  for (int index = 0; index < census->sets.count; index++) {
    total.rows += census->sets.items[index].rows;
    total.usable += census->sets.items[index].usable;
    total.hours += census->sets.items[index].hours;
  }
  return total;
}

// ---- Text

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void print_summary(Arena *arena, SetSummary set) {
  int64_t seconds = llround(set.hours * 3600);
  printf("%s: %d of %d row%s can be used, with %.2f hours of audio (%" PRId64 ":%02d:%02d)\n",
         as_printable(arena, set.name), set.usable, set.rows, plural(set.rows), set.hours, seconds / 3600,
         (int)(seconds / 60 % 60), (int)(seconds % 60));
}

static void print_lengths(const Census *census) {
  printf("\n%-8s", "");
  for (int index = 0; index < COUNT_OF(measures); index++) printf("%9s", measures[index].title);
  printf("\nseconds ");
  for (int index = 0; index < COUNT_OF(measures); index++)
    printf("%9.2f", measure(census->samples, measures[index].percent) / census->settings->sample_rate);
  if (census->tokens.count > 0) printf("\ntokens  ");
  for (int index = 0; census->tokens.count > 0 && index < COUNT_OF(measures); index++)
    printf("%9.*f", measures[index].percent == MEAN, measure(census->tokens, measures[index].percent));
  printf("\n");
  if (census->wrong_durations > 0)
    printf("\nThe duration of %d row%s is not the audio's, which is what counts.\n", census->wrong_durations,
           plural(census->wrong_durations));
  if (census->empty_transcripts > 0)
    printf("\nThe transcript of %d row%s is empty, which means no speech.\n", census->empty_transcripts,
           plural(census->empty_transcripts));
}

static void print_character(const Census *census, const Character *character) {
  printf("  %s: %" PRId64 " time%s, in", describe_character(census->arena, character->text), character->count,
         plural(character->count));
  const char *file = "";
  for (int index = 0; index < character->rows.count && index < MOST_PLACES_SHOWN; index++) {
    Location location = census->bad_rows.items[character->rows.items[index]].location;
    printf("%s ", index > 0 ? "," : "");
    if (!same_string(file, location.file)) printf("%s:", as_printable(census->arena, file = location.file));
    printf("%d", location.line);
  }
  int more = character->rows.count - MOST_PLACES_SHOWN;
  if (more > 0) printf(" and %d more row%s", more, plural(more));
  printf("\n");
}

void print_census(const Census *census) {
  Arena *arena = census->arena;
  for (int index = 0; index < census->sets.count; index++) print_summary(arena, census->sets.items[index]);
  if (census->sets.count > 1) print_summary(arena, total_of(census));
  if (census->samples.count > 0) print_lengths(census);
  if (census->unknown.count > 0) printf("\nCharacters that the vocabulary lacks:\n");
  for (int index = 0; index < census->unknown.count; index++)
    print_character(census, census->unknown.items[index]);
  if (census->bad_rows.count > 0) printf("\nRows that cannot be used:\n");
  for (int index = 0; index < census->bad_rows.count; index++) {
    BadRow row = census->bad_rows.items[index];
    printf("  %s:%d: %s\n", as_printable(arena, row.location.file), row.location.line,
           as_printable(arena, row.cause));
  }
}

// ---- JSON

static json_t *summary_as_json(SetSummary set) {
  return json_pack("{s:i, s:i, s:f}", "rows", set.rows, "usable", set.usable, "hours", set.hours);
}

static json_t *lengths_as_json(Counts sorted, int unit) {
  json_t *lengths = json_object();
  for (int index = 0; index < COUNT_OF(measures); index++) {
    double value = measure(sorted, measures[index].percent) / unit;
    bool is_whole = unit == 1 && measures[index].percent != MEAN && !isnan(value);
    json_object_set_new(lengths, measures[index].key,
                        is_whole ? json_integer((json_int_t)value) : json_number_or_null(value));
  }
  return lengths;
}

static json_t *place_as_json(Location location) {
  return json_pack("{s:o, s:i}", "file", json_text(location.file), "line", location.line);
}

static json_t *character_as_json(const Census *census, const Character *character) {
  json_t *rows = json_array();
  for (int index = 0; index < character->rows.count; index++)
    json_array_append_new(rows, place_as_json(census->bad_rows.items[character->rows.items[index]].location));
  return json_pack("{s:s, s:i, s:I, s:o}", "character", character->text, "code_point",
                   take_character(&(const char *){character->text}), "count", (json_int_t)character->count,
                   "rows", rows);
}

void print_census_as_json(const Census *census) {
  json_t *sets = json_array(), *unknown = json_array(), *unusable = json_array();
  for (int index = 0; index < census->sets.count; index++) {
    json_t *set = json_pack("{s:o}", "name", json_text(census->sets.items[index].name));
    json_object_update_new(set, summary_as_json(census->sets.items[index]));
    json_array_append_new(sets, set);
  }
  for (int index = 0; index < census->unknown.count; index++)
    json_array_append_new(unknown, character_as_json(census, census->unknown.items[index]));
  for (int index = 0; index < census->bad_rows.count; index++) {
    BadRow bad = census->bad_rows.items[index];
    json_t *row = place_as_json(bad.location);
    json_object_update_new(
        row, json_pack("{s:o, s:o}", "path", json_text(bad.path), "cause", json_text(bad.cause)));
    json_array_append_new(unusable, row);
  }
  json_t *document = summary_as_json(total_of(census));
  json_object_update_new(
      document, json_pack("{s:o, s:o, s:o, s:i, s:i, s:o, s:o}", "sets", sets, "seconds",
                          lengths_as_json(census->samples, census->settings->sample_rate), "tokens",
                          lengths_as_json(census->tokens, 1), "wrong_durations", census->wrong_durations,
                          "empty_transcripts", census->empty_transcripts, "unknown_characters", unknown,
                          "unusable", unusable));
  print_json_document(stdout, document);
}
