#include "ir/size.h"

#include <inttypes.h>
#include <string.h>

static bool same_formula(const SizeFormula *left, const SizeFormula *right) {
  if (left->name != NULL || right->name != NULL)
    return left->name != NULL && right->name != NULL && same_string(left->name, right->name);
  return left->base == right->base && left->other == right->other && left->factor == right->factor &&
         left->offset == right->offset && left->divisor == right->divisor;
}

Size intern_formula(SizeTable *table, SizeFormula formula) {
  for (int index = 0; index < table->formulas.count; index++)
    if (same_formula(&table->formulas.items[index], &formula)) return -1 - index;
  APPEND(table->arena, table->formulas, formula);
  return -table->formulas.count;
}

const SizeFormula *formula_of(const SizeTable *table, Size size) { return &table->formulas.items[-1 - size]; }

Size size_symbol(SizeTable *table, const char *name) {
  return intern_formula(table, (SizeFormula){.name = copy_string(table->arena, name, strlen(name))});
}

Size size_formula(SizeTable *table, Size base, int64_t factor, int64_t offset, int64_t divisor) {
  if (!is_symbolic(base)) return larger(0, factor * base + offset) / divisor;
  SizeFormula formula = {.base = base, .factor = factor, .offset = offset, .divisor = divisor};
  SizeFormula inner = *formula_of(table, base);
  // Nested floors make one, so that two ways to the same size agree. An inner size that may be clamped at 0
  // folds only if the outer one is then 0 as well.
  if (inner.name == NULL && factor == 1 && !is_symbolic(inner.divisor) &&
      (inner.offset >= 0 || offset < divisor)) {
    formula = inner;
    formula.offset += offset * inner.divisor;
    formula.divisor *= divisor;
  }
  if (formula.factor == 1 && formula.other == 0 && formula.offset == 0 && formula.divisor == 1)
    return formula.base;
  return intern_formula(table, formula);
}

Size size_sum(SizeTable *table, Size left, Size right) {
  if (!is_symbolic(right)) return size_formula(table, left, 1, right, 1);
  if (!is_symbolic(left)) return size_formula(table, right, 1, left, 1);
  return intern_formula(table, (SizeFormula){.base = left, .other = right, .factor = 1, .divisor = 1});
}

Size size_product(SizeTable *table, Size left, Size right) {
  if (left == 0 || right == 0) return 0;
  if (!is_symbolic(right)) return size_formula(table, left, right, 0, 1);
  if (!is_symbolic(left)) return size_formula(table, right, left, 0, 1);
  return intern_formula(table, (SizeFormula){.base = right, .factor = left, .divisor = 1});
}

Size size_pieces(SizeTable *table, Size size, int64_t limit) {
  return size_formula(table, size, 1, limit - 1, limit);
}

Size size_of_piece(SizeTable *table, Size size, int64_t limit) {
  if (limit == 1) return 1;
  Size pieces = size_pieces(table, size, limit);
  if (!is_symbolic(size)) return pieces == 0 ? 0 : ceil_divide(size, pieces);
  return intern_formula(
      table, (SizeFormula){.base = size, .other = pieces, .factor = 1, .offset = -1, .divisor = pieces});
}

int64_t evaluate_size(const SizeTable *table, Size size, const SizeBinding *bindings, int binding_count) {
  if (!is_symbolic(size)) return size;
  const SizeFormula *formula = formula_of(table, size);
  if (formula->name != NULL) {
    for (int index = 0; index < binding_count; index++)
      if (same_string(bindings[index].name, formula->name)) return bindings[index].value;
    return -1;
  }
  int64_t base = evaluate_size(table, formula->base, bindings, binding_count);
  int64_t other = evaluate_size(table, formula->other, bindings, binding_count);
  int64_t factor = evaluate_size(table, formula->factor, bindings, binding_count);
  int64_t divisor = evaluate_size(table, formula->divisor, bindings, binding_count);
  if (base < 0 || other < 0 || factor < 0 || divisor < 0) return -1;
  return divisor == 0 ? 0 : larger(0, factor * base + other + formula->offset) / divisor;
}

static void print_term(Text *text, const SizeTable *table, Size size) {
  bool divides =
      is_symbolic(size) && formula_of(table, size)->name == NULL && formula_of(table, size)->divisor != 1;
  text_print(text, "%s", divides ? "(" : "");
  print_size(text, table, size);
  text_print(text, "%s", divides ? ")" : "");
}

void print_size(Text *text, const SizeTable *table, Size size) {
  if (!is_symbolic(size)) {
    text_print(text, "%" PRId64, size);
    return;
  }
  const SizeFormula *formula = formula_of(table, size);
  if (formula->name != NULL) {
    text_print(text, "%s", formula->name);
    return;
  }
  text_print(text, "(");
  if (formula->factor != 1) {
    print_term(text, table, formula->factor);
    text_print(text, "*");
  }
  print_term(text, table, formula->base);
  if (formula->other != 0) {
    text_print(text, "+");
    print_term(text, table, formula->other);
  }
  if (formula->offset != 0) text_print(text, "%+" PRId64, formula->offset);
  text_print(text, ")");
  if (formula->divisor == 1) return;
  text_print(text, "/");
  print_term(text, table, formula->divisor);
}
