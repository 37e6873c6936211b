// A lock: sections of named rows. docs/checking.md describes the file.
#pragma once

#include "base/diagnostics.h"
#include "base/map.h"

#define LOCK_MAGIC "stapes lock"
enum { LOCK_VERSION = 1 };

#define SETTINGS_SECTION "settings"
#define PROGRAM_SECTION "program"
#define VARIABLES_SECTION "variables"
#define SHARED_SECTION "all buckets"
#define BUCKET_SECTION "bucket "  // The bucket's name follows.
#define FINGERPRINT_SECTION "fingerprint"
#define END_SECTION "end"

// Costs are a number for each Metric. Norms are a layer's gradient norm, and then two numbers for each of its
// outputs.
typedef enum {
  SECTION_UNKNOWN,
  SECTION_OF_TEXT,
  SECTION_OF_COUNTS,
  SECTION_OF_COSTS,
  SECTION_OF_NORMS
} SectionKind;

SectionKind kind_of_section(const char *title);

// A row that is no layer has its name in parentheses.
#define STEP_ROW "(step)"
#define LOSS_ROW "(loss)"

typedef struct {
  const char *name;
  const char *text;      // In the settings and variables...
  LIST(double) numbers;  // ...and in the other sections.
  int line;
} LockRow;

typedef struct {
  const char *title;
  LIST(LockRow *) rows;
  Map by_name;
  int line;
} LockSection;

typedef struct {
  Arena *arena;
  LIST(LockSection *) sections;
} Lock;

LockSection *add_section(Lock *lock, const char *title);
// The row of that name, which is made if it is new.
LockRow *add_row(LockSection *section, const char *name);

// These give NULL for what is not there.
LockSection *find_section(const Lock *lock, const char *title);
const LockRow *find_row(const LockSection *section, const char *name);

// 0 if the row is NULL or too short.
double number_in(const LockRow *row, int column);

// Rows are sorted, and equal rows of consecutively numbered layers share a line.
void print_lock(Text *text, const Lock *lock);

// Reads `text`, which is the file `path`. Reports the first fault, with its line, and then gives NULL. With
// `only_settings` it stops after them.
Lock *parse_lock(Arena *arena, Diagnostics *diagnostics, const char *path, const char *text,
                 bool only_settings);
