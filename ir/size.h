// The size of an axis: a constant, or until buckets are resolved, a formula over named sizes.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

// Constants are themselves; -1 - n is formula n of the module's table. Equal formulas have equal numbers.
typedef int64_t Size;

// A symbol if it has a name. Otherwise max(0, floor((factor * base + other + offset) / divisor)), where
// `base` is symbolic, `other` is symbolic or 0, and a symbolic divisor that is 0 gives 0.
typedef struct {
  const char *name;
  Size base, other, factor, divisor;
  int64_t offset;
} SizeFormula;

typedef struct {
  Arena *arena;
  LIST(SizeFormula) formulas;
} SizeTable;

typedef struct {
  const char *name;
  int64_t value;
} SizeBinding;

static inline bool is_symbolic(Size size) { return size < 0; }
static inline int64_t ceil_divide(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
static inline int64_t round_up(int64_t value, int64_t step) { return ceil_divide(value, step) * step; }
static inline int64_t smaller(int64_t left, int64_t right) { return left < right ? left : right; }
static inline int64_t larger(int64_t left, int64_t right) { return left > right ? left : right; }

Size size_symbol(SizeTable *table, const char *name);
// floor((factor * base + offset) / divisor), and at least 0. `factor` and `divisor` are positive.
Size size_formula(SizeTable *table, Size base, int64_t factor, int64_t offset, int64_t divisor);
Size size_sum(SizeTable *table, Size left, Size right);
Size size_product(SizeTable *table, Size left, Size right);
// How many pieces of at most `limit` cover `size`, and the least length that lets that many do so.
Size size_pieces(SizeTable *table, Size size, int64_t limit);
Size size_of_piece(SizeTable *table, Size size, int64_t limit);
const SizeFormula *formula_of(const SizeTable *table, Size size);
// The formula just as it is, unfolded: for reading back what print_size wrote.
Size intern_formula(SizeTable *table, SizeFormula formula);

// The constant that `size` becomes, or -1 if one of its symbols is not bound.
int64_t evaluate_size(const SizeTable *table, Size size, const SizeBinding *bindings, int binding_count);

// As in "12", "samples", "(samples+159)/160", "(2*((samples+3)/4)-1)" or "(batch*tokens)".
void print_size(Text *text, const SizeTable *table, Size size);
