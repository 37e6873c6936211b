#include "runtime/text/error_rate.h"

#include <string.h>

#include "runtime/text/unicode.h"

// A word or a character.
typedef struct {
  const char *start;
  size_t length;
} Unit;

typedef LIST(Unit) Units;

static Units split(Arena *arena, const char *text, bool into_words) {
  Units units = {0};
  while (*text != '\0') {
    size_t length = into_words ? strcspn(text, " ") : (size_t)character_length(text);
    if (length > 0) APPEND(arena, units, (Unit){text, length});
    text += length > 0 ? length : 1;
  }
  return units;
}

// Levenshtein distance, one row of the table at a time.
static void add_distance(Arena *arena, Units reference, Units hypothesis, ErrorCount *count) {
  int *row = NEW_ARRAY(arena, int, hypothesis.count + 1);
  for (int column = 0; column <= hypothesis.count; column++) row[column] = column;
  for (int index = 0; index < reference.count; index++) {
    int diagonal = row[0]++;
    for (int column = 1; column <= hypothesis.count; column++) {
      Unit said = reference.items[index], heard = hypothesis.items[column - 1];
      int substituted =
          diagonal + (said.length != heard.length || memcmp(said.start, heard.start, said.length) != 0);
      int skipped = 1 + (row[column] < row[column - 1] ? row[column] : row[column - 1]);
      diagonal = row[column];
      row[column] = substituted < skipped ? substituted : skipped;
    }
  }
  count->errors += row[hypothesis.count];
  count->length += reference.count;
}

void count_errors(Arena *arena, const char *reference, const char *hypothesis, ErrorCounts *counts) {
  add_distance(arena, split(arena, reference, true), split(arena, hypothesis, true), &counts->words);
  add_distance(arena, split(arena, reference, false), split(arena, hypothesis, false), &counts->characters);
}

double error_rate(ErrorCount count) {
  return (double)count.errors / (double)(count.length > 0 ? count.length : 1);
}
