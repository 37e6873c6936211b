#include "frontend/template/datum.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_WORK = 1 << 25, MOST_DEPTH = 200 };

Datum evaluator_fail(Evaluator *evaluator, const char *format, ...) {
  if (evaluator->failed) return (Datum){.variable = ""};
  Text message = text_create(evaluator->arena);
  va_list arguments;
  va_start(arguments, format);
  text_print_list(&message, format, arguments);
  va_end(arguments);
  report_error(evaluator->diagnostics, evaluator->location, "%s", message.bytes);
  evaluator->failed = true;
  return (Datum){.variable = ""};
}

bool evaluator_spend(Evaluator *evaluator, size_t work) {
  evaluator->work += work;
  if (evaluator->work > MOST_WORK)
    evaluator_fail(evaluator, "the template expands to more than %d MiB of text and values", MOST_WORK >> 20);
  return !evaluator->failed;
}

bool evaluator_descend(Evaluator *evaluator) {
  if (evaluator->depth == MOST_DEPTH)
    evaluator_fail(evaluator, "the template nests more than %d levels deep", MOST_DEPTH);
  if (!evaluator_spend(evaluator, sizeof(Datum))) return false;
  evaluator->depth++;
  return true;
}

Datum datum_boolean(bool truth) { return (Datum){.kind = DATUM_BOOLEAN, .number = truth}; }

// Adding 0 turns -0 into 0.
Datum datum_integer(double number) { return (Datum){.kind = DATUM_INTEGER, .number = number + 0.0}; }
Datum datum_real(double number) { return (Datum){.kind = DATUM_REAL, .number = number}; }
Datum datum_list(DatumList list) {
  return (Datum){.kind = DATUM_LIST, .items = list.items, .count = list.count};
}
Datum datum_passage(const Passage *passage) { return (Datum){.kind = DATUM_STRING, .passage = passage}; }

Datum datum_string(Arena *arena, const char *string) {
  Passage *passage = passage_create(arena);
  passage_write(passage, string);
  return datum_passage(passage);
}

Datum datum_derive(Evaluator *evaluator, const Passage *source, const char *bytes, size_t length) {
  evaluator_spend(evaluator, length + 8 * sizeof(Span) + (size_t)source->spans.count);
  const char *variable = passage_variable(source, SPAN_VARIABLE);
  Passage *passage = passage_create(evaluator->arena);
  passage_append(passage, bytes, (Span){variable ? SPAN_VARIABLE : SPAN_WRITTEN, length, NOWHERE, variable});
  return datum_passage(passage);
}

bool datum_is_number(Datum datum) {
  return datum.kind == DATUM_BOOLEAN || datum.kind == DATUM_INTEGER || datum.kind == DATUM_REAL;
}

const char *datum_kind_name(Datum datum) {
  static const char *const names[] = {
      [DATUM_UNDEFINED] = "an undefined value",
      [DATUM_NONE] = "none",
      [DATUM_BOOLEAN] = "a boolean",
      [DATUM_INTEGER] = "a number",
      [DATUM_REAL] = "a number",
      [DATUM_STRING] = "text",
      [DATUM_LIST] = "a list",
      [DATUM_DICT] = "a dict",
      [DATUM_MODULE] = "an imported template",
  };
  return names[datum.kind];
}

const char *datum_missing_variable(Datum datum) {
  if (datum.kind == DATUM_STRING) return passage_variable(datum.passage, SPAN_UNDEFINED);
  return datum.variable;
}

Datum datum_unknown(Datum operand) {
  return (Datum){.variable = datum_missing_variable(operand), .computed = true};
}

bool datum_require(Evaluator *evaluator, Datum datum) {
  const char *variable = datum_missing_variable(datum);
  if (variable != NULL) evaluator_fail(evaluator, "'%s' is undefined", variable);
  return !evaluator->failed;
}

// Jinja takes all text as true, which nobody means by `--var augment=false`.
static void refuse_false_text(Evaluator *evaluator, const Passage *passage) {
  const char *variable = passage_variable(passage, SPAN_VARIABLE), *text = passage->text.bytes;
  if (variable != NULL && strcasecmp(text, "false") == 0)
    evaluator_fail(evaluator, "'%s' is the text '%s', which counts as true; write %s == \"true\"", variable,
                   text, variable);
}

bool datum_truth(Evaluator *evaluator, Datum datum) {
  if (datum.computed) datum_require(evaluator, datum);
  if (datum.kind == DATUM_STRING) {
    refuse_false_text(evaluator, datum.passage);
    return datum.passage->text.length > 0;
  }
  return datum.kind == DATUM_MODULE || datum.number != 0 || datum.count > 0;
}

// Text never equals a number, so `layers == 4` would be false whatever --var said.
static void refuse_variable_as_number(Evaluator *evaluator, Datum text, Datum number) {
  if (text.kind != DATUM_STRING || !datum_is_number(number)) return;
  const char *variable = passage_variable(text.passage, SPAN_VARIABLE);
  if (variable != NULL)
    evaluator_fail(evaluator, "'%s' is text and never equals %s; compare it with text, or write %s | int",
                   variable, datum_kind_name(number), variable);
}

static bool equal_items(Evaluator *evaluator, Datum left, Datum right) {
  if (left.count != right.count) return false;
  for (int index = 0; index < left.count; index++) {
    int match = left.keys == NULL ? index : 0;
    while (left.keys != NULL && match < right.count &&
           !datum_equal(evaluator, left.keys[index], right.keys[match]))
      match++;
    if (match == right.count || !datum_equal(evaluator, left.items[index], right.items[match])) return false;
  }
  return true;
}

bool datum_equal(Evaluator *evaluator, Datum left, Datum right) {
  if (left.computed || right.computed) return datum_require(evaluator, left.computed ? left : right);
  refuse_variable_as_number(evaluator, left, right);
  refuse_variable_as_number(evaluator, right, left);
  if (!evaluator_descend(evaluator)) return false;
  bool equal = false;
  if (datum_is_number(left) && datum_is_number(right))
    equal = left.number == right.number;
  else if (left.kind == DATUM_STRING && right.kind == DATUM_STRING)
    equal = evaluator_spend(evaluator, left.passage->text.length) &&
            same_string(left.passage->text.bytes, right.passage->text.bytes);
  else if (left.kind == right.kind)
    equal = equal_items(evaluator, left, right);
  evaluator->depth--;
  return equal;
}

Datum datum_items(Evaluator *evaluator, Datum datum) {
  if (!datum_require(evaluator, datum)) return (Datum){.variable = ""};
  if (datum.kind == DATUM_LIST) return datum;
  if (datum.kind == DATUM_DICT) return (Datum){.kind = DATUM_LIST, .items = datum.keys, .count = datum.count};
  if (datum.kind != DATUM_STRING) return evaluator_fail(evaluator, "%s has no items", datum_kind_name(datum));
  DatumList characters = {0};
  for (const char *start = datum.passage->text.bytes; *start != '\0' && !evaluator->failed;) {
    size_t length = 1;
    while ((start[length] & 0xC0) == 0x80) length++;
    APPEND(evaluator->arena, characters, datum_derive(evaluator, datum.passage, start, length));
    start += length;
  }
  return datum_list(characters);
}

// The fewest digits that read back as the same number, in Python's notation.
static const char *real_text(Arena *arena, double number) {
  char digits[32];
  int decimals = 0;
  for (; decimals <= 16; decimals++) {
    snprintf(digits, sizeof digits, "%.*e", decimals, number);
    if (strtod(digits, NULL) == number) break;
  }
  const char *mark = strchr(digits, 'e');
  int exponent = mark == NULL ? 0 : (int)strtol(mark + 1, NULL, 10);
  if (mark == NULL || exponent < -4 || exponent >= 16) return format_string(arena, "%s", digits);
  return format_string(arena, "%.*f", decimals > exponent ? decimals - exponent : 1, number);
}

// An item of a list or dict. Quotes are doubled, which is how YAML reads them.
static void print_item(Evaluator *evaluator, Passage *output, Datum item) {
  if (item.kind != DATUM_STRING) {
    datum_print(evaluator, output, item, NOWHERE);
    return;
  }
  passage_write(output, "'");
  const char *bytes = item.passage->text.bytes;
  for (int index = 0; index < item.passage->spans.count; index++) {
    Span span = item.passage->spans.items[index];
    if (!evaluator_spend(evaluator, span.length + 3 * sizeof span)) return;
    Text escaped = text_create(evaluator->arena);
    for (const char *end = bytes + span.length; bytes < end; bytes++) {
      if (*bytes == '\'' && span.kind == SPAN_WRITTEN) text_append(&escaped, bytes, 1);
      text_append(&escaped, bytes, 1);
    }
    span.length = escaped.length;
    passage_append(output, escaped.bytes, span);
  }
  passage_write(output, "'");
}

static void print_collection(Evaluator *evaluator, Passage *output, Datum datum) {
  if (!evaluator_descend(evaluator)) return;
  passage_write(output, datum.kind == DATUM_LIST ? "[" : "{");
  for (int index = 0; index < datum.count && evaluator_spend(evaluator, 4 * sizeof(Span)); index++) {
    if (index > 0) passage_write(output, ", ");
    if (datum.kind == DATUM_DICT) {
      print_item(evaluator, output, datum.keys[index]);
      passage_write(output, ": ");
    }
    print_item(evaluator, output, datum.items[index]);
  }
  passage_write(output, datum.kind == DATUM_LIST ? "]" : "}");
  evaluator->depth--;
}

const Passage *datum_text(Evaluator *evaluator, Datum datum) {
  if (datum.passage != NULL) return datum.passage;
  Arena *arena = evaluator->arena;
  Passage *text = passage_create(arena);
  switch (datum.kind) {
    case DATUM_UNDEFINED: passage_append(text, "", (Span){SPAN_UNDEFINED, 0, NOWHERE, datum.variable}); break;
    case DATUM_NONE: passage_write(text, "None"); break;
    case DATUM_BOOLEAN: passage_write(text, datum.number != 0 ? "True" : "False"); break;
    case DATUM_INTEGER: passage_write(text, format_string(arena, "%.0f", datum.number)); break;
    case DATUM_REAL: passage_write(text, real_text(arena, datum.number)); break;
    default: print_collection(evaluator, text, datum);
  }
  evaluator_spend(evaluator, 8 * sizeof(Span));
  return text;
}

void datum_print(Evaluator *evaluator, Passage *output, Datum datum, Location location) {
  const Passage *text = datum_text(evaluator, datum);
  if (evaluator_spend(evaluator, text->text.length + sizeof(Span) * (size_t)text->spans.count))
    passage_extend(output, text, location);
}
