#include "cli/check/compare.h"

#include <math.h>
#include <string.h>

double allowed_share(const CheckFlags *flags, int index) {
  static const double defaults[TOLERANCE_COUNT] = {
      [METRIC_FLOPS] = 0.01, [METRIC_MOVED] = 0.02, [METRIC_MEMORY] = 0.02, [TOLERANCE_OF_NUMBERS] = 0.001};
  return flags->has_tolerance[index] ? flags->tolerances[index] : defaults[index];
}

typedef LIST(const char *) Names;

// The rows of both, those of `now` first.
static Names names_in_either(Arena *arena, const LockSection *locked, const LockSection *now) {
  Names names = {0};
  for (int index = 0; index < now->rows.count; index++) APPEND(arena, names, now->rows.items[index]->name);
  for (int index = 0; index < locked->rows.count; index++)
    if (find_row(now, locked->rows.items[index]->name) == NULL)
      APPEND(arena, names, locked->rows.items[index]->name);
  return names;
}

static const char *text_in(const LockSection *section, const char *name) {
  const LockRow *row = find_row(section, name);
  return row != NULL ? row->text : "none";
}

static const char *bucket_of(const LockSection *section) {
  return starts_with(section->title, BUCKET_SECTION) ? section->title + strlen(BUCKET_SECTION) : NULL;
}

// ---- Budgets

static void hold_to_budget(Findings *findings, Finding finding, Metric metric) {
  if (finding.before == 0 || finding.after <= finding.before) return;
  Arena *arena = findings->arena;
  finding.topic = TOPIC_BUDGETS;
  finding.quantity = metric_names[metric];
  finding.weight = finding.after / finding.before;
  finding.change = format_string(arena, "%s %s is %s over the budget of %s", finding.quantity,
                                 describe_amount(arena, metric, finding.after),
                                 describe_amount(arena, metric, finding.after - finding.before),
                                 describe_amount(arena, metric, finding.before));
  add_finding(findings, finding);
}

void compare_budgets(Findings *findings, const CheckFlags *flags, const Lock *now) {
  double peak = number_in(find_row(find_section(now, PROGRAM_SECTION), "peak_bytes"), 0);
  hold_to_budget(findings,
                 (Finding){.subject = "program", .before = (double)flags->most_memory, .after = peak},
                 METRIC_MEMORY);
  for (int index = 0; index < now->sections.count; index++) {
    const LockSection *section = now->sections.items[index];
    hold_to_budget(findings,
                   (Finding){.subject = "step",
                             .bucket = bucket_of(section),
                             .before = (double)flags->most_launches,
                             .after = number_in(find_row(section, STEP_ROW), METRIC_LAUNCHES)},
                   METRIC_LAUNCHES);
  }
}

// ---- Settings and variables, in which any change counts

// Those of the parts between commas that `other` lacks.
static const char *parts_not_in(Arena *arena, const char *text, const char *other) {
  Text parts = text_create(arena);
  other = format_string(arena, ", %s,", other);
  for (const char *next = text; *next != '\0'; next += strspn(next, ", ")) {
    int length = (int)strcspn(next, ",");
    if (strstr(other, format_string(arena, ", %.*s,", length, next)) == NULL)
      text_print(&parts, "%s%.*s", parts.length > 0 ? ", " : "", length, next);
    next += length;
  }
  return parts.length > 0 ? parts.bytes : "none";
}

static void compare_texts(Findings *findings, Topic topic, const LockSection *locked,
                          const LockSection *now) {
  Arena *arena = findings->arena;
  Names names = names_in_either(arena, locked, now);
  for (int index = 0; index < names.count; index++) {
    const char *name = names.items[index], *before = text_in(locked, name), *after = text_in(now, name);
    if (same_string(before, after)) continue;
    Finding finding = {topic, REGRESSION, "settings", .quantity = name, .before = NAN, .after = NAN};
    if (topic == TOPIC_VARIABLES) {
      finding.subject = name;
      finding.quantity = "variables";
      finding.change = format_string(arena, "variables %s -> %s", parts_not_in(arena, before, after),
                                     parts_not_in(arena, after, before));
    } else {
      finding.change = format_string(arena, "%s %s -> %s", name, before, after);
    }
    add_finding(findings, finding);
  }
}

// ---- Costs

// `finding` has all but its change. Its verdict is the one for a rise.
static void compare_amounts(Findings *findings, Finding finding, Metric metric, double tolerance) {
  double rise = finding.after - finding.before;
  if (fabs(rise) <= tolerance * finding.before) return;
  Arena *arena = findings->arena;
  Text change = text_create(arena);
  text_print(&change, "%s %s -> %s", finding.quantity, describe_amount(arena, metric, finding.before),
             describe_amount(arena, metric, finding.after));
  double percent = 100 * rise / fmax(1, finding.before);
  if (finding.before > 0) text_print(&change, fabs(percent) < 10 ? " (%+.2g%%)" : " (%+.0f%%)", percent);
  finding.change = change.bytes;
  if (rise < 0) finding.verdict = IMPROVEMENT;
  add_finding(findings, finding);
}

static void compare_program(Findings *findings, const CheckFlags *flags, const LockSection *locked,
                            const LockSection *now) {
  static const struct {
    const char *row, *quantity;
    Metric unit;
  } counts[] = {{"parameters", "parameters", METRIC_LAUNCHES},
                {"peak_bytes", "memory", METRIC_MEMORY},
                {"state_bytes", "state", METRIC_MEMORY}};
  for (int index = 0; index < COUNT_OF(counts); index++) {
    Finding finding = {TOPIC_TOTALS,
                       REGRESSION,
                       "program",
                       .quantity = counts[index].quantity,
                       .before = number_in(find_row(locked, counts[index].row), 0),
                       .after = number_in(find_row(now, counts[index].row), 0),
                       .weight = INFINITY};
    Metric unit = counts[index].unit;
    compare_amounts(findings, finding, unit, unit == METRIC_MEMORY ? allowed_share(flags, METRIC_MEMORY) : 0);
  }
}

// A fused kernel counts for one layer, so a better compiler may move work from one layer to the next. That is
// no regression unless the step as a whole costs more. And a few bytes more would double a tiny layer, so
// none is held closer than one that has a hundredth of the step.
static void compare_layer(Findings *findings, const CheckFlags *flags, const LockSection *locked,
                          const LockSection *now, const char *name) {
  for (int metric = 0; metric < METRIC_COUNT; metric++) {
    double whole = number_in(find_row(locked, STEP_ROW), metric);
    double slack = allowed_share(flags, metric) * whole / 100;
    Finding finding = {TOPIC_LAYERS,
                       number_in(find_row(now, STEP_ROW), metric) > whole + slack ? REGRESSION : NOTE,
                       name,
                       bucket_of(now),
                       metric_names[metric],
                       .before = number_in(find_row(locked, name), metric),
                       .after = number_in(find_row(now, name), metric)};
    finding.weight = fabs(finding.after - finding.before) / fmax(1, whole);
    if (fabs(finding.after - finding.before) > slack)
      compare_amounts(findings, finding, (Metric)metric, allowed_share(flags, metric));
  }
}

static void compare_entry(Findings *findings, const CheckFlags *flags, const LockSection *locked,
                          const LockSection *now, const char *name) {
  const LockRow *before = find_row(locked, name), *after = find_row(now, name);
  Finding finding = {TOPIC_TOTALS, REGRESSION, copy_string(findings->arena, name + 1, strcspn(name + 1, ")")),
                     .bucket = bucket_of(now)};
  if (before == NULL || after == NULL) {
    add_finding(findings, (Finding){TOPIC_TOTALS, NOTE, finding.subject, finding.bucket, "entry", NAN, NAN,
                                    before == NULL ? "a new entry point" : "an entry point that is gone", 0});
    return;
  }
  for (int metric = 0; metric < METRIC_COUNT; metric++) {
    finding.quantity = metric_names[metric];
    finding.before = number_in(before, metric);
    finding.after = number_in(after, metric);
    double share = fabs(finding.after - finding.before) / fmax(1, fmax(finding.before, finding.after));
    finding.weight = share + same_string(name, STEP_ROW);
    compare_amounts(findings, finding, (Metric)metric, allowed_share(flags, metric));
  }
}

void compare_structure(Findings *findings, const CheckFlags *flags, const Lock *locked, const Lock *now) {
  for (int index = 0; index < now->sections.count; index++) {
    const LockSection *after = now->sections.items[index], *before = find_section(locked, after->title);
    SectionKind kind = kind_of_section(after->title);
    if (before == NULL) continue;  // A new bucket, which the settings show.
    if (kind == SECTION_OF_TEXT)
      compare_texts(findings, same_string(after->title, SETTINGS_SECTION) ? TOPIC_SETTINGS : TOPIC_VARIABLES,
                    before, after);
    if (kind == SECTION_OF_COUNTS) compare_program(findings, flags, before, after);
    Names names = kind == SECTION_OF_COSTS ? names_in_either(findings->arena, before, after) : (Names){0};
    for (int row = 0; row < names.count; row++)
      (*names.items[row] == '(' ? compare_entry : compare_layer)(findings, flags, before, after,
                                                                 names.items[row]);
  }
}
