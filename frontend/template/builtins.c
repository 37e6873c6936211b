#include "frontend/template/builtins.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/template/operators.h"

static const char *const WHITESPACE = " \t\n\r\f\v";

static bool is_given(Datum argument) { return argument.kind != DATUM_NONE; }

static const char *string_of(Evaluator *evaluator, Datum datum) {
  return datum_text(evaluator, datum)->text.bytes;
}

// ---- Any value ----

static Datum call_default(Evaluator *evaluator, const Datum *arguments) {
  bool replace = arguments[0].kind == DATUM_UNDEFINED ||
                 (datum_truth(evaluator, arguments[2]) && !datum_truth(evaluator, arguments[0]));
  return arguments[replace ? 1 : 0];
}

static Datum call_string(Evaluator *evaluator, const Datum *arguments) {
  return datum_passage(datum_text(evaluator, arguments[0]));
}

#define KIND_TEST(name, condition)                                  \
  static Datum name(Evaluator *evaluator, const Datum *arguments) { \
    (void)evaluator;                                                \
    DatumKind kind = arguments[0].kind;                             \
    return datum_boolean(condition);                                \
  }

KIND_TEST(is_defined, kind != DATUM_UNDEFINED)
KIND_TEST(is_undefined, kind == DATUM_UNDEFINED)
KIND_TEST(is_none, kind == DATUM_NONE)
KIND_TEST(is_string, kind == DATUM_STRING)
KIND_TEST(is_mapping, kind == DATUM_DICT)
KIND_TEST(is_number, kind == DATUM_BOOLEAN || kind == DATUM_INTEGER || kind == DATUM_REAL)

// ---- Numbers ----

// Jinja turns what is no number into 0. Here that takes an explicit default.
static Datum call_float(Evaluator *evaluator, const Datum *arguments) {
  if (datum_is_number(arguments[0])) return datum_real(arguments[0].number);
  const char *text = string_of(evaluator, arguments[0]);
  char *end;
  double number = strtod(text, &end);
  if (end != text && end[strspn(end, WHITESPACE)] == '\0' && isfinite(number)) return datum_real(number);
  if (is_given(arguments[1])) return arguments[1];
  return evaluator_fail(evaluator, "'%.80s' is not a number", text);
}

static Datum call_int(Evaluator *evaluator, const Datum *arguments) {
  Datum real = call_float(evaluator, arguments);
  if (real.kind != DATUM_REAL) return real;
  return operator_apply(evaluator, "+", datum_integer(trunc(real.number)), datum_integer(0));
}

static Datum call_abs(Evaluator *evaluator, const Datum *arguments) {
  Datum negated = operator_apply(evaluator, "-", datum_integer(0), arguments[0]);
  return negated.number > 0 ? negated : arguments[0];
}

static Datum call_round(Evaluator *evaluator, const Datum *arguments) {
  double number = arguments[0].number, decimals = arguments[1].number, scale = pow(10, decimals);
  const char *method = is_given(arguments[2]) ? string_of(evaluator, arguments[2]) : "common";
  if (!datum_is_number(arguments[0]) || (is_given(arguments[1]) && arguments[1].kind != DATUM_INTEGER) ||
      decimals < 0 || decimals > 20)
    return evaluator_fail(evaluator, "'round' needs a number and a precision from 0 to 20");
  if (same_string(method, "floor")) return datum_real(floor(number * scale) / scale);
  if (same_string(method, "ceil")) return datum_real(ceil(number * scale) / scale);
  if (!same_string(method, "common")) return evaluator_fail(evaluator, "'round' has no method '%s'", method);
  if (arguments[0].kind != DATUM_REAL) return arguments[0];
  return datum_real(strtod(format_string(evaluator->arena, "%.*f", (int)decimals, number), NULL));
}

static Datum is_divisible(Evaluator *evaluator, const Datum *arguments) {
  return datum_boolean(operator_apply(evaluator, "%", arguments[0], arguments[1]).number == 0);
}

static Datum is_even(Evaluator *evaluator, const Datum *arguments) {
  return is_divisible(evaluator, (Datum[]){arguments[0], datum_integer(2)});
}

static Datum is_odd(Evaluator *evaluator, const Datum *arguments) {
  return datum_boolean(is_even(evaluator, arguments).number == 0);
}

static Datum call_range(Evaluator *evaluator, const Datum *arguments) {
  for (int index = 0; index < MOST_PARAMETERS; index++)
    if (arguments[index].kind != DATUM_INTEGER && (index == 0 || is_given(arguments[index])))
      return evaluator_fail(evaluator, "'range' needs whole numbers, not %s; '| int' makes one",
                            datum_kind_name(arguments[index]));
  long start = is_given(arguments[1]) ? (long)arguments[0].number : 0;
  long stop = (long)arguments[is_given(arguments[1]) ? 1 : 0].number;
  long step = is_given(arguments[2]) ? (long)arguments[2].number : 1;
  if (step == 0) return evaluator_fail(evaluator, "a range's step must not be 0");
  DatumList list = {0};
  for (long value = start;
       (step > 0 ? value < stop : value > stop) && evaluator_spend(evaluator, sizeof(Datum)); value += step)
    APPEND(evaluator->arena, list, datum_integer((double)value));
  return datum_list(list);
}

// ---- Text ----

static Datum change_case(Evaluator *evaluator, Datum subject, int (*change)(int)) {
  const Passage *source = datum_text(evaluator, subject);
  Datum result = datum_derive(evaluator, source, source->text.bytes, source->text.length);
  for (char *letter = result.passage->text.bytes; *letter != '\0'; letter++)
    *letter = (char)change((unsigned char)*letter);
  return result;
}

static Datum call_lower(Evaluator *evaluator, const Datum *arguments) {
  return change_case(evaluator, arguments[0], tolower);
}

static Datum call_upper(Evaluator *evaluator, const Datum *arguments) {
  return change_case(evaluator, arguments[0], toupper);
}

static Datum call_trim(Evaluator *evaluator, const Datum *arguments) {
  const Passage *source = datum_text(evaluator, arguments[0]);
  const char *unwanted = is_given(arguments[1]) ? string_of(evaluator, arguments[1]) : WHITESPACE;
  if (!evaluator_spend(evaluator, source->text.length * strlen(unwanted) / 8)) return arguments[0];
  const char *start = source->text.bytes + strspn(source->text.bytes, unwanted);
  size_t length = strlen(start);
  while (length > 0 && strchr(unwanted, start[length - 1]) != NULL) length--;
  return datum_derive(evaluator, source, start, length);
}

// At each separator, or else at each run of white space.
static Datum call_split(Evaluator *evaluator, const Datum *arguments) {
  const Passage *source = datum_text(evaluator, arguments[0]);
  const char *separator = is_given(arguments[1]) ? string_of(evaluator, arguments[1]) : NULL;
  if (separator != NULL && separator[0] == '\0') return evaluator_fail(evaluator, "the separator is empty");
  DatumList parts = {0};
  for (const char *start = source->text.bytes; !evaluator->failed;) {
    const char *end = separator != NULL ? strstr(start, separator) : strpbrk(start, WHITESPACE);
    size_t length = end != NULL ? (size_t)(end - start) : strlen(start);
    if (length > 0 || separator != NULL)
      APPEND(evaluator->arena, parts, datum_derive(evaluator, source, start, length));
    if (end == NULL) break;
    start = end + (separator != NULL ? strlen(separator) : 1);
  }
  return datum_list(parts);
}

static Datum call_join(Evaluator *evaluator, const Datum *arguments) {
  Datum list = datum_items(evaluator, arguments[0]);
  Passage *joined = passage_create(evaluator->arena);
  for (int index = 0; index < list.count && !evaluator->failed; index++) {
    if (index > 0 && is_given(arguments[1])) datum_print(evaluator, joined, arguments[1], NOWHERE);
    datum_print(evaluator, joined, list.items[index], NOWHERE);
  }
  return datum_passage(joined);
}

static Datum call_join_method(Evaluator *evaluator, const Datum *arguments) {
  return call_join(evaluator, (Datum[]){arguments[1], arguments[0]});
}

static Datum call_replace(Evaluator *evaluator, const Datum *arguments) {
  return call_join(evaluator, (Datum[]){call_split(evaluator, arguments), arguments[2]});
}

// The lines keep their origins, so that an indented import is still YAML and its errors name its own file.
static Datum call_indent(Evaluator *evaluator, const Datum *arguments) {
  Datum width = is_given(arguments[1]) ? arguments[1] : datum_integer(4);
  Datum margin = operator_apply(evaluator, "*", datum_string(evaluator->arena, " "), width);
  const Passage *source = datum_text(evaluator, arguments[0]);
  Passage *result = passage_create(evaluator->arena);
  bool at_line_start = datum_truth(evaluator, arguments[2]);
  const char *bytes = source->text.bytes;
  for (int index = 0; index < source->spans.count; index++) {
    Span span = source->spans.items[index];
    const char *end = bytes + span.length;
    do {
      const char *newline = span.kind == SPAN_WRITTEN ? memchr(bytes, '\n', (size_t)(end - bytes)) : NULL;
      span.length = (size_t)((newline != NULL ? newline + 1 : end) - bytes);
      if (!evaluator_spend(evaluator, span.length + sizeof span)) return datum_passage(result);
      if (span.length == 0 && span.kind == SPAN_WRITTEN) break;
      if (at_line_start && newline != bytes) datum_print(evaluator, result, margin, span.location);
      passage_append(result, bytes, span);
      at_line_start = newline != NULL;
      bytes += span.length;
    } while (bytes < end);
  }
  return datum_passage(result);
}

static Datum call_startswith(Evaluator *evaluator, const Datum *arguments) {
  const char *prefix = string_of(evaluator, arguments[1]);
  return datum_boolean(starts_with(string_of(evaluator, arguments[0]), prefix));
}

static Datum call_endswith(Evaluator *evaluator, const Datum *arguments) {
  const char *suffix = string_of(evaluator, arguments[1]);
  return datum_boolean(ends_with(string_of(evaluator, arguments[0]), suffix));
}

// ---- Lists and dicts ----

static Datum call_list(Evaluator *evaluator, const Datum *arguments) {
  return datum_items(evaluator, arguments[0]);
}

static Datum call_length(Evaluator *evaluator, const Datum *arguments) {
  return datum_integer(datum_items(evaluator, arguments[0]).count);
}

static Datum call_first(Evaluator *evaluator, const Datum *arguments) {
  return operator_index(evaluator, datum_items(evaluator, arguments[0]), datum_integer(0), "list");
}

static Datum call_last(Evaluator *evaluator, const Datum *arguments) {
  return operator_index(evaluator, datum_items(evaluator, arguments[0]), datum_integer(-1), "list");
}

static Datum call_sum(Evaluator *evaluator, const Datum *arguments) {
  Datum list = datum_items(evaluator, arguments[0]), sum = datum_integer(0);
  for (int index = 0; index < list.count && evaluator_spend(evaluator, 1); index++)
    sum = operator_apply(evaluator, "+", sum, list.items[index]);
  return sum;
}

static Datum extreme(Evaluator *evaluator, Datum subject, const char *beats) {
  Datum list = datum_items(evaluator, subject);
  if (list.count == 0) return evaluator_fail(evaluator, "an empty list has no smallest or largest item");
  Datum best = list.items[0];
  for (int index = 1; index < list.count && evaluator_spend(evaluator, 1); index++)
    if (operator_apply(evaluator, beats, list.items[index], best).number != 0) best = list.items[index];
  return best;
}

static Datum call_min(Evaluator *evaluator, const Datum *arguments) {
  return extreme(evaluator, arguments[0], "<");
}

static Datum call_max(Evaluator *evaluator, const Datum *arguments) {
  return extreme(evaluator, arguments[0], ">");
}

static Datum call_values(Evaluator *evaluator, const Datum *arguments) {
  Datum dict = arguments[0];
  if (dict.kind != DATUM_DICT) return evaluator_fail(evaluator, "%s is not a dict", datum_kind_name(dict));
  return (Datum){.kind = DATUM_LIST, .items = dict.items, .count = dict.count};
}

static Datum call_items(Evaluator *evaluator, const Datum *arguments) {
  Datum values = call_values(evaluator, arguments);
  DatumList pairs = {0};
  for (int index = 0; index < values.count && evaluator_spend(evaluator, 3 * sizeof(Datum)); index++) {
    Datum pair[] = {arguments[0].keys[index], values.items[index]};
    APPEND(evaluator->arena, pairs,
           datum_list((DatumList){arena_copy(evaluator->arena, pair, sizeof pair), 2, 2}));
  }
  return datum_list(pairs);
}

static Datum call_get(Evaluator *evaluator, const Datum *arguments) {
  Datum item = operator_index(evaluator, arguments[0], arguments[1], "dict");
  return item.kind == DATUM_UNDEFINED ? arguments[2] : item;
}

static const Builtin builtins[] = {
    {BUILTIN_FILTER, "abs", call_abs, 1, {"value"}, false},
    {BUILTIN_FILTER, "count", call_length, 1, {"value"}, false},
    {BUILTIN_FILTER, "d", call_default, 2, {"value", "default_value", "boolean"}, true},
    {BUILTIN_FILTER, "default", call_default, 2, {"value", "default_value", "boolean"}, true},
    {BUILTIN_FILTER, "first", call_first, 1, {"value"}, false},
    {BUILTIN_FILTER, "float", call_float, 1, {"value", "default"}, false},
    {BUILTIN_FILTER, "indent", call_indent, 1, {"value", "width", "first"}, true},
    {BUILTIN_FILTER, "int", call_int, 1, {"value", "default"}, false},
    {BUILTIN_FILTER, "join", call_join, 1, {"value", "d"}, false},
    {BUILTIN_FILTER, "last", call_last, 1, {"value"}, false},
    {BUILTIN_FILTER, "length", call_length, 1, {"value"}, false},
    {BUILTIN_FILTER, "list", call_list, 1, {"value"}, false},
    {BUILTIN_FILTER, "lower", call_lower, 1, {"value"}, false},
    {BUILTIN_FILTER, "max", call_max, 1, {"value"}, false},
    {BUILTIN_FILTER, "min", call_min, 1, {"value"}, false},
    {BUILTIN_FILTER, "replace", call_replace, 3, {"value", "old", "new"}, false},
    {BUILTIN_FILTER, "round", call_round, 1, {"value", "precision", "method"}, false},
    {BUILTIN_FILTER, "string", call_string, 1, {"value"}, true},
    {BUILTIN_FILTER, "sum", call_sum, 1, {"value"}, false},
    {BUILTIN_FILTER, "trim", call_trim, 1, {"value", "chars"}, false},
    {BUILTIN_FILTER, "upper", call_upper, 1, {"value"}, false},
    {BUILTIN_TEST, "defined", is_defined, 1, {"value"}, true},
    {BUILTIN_TEST, "divisibleby", is_divisible, 2, {"value", "num"}, false},
    {BUILTIN_TEST, "even", is_even, 1, {"value"}, false},
    {BUILTIN_TEST, "mapping", is_mapping, 1, {"value"}, true},
    {BUILTIN_TEST, "none", is_none, 1, {"value"}, true},
    {BUILTIN_TEST, "number", is_number, 1, {"value"}, true},
    {BUILTIN_TEST, "odd", is_odd, 1, {"value"}, false},
    {BUILTIN_TEST, "string", is_string, 1, {"value"}, true},
    {BUILTIN_TEST, "undefined", is_undefined, 1, {"value"}, true},
    {BUILTIN_METHOD, "endswith", call_endswith, 2, {"value", "suffix"}, false},
    {BUILTIN_METHOD, "get", call_get, 2, {"value", "key", "default"}, false},
    {BUILTIN_METHOD, "items", call_items, 1, {"value"}, false},
    {BUILTIN_METHOD, "join", call_join_method, 2, {"value", "items"}, false},
    {BUILTIN_METHOD, "keys", call_list, 1, {"value"}, false},
    {BUILTIN_METHOD, "lower", call_lower, 1, {"value"}, false},
    {BUILTIN_METHOD, "replace", call_replace, 3, {"value", "old", "new"}, false},
    {BUILTIN_METHOD, "split", call_split, 1, {"value", "sep"}, false},
    {BUILTIN_METHOD, "startswith", call_startswith, 2, {"value", "prefix"}, false},
    {BUILTIN_METHOD, "strip", call_trim, 1, {"value", "chars"}, false},
    {BUILTIN_METHOD, "upper", call_upper, 1, {"value"}, false},
    {BUILTIN_METHOD, "values", call_values, 1, {"value"}, false},
    {BUILTIN_FUNCTION, "range", call_range, 1, {"start", "stop", "step"}, false},
};

const Builtin *builtin_find(Evaluator *evaluator, BuiltinKind kind, const char *name) {
  static const char *const kind_names[] = {"filter", "test", "method", "function"};
  const char *names[COUNT_OF(builtins)];
  int count = 0;
  for (int index = 0; index < COUNT_OF(builtins); index++) {
    if (builtins[index].kind != kind) continue;
    if (same_string(builtins[index].name, name)) return &builtins[index];
    names[count++] = builtins[index].name;
  }
  const char *closest = closest_word(name, names, count);
  if (closest != NULL)
    evaluator_fail(evaluator, "unknown %s '%s'; did you mean '%s'?", kind_names[kind], name, closest);
  else
    evaluator_fail(evaluator, "the %s '%s' is not supported", kind_names[kind], name);
  return NULL;
}
