// The filters, tests, methods and functions that templates can call.
#pragma once

#include "frontend/template/datum.h"

typedef enum { BUILTIN_FILTER, BUILTIN_TEST, BUILTIN_METHOD, BUILTIN_FUNCTION } BuiltinKind;

enum { MOST_PARAMETERS = 3 };

typedef struct {
  BuiltinKind kind;
  const char *name;
  Datum (*call)(Evaluator *evaluator, const Datum *arguments);  // Those left out are none.
  int required_count;
  const char *parameters[MOST_PARAMETERS];  // Except in a function, the first is the subject.
  bool takes_undefined;                     // Otherwise an undefined argument makes the result undefined.
} Builtin;

// Fails, with a suggestion, if there is none of this name.
const Builtin *builtin_find(Evaluator *evaluator, BuiltinKind kind, const char *name);
