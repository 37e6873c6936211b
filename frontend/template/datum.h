// The values of template expressions, and the state that every operation on them shares.
#pragma once

#include "frontend/template/passage.h"

// Errors are sticky: the first is reported, and operations after it return an undefined datum.
typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Location location;  // Of the expression at hand.
  bool failed;
  size_t work;  // Roughly the bytes used so far.
  int depth;
  LIST(const char *) undefined_names;  // That the template has asked for.
} Evaluator;

typedef enum {
  DATUM_UNDEFINED,
  DATUM_NONE,
  DATUM_BOOLEAN,
  DATUM_INTEGER,
  DATUM_REAL,
  DATUM_STRING,
  DATUM_LIST,
  DATUM_DICT,
  DATUM_MODULE,  // A dict of an imported template's variables, which prints as that template's output.
} DatumKind;

typedef struct Datum Datum;
struct Datum {
  DatumKind kind;
  double number;
  const Passage *passage;
  const Datum *items, *keys;
  int count;
  const char *variable;  // The one that is undefined.
  bool computed;         // From that variable, so it is not even known to be false.
};

typedef LIST(Datum) DatumList;

Datum evaluator_fail(Evaluator *evaluator, const char *format, ...) PRINTF_LIKE(2);

// These two bound a template's time, memory and stack. They return false after any error.
bool evaluator_spend(Evaluator *evaluator, size_t work);
bool evaluator_descend(Evaluator *evaluator);  // The caller decrements `depth` if this succeeds.

Datum datum_boolean(bool truth);
Datum datum_integer(double number);
Datum datum_real(double number);
Datum datum_list(DatumList list);
Datum datum_passage(const Passage *passage);
Datum datum_string(Arena *arena, const char *string);

// A string made from `source`. It counts as a variable's text if any part of `source` does.
Datum datum_derive(Evaluator *evaluator, const Passage *source, const char *bytes, size_t length);

bool datum_is_number(Datum datum);
const char *datum_kind_name(Datum datum);

// The undefined variable that the datum is, or that was printed into it; NULL if there is none.
const char *datum_missing_variable(Datum datum);

// What an operation on such a datum gives: the error waits until someone needs the result.
Datum datum_unknown(Datum operand);

// Fails unless the datum is fully known.
bool datum_require(Evaluator *evaluator, Datum datum);

bool datum_truth(Evaluator *evaluator, Datum datum);
bool datum_equal(Evaluator *evaluator, Datum left, Datum right);

// A list's items, a dict's keys or a string's characters.
Datum datum_items(Evaluator *evaluator, Datum datum);

// As Python's `str` writes it.
void datum_print(Evaluator *evaluator, Passage *output, Datum datum, Location location);
const Passage *datum_text(Evaluator *evaluator, Datum datum);
