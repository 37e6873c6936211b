#include "frontend/template/operators.h"

#include <math.h>
#include <string.h>

// Numbers are held as doubles, which count exactly up to here.
#define LARGEST_INTEGER 0x1p53

static Datum refuse_operands(Evaluator *evaluator, const char *symbol, Datum left, Datum right) {
  Datum text = left.kind == DATUM_STRING ? left : right;
  const char *variable = text.kind == DATUM_STRING ? passage_variable(text.passage, SPAN_VARIABLE) : NULL;
  if (variable != NULL)
    return evaluator_fail(evaluator, "'%s' is text; write (%s | int) or (%s | float) to use '%s' on it",
                          variable, variable, variable, symbol);
  return evaluator_fail(evaluator, "'%s' does not apply to %s and %s", symbol, datum_kind_name(left),
                        datum_kind_name(right));
}

static Datum calculate(Evaluator *evaluator, const char *symbol, Datum left, Datum right) {
  double a = left.number, b = right.number, result;
  bool whole = left.kind != DATUM_REAL && right.kind != DATUM_REAL;
  if (b == 0 && (symbol[0] == '/' || symbol[0] == '%')) return evaluator_fail(evaluator, "division by zero");
  if (same_string(symbol, "**")) {
    result = pow(a, b);
    whole = whole && b >= 0;
  } else if (same_string(symbol, "/")) {
    result = a / b;
    whole = false;
  } else if (symbol[0] == '/' || symbol[0] == '%') {
    double remainder = fmod(a, b);
    if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
    result = symbol[0] == '%' ? remainder : round((a - remainder) / b);
  } else {
    result = symbol[0] == '+' ? a + b : symbol[0] == '-' ? a - b : a * b;
  }
  if (!isfinite(result) || (whole && fabs(result) > LARGEST_INTEGER))
    return evaluator_fail(evaluator, "%g %s %g is out of range", a, symbol, b);
  return whole ? datum_integer(result) : datum_real(result);
}

// The parts one after another, `times` times over: a list of their items, or else a string.
static Datum concatenate(Evaluator *evaluator, DatumKind kind, const Datum *parts, int count, double times) {
  Passage *text = passage_create(evaluator->arena);
  DatumList list = {0};
  for (int done = 0; done < times * count && evaluator_spend(evaluator, 2 * sizeof(Datum)); done++) {
    Datum part = parts[done % count];
    if (kind == DATUM_STRING)
      datum_print(evaluator, text, part, NOWHERE);
    else if (evaluator_spend(evaluator, sizeof(Datum) * (size_t)part.count))
      for (int index = 0; index < part.count; index++) APPEND(evaluator->arena, list, part.items[index]);
  }
  return kind == DATUM_STRING ? datum_passage(text) : datum_list(list);
}

static bool can_repeat(Datum sequence, Datum times) {
  if (times.kind != DATUM_INTEGER) return false;
  // With --var width=144, `width * 2` would be 144144.
  if (sequence.kind == DATUM_STRING) return passage_variable(sequence.passage, SPAN_VARIABLE) == NULL;
  return sequence.kind == DATUM_LIST;
}

static Datum arithmetic(Evaluator *evaluator, const char *symbol, Datum left, Datum right) {
  if (left.kind == DATUM_UNDEFINED) return datum_unknown(left);
  if (right.kind == DATUM_UNDEFINED) return datum_unknown(right);
  if (datum_is_number(left) && datum_is_number(right)) return calculate(evaluator, symbol, left, right);
  if (symbol[0] == '+' && left.kind == right.kind && (left.kind == DATUM_STRING || left.kind == DATUM_LIST))
    return concatenate(evaluator, left.kind, (Datum[]){left, right}, 2, 1);
  if (same_string(symbol, "*")) {
    if (can_repeat(left, right)) return concatenate(evaluator, left.kind, &left, 1, right.number);
    if (can_repeat(right, left)) return concatenate(evaluator, right.kind, &right, 1, left.number);
  }
  return refuse_operands(evaluator, symbol, left, right);
}

static int order_of_texts(Evaluator *evaluator, const Passage *left, const Passage *right) {
  size_t work = left->text.length + (size_t)left->spans.count + (size_t)right->spans.count;
  return evaluator_spend(evaluator, work) ? strcmp(left->text.bytes, right->text.bytes) : 0;
}

static Datum compare(Evaluator *evaluator, const char *symbol, Datum left, Datum right) {
  int order;
  if (!datum_require(evaluator, left) || !datum_require(evaluator, right)) return datum_boolean(false);
  if (datum_is_number(left) && datum_is_number(right))
    order = (left.number > right.number) - (left.number < right.number);
  else if (left.kind == DATUM_STRING && right.kind == DATUM_STRING)
    order = order_of_texts(evaluator, left.passage, right.passage);
  else
    return refuse_operands(evaluator, symbol, left, right);
  return datum_boolean(order == 0 ? symbol[1] == '=' : (order < 0) == (symbol[0] == '<'));
}

static Datum contains(Evaluator *evaluator, Datum part, Datum whole) {
  if (part.kind == DATUM_STRING && whole.kind == DATUM_STRING)
    return datum_boolean(evaluator_spend(evaluator, whole.passage->text.length) &&
                         strstr(whole.passage->text.bytes, part.passage->text.bytes) != NULL);
  Datum list = datum_items(evaluator, whole);
  for (int index = 0; index < list.count; index++)
    if (datum_equal(evaluator, part, list.items[index])) return datum_boolean(true);
  return datum_boolean(false);
}

Datum operator_apply(Evaluator *evaluator, const char *symbol, Datum left, Datum right) {
  switch (symbol[0]) {
    case '~': return concatenate(evaluator, DATUM_STRING, (Datum[]){left, right}, 2, 1);
    case '=': return datum_boolean(datum_equal(evaluator, left, right));
    case '!': return datum_boolean(!datum_equal(evaluator, left, right));
    case '<':
    case '>': return compare(evaluator, symbol, left, right);
    case 'i': return contains(evaluator, left, right);
    default: return arithmetic(evaluator, symbol, left, right);
  }
}

Datum operator_index(Evaluator *evaluator, Datum subject, Datum key, const char *name) {
  if (subject.kind == DATUM_UNDEFINED) return subject;
  if (datum_missing_variable(subject) != NULL) return datum_unknown(subject);
  if (datum_missing_variable(key) != NULL) return datum_unknown(key);
  if (subject.keys != NULL) {
    for (int index = subject.count - 1; index >= 0; index--)
      if (datum_equal(evaluator, subject.keys[index], key)) return subject.items[index];
  } else if (key.kind == DATUM_INTEGER) {
    Datum list = datum_items(evaluator, subject);
    double index = key.number < 0 ? key.number + list.count : key.number;
    if (index >= 0 && index < list.count) return list.items[(int)index];
  }
  const char *member = datum_text(evaluator, key)->text.bytes;
  return (Datum){.variable = format_string(evaluator->arena, "%s.%.80s", name, member)};
}

static double slice_bound(Datum bound, int count, bool backward, bool is_start) {
  double lowest = backward ? -1 : 0, highest = lowest + count;
  if (bound.kind == DATUM_NONE) return is_start == backward ? highest : lowest;
  return fmin(fmax(bound.number < 0 ? bound.number + count : bound.number, lowest), highest);
}

Datum operator_slice(Evaluator *evaluator, Datum subject, Datum start, Datum stop, Datum step) {
  Datum operands[] = {subject, start, stop, step};
  for (int index = 0; index < COUNT_OF(operands); index++) {
    Datum operand = operands[index];
    if (datum_missing_variable(operand) != NULL) return datum_unknown(operand);
    if (index > 0 && operand.kind != DATUM_NONE && operand.kind != DATUM_INTEGER)
      return evaluator_fail(evaluator, "a slice's bounds must be whole numbers");
  }
  long stride = step.kind == DATUM_NONE ? 1 : (long)step.number;
  if (stride == 0) return evaluator_fail(evaluator, "a slice's step must not be 0");
  Datum all = datum_items(evaluator, subject);
  long end = (long)slice_bound(stop, all.count, stride < 0, false);
  DatumList chosen = {0};
  for (long index = (long)slice_bound(start, all.count, stride < 0, true);
       (stride > 0 ? index < end : index > end) && evaluator_spend(evaluator, sizeof(Datum)); index += stride)
    APPEND(evaluator->arena, chosen, all.items[index]);
  if (subject.kind != DATUM_STRING) return datum_list(chosen);
  return concatenate(evaluator, DATUM_STRING, chosen.items, chosen.count, 1);
}
