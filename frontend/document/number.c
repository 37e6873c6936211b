// Each function gives NaN for what it cannot read, and that reaches the result.
#include "frontend/document/number.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_TEXT = 255 };  // Which also bounds the recursion.

static bool take(const char **cursor, const char *symbol) {
  *cursor += strspn(*cursor, " \t\n");
  if (!starts_with(*cursor, symbol)) return false;
  *cursor += strlen(symbol);
  return true;
}

static double parse_sum(const char **cursor);

// atom: literal | "(" sum ")"
static double parse_atom(const char **cursor) {
  if (take(cursor, "(")) {
    double inner = parse_sum(cursor);
    return take(cursor, ")") ? inner : NAN;
  }
  const char *start = *cursor;
  if (!isdigit((unsigned char)start[start[0] == '.'])) return NAN;
  if (start[0] == '0' && isdigit((unsigned char)start[1])) return NAN;  // 010 is 8 or 10, by YAML's version.
  char *end;
  double literal = strtod(start, &end);
  *cursor = end;
  return literal;
}

// factor: ("-" | "+") factor | atom ["**" factor]
static double parse_factor(const char **cursor) {
  if (take(cursor, "-")) return -parse_factor(cursor);
  if (take(cursor, "+")) return parse_factor(cursor);
  double base = parse_atom(cursor);
  if (!take(cursor, "**")) return base;
  double exponent = parse_factor(cursor);
  return isnan(base) || isnan(exponent) ? NAN : pow(base, exponent);
}

// product: factor {("*" | "/") factor}
static double parse_product(const char **cursor) {
  double product = parse_factor(cursor);
  while (take(cursor, "*") || take(cursor, "/")) {
    bool divides = (*cursor)[-1] == '/';
    double factor = parse_factor(cursor);
    product = !divides ? product * factor : factor != 0 ? product / factor : NAN;
  }
  return product;
}

// sum: product {("+" | "-") product}
static double parse_sum(const char **cursor) {
  double sum = parse_product(cursor);
  while (take(cursor, "+") || take(cursor, "-")) {
    double sign = (*cursor)[-1] == '-' ? -1 : 1;
    sum += sign * parse_product(cursor);
  }
  return sum;
}

bool parse_config_number(const char *text, double *number) {
  char plain[LONGEST_TEXT + 1] = {0};
  size_t length = 0;
  for (; *text != '\0'; text++) {
    if (length == LONGEST_TEXT) return false;
    if (*text != '_' || length == 0 || !isdigit((unsigned char)plain[length - 1])) plain[length++] = *text;
  }
  const char *cursor = plain;
  *number = parse_sum(&cursor);
  return *cursor == '\0' && isfinite(*number);
}
