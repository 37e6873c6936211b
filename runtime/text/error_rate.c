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

static bool same_unit(Unit left, Unit right) {
  return left.length == right.length && memcmp(left.start, right.start, left.length) == 0;
}

typedef struct {
  int errors, hits;
} Alignment;

// Levenshtein distance, one row of the table at a time. Equally short alignments can differ in their hits, so
// ties go as in jiwer's RapidFuzz: to a deletion, then to an insertion unless the diagonal is no worse before
// its step.
static Alignment align(Arena *arena, Units reference, Units hypothesis) {
  Alignment *row = NEW_ARRAY(arena, Alignment, hypothesis.count + 1);
  for (int column = 0; column <= hypothesis.count; column++) row[column].errors = column;
  for (int index = 0; index < reference.count; index++) {
    Alignment diagonal = row[0];
    row[0].errors++;
    for (int column = 1; column <= hypothesis.count; column++) {
      Alignment above = row[column], left = row[column - 1];
      bool is_hit = same_unit(reference.items[index], hypothesis.items[column - 1]);
      Alignment best = left.errors < diagonal.errors
                           ? (Alignment){left.errors + 1, left.hits}
                           : (Alignment){diagonal.errors + !is_hit, diagonal.hits + is_hit};
      row[column] = above.errors + 1 <= best.errors ? (Alignment){above.errors + 1, above.hits} : best;
      diagonal = above;
    }
  }
  return row[hypothesis.count];
}

// What the two start and end with counts as hits before any tie is broken.
static void add_distance(Arena *arena, Units said, Units heard, ErrorCount *count) {
  count->length += said.count;
  count->heard += heard.count;
  for (; said.count > 0 && heard.count > 0; said.count--, heard.count--, count->hits++) {
    if (same_unit(said.items[0], heard.items[0])) {
      said.items++;
      heard.items++;
    } else if (!same_unit(said.items[said.count - 1], heard.items[heard.count - 1])) {
      break;
    }
  }
  Alignment alignment = align(arena, said, heard);
  count->errors += alignment.errors;
  count->hits += alignment.hits;
}

void count_errors(Arena *arena, const char *reference, const char *hypothesis, ErrorCounts *counts) {
  add_distance(arena, split(arena, reference, true), split(arena, hypothesis, true), &counts->words);
  add_distance(arena, split(arena, reference, false), split(arena, hypothesis, false), &counts->characters);
}

double error_rate(ErrorCount count) {
  return (double)count.errors / (double)(count.length > 0 ? count.length : 1);
}

double match_error_rate(ErrorCount count) {
  return count.errors == 0 ? 0 : (double)count.errors / (double)(count.errors + count.hits);
}

double information_preserved(ErrorCount count) {
  if (count.hits == 0) return count.errors == 0;
  return (double)count.hits / (double)count.length * ((double)count.hits / (double)count.heard);
}
