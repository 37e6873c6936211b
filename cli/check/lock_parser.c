// Reads a lock, and makes sure that it is whole: a damaged one must neither pass nor blame the model.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/check/lock.h"
#include "cli/survey.h"

enum { MOST_ROWS_IN_A_LOCK = 1 << 20, MOST_SECTIONS = 1000, LONGEST_NAME = 500, MOST_DIGITS = 4 };
static const char SPACES[] = " \t\r", DIGITS[] = "0123456789";

typedef struct {
  Lock *lock;
  Diagnostics *diagnostics;
  Location location;
  LockSection *section;
  int row_count;
  bool has_version, has_ended;
} Parser;

static bool damaged(const Parser *parser, int line, const char *cause) {
  bool is_in_settings = parser->lock->sections.count <= 1;
  return report_error(parser->diagnostics, (Location){parser->location.file, line},
                      "the lock is damaged: %s. Restore it, or %swrite it again with --update", cause,
                      is_in_settings ? "delete it and " : "");
}
#define DAMAGED(parser, ...) \
  damaged(parser, (parser)->location.line, format_string((parser)->lock->arena, __VA_ARGS__))

static bool parse_version(Parser *parser, const char *line) {
  const char *version = starts_with(line, LOCK_MAGIC " ") ? line + strlen(LOCK_MAGIC " ") : "";
  double number = version[strspn(version, DIGITS)] == '\0' ? strtod(version, NULL) : 0;
  parser->has_version = true;
  if (number == 0)
    return report_error(parser->diagnostics, parser->location,
                        "this is not a lock: one starts with '" LOCK_MAGIC " %d'", LOCK_VERSION);
  return number <= LOCK_VERSION ||
         report_error(parser->diagnostics, parser->location,
                      "the lock is from a newer stapes: its format is %.0f, and stapes " STAPES_VERSION
                      " reads format %d. Upgrade stapes",
                      number, LOCK_VERSION);
}

static bool parse_title(Parser *parser, const char *line) {
  if (!ends_with(line, "]")) return DAMAGED(parser, "a section's title lacks its ']'");
  const char *title = copy_string(parser->lock->arena, line + 1, strlen(line) - 2);
  parser->has_ended = same_string(title, END_SECTION);
  if (parser->section == NULL && !same_string(title, SETTINGS_SECTION))
    return DAMAGED(parser, "[" SETTINGS_SECTION "] must come first");
  if (parser->has_ended) return true;
  if (kind_of_section(title) == SECTION_UNKNOWN) return DAMAGED(parser, "there is no section [%.80s]", title);
  if (find_section(parser->lock, title) != NULL) return DAMAGED(parser, "[%.80s] comes twice", title);
  if (parser->lock->sections.count == MOST_SECTIONS)
    return DAMAGED(parser, "it has more than %d sections", MOST_SECTIONS);
  parser->section = add_section(parser->lock, title);
  parser->section->line = parser->location.line;
  return true;
}

static bool parse_numbers(Parser *parser, SectionKind kind, const char *text, LockRow *row) {
  for (size_t length = 0; *text != '\0'; text += length + strspn(text + length, SPACES)) {
    length = strcspn(text, SPACES);
    char *end = NULL;
    double number = strtod(text, &end);
    bool is_well_formed = kind == SECTION_OF_NORMS ? end == text + length : strspn(text, DIGITS) == length;
    if (!is_well_formed || !isfinite(number))
      return DAMAGED(parser, "'%.*s' is not a %snumber", (int)smaller((int64_t)length, 80), text,
                     kind == SECTION_OF_NORMS ? "" : "whole ");
    APPEND(parser->lock->arena, row->numbers, number);
  }
  int count = row->numbers.count;
  return (kind == SECTION_OF_NORMS ? count % 2 == 1
                                   : count == (kind == SECTION_OF_COSTS ? METRIC_COUNT : 1)) ||
         DAMAGED(parser, "%s has the wrong count of numbers", row->name);
}

static bool enter_row(Parser *parser, const char *name, LockRow row) {
  if (find_row(parser->section, name) != NULL) return DAMAGED(parser, "%s comes twice", name);
  if (++parser->row_count > MOST_ROWS_IN_A_LOCK)
    return DAMAGED(parser, "it has more than %d rows", MOST_ROWS_IN_A_LOCK);
  row.name = name;
  *add_row(parser->section, name) = row;
  return true;
}

// Reads digits and then `mark`, and moves past both. -1 if they are not there.
static int number_before(const char **text, const char *mark) {
  const char *start = *text;
  size_t digits = strspn(start, DIGITS);
  if (digits == 0 || digits > MOST_DIGITS || !starts_with(start + digits, mark)) return -1;
  *text += digits + strlen(mark);
  return (int)strtol(start, NULL, 10);
}

// "block_{1..3}.norm" stands for three rows.
static bool enter_rows(Parser *parser, LockRow row) {
  const char *brace = strchr(row.name, '{');
  if (brace == NULL) return enter_row(parser, row.name, row);
  const char *tail = brace + 1;
  int first = number_before(&tail, ".."), last = number_before(&tail, "}");
  if (first < 0 || last < first) return DAMAGED(parser, "%s has no range such as {1..3}", row.name);
  for (int index = first; index <= last; index++)
    if (!enter_row(
            parser,
            format_string(parser->lock->arena, "%.*s%d%s", (int)(brace - row.name), row.name, index, tail),
            row))
      return false;
  return true;
}

static bool parse_row(Parser *parser, const char *line) {
  if (parser->section == NULL) return DAMAGED(parser, "[" SETTINGS_SECTION "] must come first");
  size_t length = strcspn(line, SPACES);
  if (length > LONGEST_NAME) return DAMAGED(parser, "a name is too long");
  LockRow row = {.name = copy_string(parser->lock->arena, line, length), .line = parser->location.line};
  const char *rest = line + length + strspn(line + length, SPACES);
  if (*rest == '\0') return DAMAGED(parser, "%s has no value", row.name);
  SectionKind kind = kind_of_section(parser->section->title);
  if (kind != SECTION_OF_TEXT) return parse_numbers(parser, kind, rest, &row) && enter_rows(parser, row);
  Text words = text_create(parser->lock->arena);
  for (; *rest != '\0'; rest += length + strspn(rest + length, SPACES)) {
    length = strcspn(rest, SPACES);
    text_print(&words, "%s%.*s", words.length > 0 ? " " : "", (int)length, rest);
  }
  row.text = words.bytes;
  return enter_rows(parser, row);
}

static bool parse_line(Parser *parser, const char *line) {
  if (starts_with(line, "<<<<<<<") || starts_with(line, "=======") || starts_with(line, ">>>>>>>"))
    return DAMAGED(parser, "it holds a merge conflict");
  if (*line == '\0' || *line == '#') return true;
  if (!parser->has_version) return parse_version(parser, line);
  if (parser->has_ended) return DAMAGED(parser, "something follows [" END_SECTION "]");
  return *line == '[' ? parse_title(parser, line) : parse_row(parser, line);
}

static bool has_row(const Parser *parser, const char *title, const char *name) {
  const LockSection *section = find_section(parser->lock, title);
  Arena *arena = parser->lock->arena;
  if (section == NULL) return damaged(parser, 0, format_string(arena, "[%s] is missing", title));
  return name == NULL || find_row(section, name) != NULL ||
         damaged(parser, section->line, format_string(arena, "[%s] lacks %s", title, name));
}

// This finds a line that was lost, and nearly any digit that was changed.
static bool layers_add_up(const Parser *parser, const LockSection *section) {
  for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
    double rest = number_in(find_row(section, STEP_ROW), (int)metric);
    for (int index = 0; index < section->rows.count; index++)
      if (*section->rows.items[index]->name != '(')
        rest -= number_in(section->rows.items[index], (int)metric);
    // Sums past 2^53 are not exact.
    if (metric != METRIC_MEMORY && fabs(rest) > 1e-12 * number_in(find_row(section, STEP_ROW), (int)metric))
      return damaged(parser, section->line,
                     format_string(parser->lock->arena, "the column '%s' of [%s] does not add up to its step",
                                   metric_names[metric], section->title));
  }
  return true;
}

static bool has_settings(const Parser *parser) {
  static const char *const needed[] = {"arch", "batches", "buckets", "precision", "target"};
  for (int index = 0; index < COUNT_OF(needed); index++)
    if (!has_row(parser, SETTINGS_SECTION, needed[index])) return false;
  return true;
}

static bool is_whole(const Parser *parser) {
  const char *names = find_row(find_section(parser->lock, SETTINGS_SECTION), "buckets")->text;
  for (size_t length = 0; *names != '\0'; names += length + (names[length] == ',')) {
    length = strcspn(names, ",");
    const char *title = format_string(parser->lock->arena, BUCKET_SECTION "%.*s", (int)length, names);
    if (!has_row(parser, title, STEP_ROW) || !layers_add_up(parser, find_section(parser->lock, title)))
      return false;
  }
  return has_row(parser, PROGRAM_SECTION, "parameters") && has_row(parser, PROGRAM_SECTION, "peak_bytes") &&
         has_row(parser, PROGRAM_SECTION, "state_bytes") && has_row(parser, VARIABLES_SECTION, NULL) &&
         has_row(parser, SHARED_SECTION, NULL) && has_row(parser, FINGERPRINT_SECTION, LOSS_ROW);
}

Lock *parse_lock(Arena *arena, Diagnostics *diagnostics, const char *path, const char *text,
                 bool only_settings) {
  Lock *lock = arena_copy(arena, &(Lock){.arena = arena}, sizeof(Lock));
  Parser parser = {.lock = lock, .diagnostics = diagnostics, .location = {path, 0}};
  for (size_t length = 0; *text != '\0'; text += length + (text[length] == '\n')) {
    text += strspn(text, SPACES);
    size_t kept = length = strcspn(text, "\n");
    while (kept > 0 && strchr(SPACES, text[kept - 1]) != NULL) kept--;
    parser.location.line++;
    if (!parse_line(&parser, copy_string(arena, text, kept))) return NULL;
    if (only_settings && lock->sections.count > 1) return has_settings(&parser) ? lock : NULL;
  }
  bool has_ended =
      parser.has_ended || DAMAGED(&parser, "%s", parser.has_version ? "it is cut short" : "it is empty");
  return has_ended && has_settings(&parser) && is_whole(&parser) ? lock : NULL;
}
