// What `stapes data` finds in some data sets.
#pragma once

#include "base/map.h"
#include "cli/datasets.h"
#include "runtime/data/row_check.h"

typedef LIST(int32_t) Counts;

typedef struct {
  const char *name;
  int rows, usable;
  double hours;  // Of the usable rows.
} SetSummary;

typedef struct {
  Location location;
  const char *path;  // NULL if the row could not be read.
  const char *cause;
} BadRow;

typedef struct {
  const char *text;
  bool is_unknown;
  int64_t count;
  LIST(int) rows;  // Indices of bad rows.
} Character;

// `(Census){arena, settings, tokenizer}` is empty.
typedef struct {
  Arena *arena;
  const ProgramSettings *settings;
  const Tokenizer *tokenizer;
  LIST(SetSummary) sets;
  Counts samples, tokens;  // Of the usable rows.
  int wrong_durations;     // How many of those last another time than their manifest says.
  int empty_transcripts;
  LIST(BadRow) bad_rows;
  LIST(Character *) unknown;
  Map characters;  // All that the bad rows have, by their text.
} Census;

// Makes the check that a program makes before step 1. Fails only if the set cannot be read as a whole.
bool count_data_set(Census *census, NamedSet set, Diagnostics *diagnostics);

// Sorts the lengths, and the unknown characters by how often they come.
void finish_census(Census *census);
