// `plan`'s table. Layers that differ only in their number, such as the blocks of an encoder, share a line.
#include <inttypes.h>

#include "base/layer_names.h"
#include "cli/plan/plan.h"
#include "cli/survey.h"

// Of the whole model if `family` is NULL.
static int64_t parameters_in(Arena *arena, const Module *module, const char *family) {
  int64_t count = 0;
  for (int index = 0; index < module->state.count; index++) {
    const StateSlot *slot = &module->state.items[index];
    if (slot->role == ROLE_WEIGHT &&
        (family == NULL || same_string(layer_family(arena, place_of_variable(arena, slot).layer), family)))
      count += element_count(&slot->type);
  }
  return count;
}

static const char *title_of(Arena *arena, CostList layers, const char *family) {
  const char *member = family;
  int count = 0;
  for (int index = 0; index < layers.count; index++) {
    if (!same_string(layer_family(arena, layers.items[index].name), family)) continue;
    member = layers.items[index].name;
    count++;
  }
  return count > 1 ? format_string(arena, "%s (%d times)", family, count) : member;
}

// An inference program's weights have become constants, so its table has no such column.
static void print_parameters(Arena *arena, const Module *module, const char *family) {
  if (parameters_in(arena, module, NULL) == 0) return;
  int64_t count = parameters_in(arena, module, family);
  printf("%11s", count > 0 ? format_string(arena, "%" PRId64, count) : "-");
}

static void print_row(Arena *arena, const char *title, const Costs *costs, int columns) {
  for (int metric = 0; metric < columns; metric++)
    printf(" %11s", costs->of[metric] > 0 ? describe_amount(arena, metric, (double)costs->of[metric]) : "-");
  printf("  %s\n", title);
}

void print_layer_table(Arena *arena, const Plan *plan) {
  const Module *module = plan->schedule->module;
  Survey layers = survey_bucket(arena, plan->schedule, plan->buckets.count - 1);
  Survey families = survey_families(arena, plan->schedule, plan->buckets.count - 1);
  int columns = layers.step.of[METRIC_COLLECTIVES] > 0 ? METRIC_COUNT : METRIC_COLLECTIVES;
  printf("\n%s", parameters_in(arena, module, NULL) > 0 ? " parameters" : "");
  for (int metric = 0; metric < columns; metric++) printf(" %11s", metric_names[metric]);
  printf("  layer%s\n", plan->buckets.count > 1 ? ", in the last bucket" : "");
  for (int index = 0; index < families.layers.count; index++) {
    const Costs *costs = &families.layers.items[index];
    print_parameters(arena, module, costs->name);
    print_row(arena, title_of(arena, layers.layers, costs->name), costs, columns);
  }
  print_parameters(arena, module, NULL);
  print_row(arena, "the whole step", &layers.step, columns);
}
