// Jinja's operators, which follow Python's.
#pragma once

#include "frontend/template/datum.h"

// `symbol` is one of + - * / // % ** ~ == != < <= > >= in.
Datum operator_apply(Evaluator *evaluator, const char *symbol, Datum left, Datum right);

// subject[key], which is undefined where there is no such item. `name` is what the template calls the
// subject.
Datum operator_index(Evaluator *evaluator, Datum subject, Datum key, const char *name);

// subject[start:stop:step], with none for a bound that is left out.
Datum operator_slice(Evaluator *evaluator, Datum subject, Datum start, Datum stop, Datum step);
