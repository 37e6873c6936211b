// A change reaches every later output and every gradient. So only the place where it starts is reported: the
// first output that differs or, if none does, the gradient that the backward pass meets first.
#include <math.h>

#include "cli/check/compare.h"

typedef struct {
  Findings *findings;
  const LockSection *locked;
  double tolerance;
} Comparison;

// Whether a number differs by more than the tolerance of `scale`, or is not finite.
static bool differs(const Comparison *comparison, const LockRow *row, int column, double scale) {
  double number = number_in(row, column);
  if (!isfinite(number) || comparison->locked == NULL) return !isfinite(number);
  return fabs(number - number_in(find_row(comparison->locked, row->name), column)) >
         comparison->tolerance * scale;
}

static void report(const Comparison *comparison, const LockRow *row, int column, const char *quantity) {
  Arena *arena = comparison->findings->arena;
  const LockRow *locked = find_row(comparison->locked, row->name);
  bool is_loss = same_string(row->name, LOSS_ROW), is_new = locked == NULL || column >= locked->numbers.count;
  Finding finding = {TOPIC_NUMBERS,
                     REGRESSION,
                     is_loss ? "step" : row->name,
                     .quantity = quantity,
                     .before = is_new ? NAN : number_in(locked, column),
                     .after = number_in(row, column),
                     .weight = !is_loss};
  const char *before = is_new ? "none" : format_string(arena, "%.6g", finding.before);
  finding.change =
      format_string(arena, "%s%s %s -> %.6g", is_loss ? "" : "the numbers change from here on: ", quantity,
                    before, isnan(finding.after) ? NAN : finding.after);
  add_finding(comparison->findings, finding);
}

static bool report_first_output(const Comparison *comparison, const Fingerprint *now) {
  for (int index = 0; index < now->outputs.count; index++) {
    OutputPlace place = now->outputs.items[index];
    for (int part = 0; part < 2; part++) {
      if (!differs(comparison, place.row, place.column + part, number_in(place.row, place.column))) continue;
      report(comparison, place.row, place.column + part, part == 0 ? "output" : "projection");
      return true;
    }
  }
  return false;
}

// A gradient that is 0 in theory, like that of a bias before a batch norm, is nothing but rounding. So no
// gradient is held to more than a hundredth of the largest is.
static void report_first_gradient(const Comparison *comparison, const LockSection *now) {
  double largest = 0;
  for (int index = 0; index < now->rows.count; index++)
    if (!same_string(now->rows.items[index]->name, LOSS_ROW))
      largest = fmax(largest, number_in(now->rows.items[index], 0));
  for (int index = now->rows.count - 1; index >= 0; index--) {
    const LockRow *row = now->rows.items[index];
    if (same_string(row->name, LOSS_ROW) ||
        !differs(comparison, row, 0, fmax(number_in(row, 0), largest / 100)))
      continue;
    report(comparison, row, 0, "gradient");
    return;
  }
}

void compare_numbers(Findings *findings, const CheckFlags *flags, const LockSection *locked,
                     const Fingerprint *now) {
  Comparison comparison = {findings, locked, allowed_share(flags, TOLERANCE_OF_NUMBERS)};
  if (!report_first_output(&comparison, now)) report_first_gradient(&comparison, now->section);
  const LockRow *loss = find_row(now->section, LOSS_ROW);
  if (differs(&comparison, loss, 0, fabs(number_in(loss, 0)))) report(&comparison, loss, 0, "loss");
}
