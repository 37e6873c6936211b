#include "cli/check/lock.h"

#include <stdlib.h>
#include <string.h>

#include "base/layer_names.h"
#include "cli/survey.h"

enum { NAME_WIDTH = 58, SHORT_NAME_WIDTH = 16, FINGERPRINT_WIDTH = 12 };
static const int metric_widths[METRIC_COUNT] = {15, 13, 12, 9, 11};

LockSection *add_section(Lock *lock, const char *title) {
  LockSection *section = NEW(lock->arena, LockSection);
  *section = (LockSection){.title = title, .by_name.arena = lock->arena};
  APPEND(lock->arena, lock->sections, section);
  return section;
}

LockRow *add_row(LockSection *section, const char *name) {
  Arena *arena = section->by_name.arena;
  void **slot = map_slot(&section->by_name, name, strlen(name));
  if (*slot == NULL) {
    *slot = arena_copy(arena, &(LockRow){.name = name}, sizeof(LockRow));
    APPEND(arena, section->rows, *slot);
  }
  return *slot;
}

LockSection *find_section(const Lock *lock, const char *title) {
  for (int index = 0; index < lock->sections.count; index++)
    if (same_string(lock->sections.items[index]->title, title)) return lock->sections.items[index];
  return NULL;
}

const LockRow *find_row(const LockSection *section, const char *name) {
  return section == NULL ? NULL : map_find(&section->by_name, name, strlen(name));
}

double number_in(const LockRow *row, int column) {
  return row != NULL && column < row->numbers.count ? row->numbers.items[column] : 0;
}

SectionKind kind_of_section(const char *title) {
  if (same_string(title, SETTINGS_SECTION) || same_string(title, VARIABLES_SECTION)) return SECTION_OF_TEXT;
  if (same_string(title, SHARED_SECTION) || starts_with(title, BUCKET_SECTION)) return SECTION_OF_COSTS;
  if (same_string(title, PROGRAM_SECTION)) return SECTION_OF_COUNTS;
  return same_string(title, FINGERPRINT_SECTION) ? SECTION_OF_NORMS : SECTION_UNKNOWN;
}

// Widths are fixed, so that one long number moves no other line.
static const char *values_of(Arena *arena, SectionKind kind, const LockRow *row) {
  Text text = text_create(arena);
  if (kind == SECTION_OF_TEXT) text_print(&text, " %s", row->text);
  for (int column = 0; column < row->numbers.count; column++) {
    if (kind == SECTION_OF_NORMS)
      text_print(&text, " %*.6g", FINGERPRINT_WIDTH, row->numbers.items[column]);
    else
      text_print(&text, " %*.0f", kind == SECTION_OF_COSTS ? metric_widths[column] : 0,
                 row->numbers.items[column]);
  }
  return text.bytes;
}

static void print_heading(Text *text, const LockSection *section) {
  SectionKind kind = kind_of_section(section->title);
  text_print(text, "\n[%s]\n", section->title);
  if (kind != SECTION_OF_COSTS && kind != SECTION_OF_NORMS) return;
  text_print(text, "%-*s", NAME_WIDTH, "#");
  for (Metric metric = 0; kind == SECTION_OF_COSTS && metric < METRIC_COUNT; metric++)
    text_print(text, " %*s", metric_widths[metric], metric_names[metric]);
  if (kind == SECTION_OF_NORMS)
    text_print(text, " %*s %*s %*s", FINGERPRINT_WIDTH, "gradient", FINGERPRINT_WIDTH, "output",
               FINGERPRINT_WIDTH, "projection");
  text_print(text, "\n");
}

// The row's name, as a range if the layers that follow it have the same values. Those count as `printed`.
static const char *name_of_run(const LockSection *section, const LockRow *row, Map *printed) {
  Arena *arena = printed->arena;
  SectionKind kind = kind_of_section(section->title);
  NumberedName name = split_at_number(arena, row->name);
  int last = name.index;
  for (; name.index > 0; last++) {
    const char *next_name = format_string(arena, "%s_%d%s", name.stem, last + 1, name.tail);
    const LockRow *next = find_row(section, next_name);
    if (next == NULL || !same_string(values_of(arena, kind, next), values_of(arena, kind, row))) break;
    *map_slot(printed, next_name, strlen(next_name)) = printed;
  }
  return last == name.index ? row->name
                            : format_string(arena, "%s_{%d..%d}%s", name.stem, name.index, last, name.tail);
}

static int by_name(const void *left, const void *right) {
  return strverscmp((*(LockRow *const *)left)->name, (*(LockRow *const *)right)->name);
}

static void print_section(Text *text, const LockSection *section) {
  Arena *arena = arena_create();
  size_t count = (size_t)section->rows.count;
  LockRow **rows = arena_copy(arena, section->rows.items, count * sizeof(LockRow *));
  qsort(rows, count, sizeof(LockRow *), by_name);
  bool has_layers =
      !same_string(section->title, SETTINGS_SECTION) && !same_string(section->title, PROGRAM_SECTION);
  Map printed = {.arena = arena};
  print_heading(text, section);
  for (size_t index = 0; index < count; index++) {
    if (map_find(&printed, rows[index]->name, strlen(rows[index]->name)) != NULL) continue;
    text_print(text, "%-*s%s\n", has_layers ? NAME_WIDTH : SHORT_NAME_WIDTH,
               name_of_run(section, rows[index], &printed),
               values_of(arena, kind_of_section(section->title), rows[index]));
  }
  arena_destroy(arena);
}

void print_lock(Text *text, const Lock *lock) {
  text_print(text, LOCK_MAGIC " %d\n# Written by `stapes check --update`, and compared by `stapes check`.\n",
             LOCK_VERSION);
  for (int index = 0; index < lock->sections.count; index++) print_section(text, lock->sections.items[index]);
  text_print(text, "\n[" END_SECTION "]\n");
}
