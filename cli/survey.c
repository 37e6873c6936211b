#include "cli/survey.h"

#include <stdlib.h>
#include <string.h>

#include "base/layer_names.h"
#include "base/map.h"
#include "ir/cost.h"
#include "runtime/data/loader.h"

const char *const metric_names[METRIC_COUNT] = {"flops", "moved", "memory", "launches", "collectives"};

// What an all-reduce of several layers' values counts for.
static const char SHARED_SUMS[] = "all_reduce";

typedef struct {
  Arena *arena;
  WorkList work;
} Lister;

// Within a launch, `leader` is its leading kernel and `launches` how often it starts.
typedef struct {
  int64_t runs, launches;
  const Kernel *leader;
  int moment;
} Surroundings;

static void list_steps(Lister *lister, const StepList *steps, Surroundings around) {
  for (int position = 0; position < steps->count; position++) {
    const Step *step = steps->items[position];
    Surroundings here = around;
    if (step->moment > 0) here.moment = step->moment;
    if (here.leader == NULL && (step->kernel != NULL || step->kind == STEP_TOGETHER || step->is_wavefront)) {
      here.leader = leading_kernel(step);
      here.launches = around.runs;
    }
    if (step->kind == STEP_LOOP || step->kind == STEP_WHILE) here.runs *= step->bound;
    list_steps(lister, &step->body, here);
    const Kernel *kernel = step->kernel;
    if (kernel == NULL) continue;
    const char *scope = naming_node(kernel)->scope;
    Costs costs = {layer_of(lister->arena, scope, NULL),
                   {[METRIC_FLOPS] = here.runs * kernel_flops(kernel),
                    [METRIC_MOVED] = here.runs * kernel_bytes(kernel),
                    [METRIC_LAUNCHES] = kernel == here.leader ? here.launches : 0}};
    APPEND(lister->arena, lister->work, (Work){kernel, scope, here.moment, here.runs, costs});
  }
}

WorkList list_work(Arena *arena, const ScheduledEntry *entry) {
  Lister lister = {.arena = arena};
  list_steps(&lister, &entry->steps, (Surroundings){.runs = 1});
  return lister.work;
}

static bool is_called(const ScheduledEntry *entry, const char *name) {
  return same_string(entry->entry->name, name);
}

static bool is_for_training(const ScheduledEntry *entry) {
  return is_called(entry, "train") || is_called(entry, "update");
}

EntryList step_entries(Arena *arena, const Schedule *schedule, int bucket) {
  EntryList entries = {0};
  for (int index = 0; bucket >= 0 && index < schedule->entries.count; index++) {
    const ScheduledEntry *entry = &schedule->entries.items[index];
    if (is_for_training(entry) && (entry->entry->bucket == bucket || entry->entry->bucket < 0))
      APPEND(arena, entries, entry);
  }
  for (int index = 0; bucket >= 0 && entries.count == 0 && index < schedule->entries.count; index++)
    if (schedule->entries.items[index].entry->bucket == bucket)
      APPEND(arena, entries, &schedule->entries.items[index]);
  return entries;
}

typedef struct {
  Costs costs;
  int64_t held_bytes;
} Tally;

typedef struct {
  Map by_name;
  LIST(Tally *) in_order;
  bool by_family;
} Tallies;

static Tally *tally_of(Tallies *tallies, const char *layer) {
  if (tallies->by_family) layer = layer_family(tallies->by_name.arena, layer);
  void **slot = map_slot(&tallies->by_name, layer, strlen(layer));
  if (*slot == NULL) {
    *slot = arena_copy(tallies->by_name.arena, &(Tally){.costs.name = layer}, sizeof(Tally));
    APPEND(tallies->by_name.arena, tallies->in_order, *slot);
  }
  return *slot;
}

// Kernels would give another order, since a small one may join any that is earlier.
static void order_tallies(Tallies *tallies, const Region *region) {
  const char *scope = NULL;
  FOR_EACH_NODE (node, region) {
    if (node->operands.count > 0 && node->scope != scope) {
      scope = node->scope;
      tally_of(tallies, layer_of(tallies->by_name.arena, scope, NULL));
    }
    for (int body = 0; body < node->body_count; body++) order_tallies(tallies, node->bodies[body]);
  }
}

static void add_costs(Costs *sum, const Costs *term) {
  for (Metric metric = 0; metric < METRIC_COUNT; metric++) sum->of[metric] += term->of[metric];
}

const char *layer_of_buffer(Arena *arena, const Buffer *buffer) {
  return buffer->holder->op == OP_ALL_REDUCE ? SHARED_SUMS : layer_of(arena, buffer->holder->scope, NULL);
}

static const char *layer_of_collective(Arena *arena, const Collective *collective) {
  const char *layer = layer_of(arena, collective->nodes.items[0]->scope, NULL);
  for (int index = 1; index < collective->nodes.count; index++)
    if (!same_string(layer_of(arena, collective->nodes.items[index]->scope, NULL), layer)) return SHARED_SUMS;
  return layer;
}

// A buffer comes, or with negative bytes goes, before that moment.
typedef struct {
  int64_t moment, bytes;
  Tally *tally;
} Turnover;

static int by_moment_then_bytes(const void *left, const void *right) {
  const Turnover *first = left, *second = right;
  int64_t difference =
      first->moment != second->moment ? first->moment - second->moment : first->bytes - second->bytes;
  return (difference > 0) - (difference < 0);
}

static void tally_memory(Arena *arena, Tallies *tallies, const ScheduledEntry *entry) {
  LIST(Turnover) turnovers = {0};
  for (int index = 0; index < entry->buffers.count; index++) {
    const Buffer *buffer = entry->buffers.items[index];
    Tally *tally = tally_of(tallies, layer_of_buffer(arena, buffer));
    APPEND(arena, turnovers, (Turnover){buffer->first, buffer->bytes, tally});
    APPEND(arena, turnovers, (Turnover){(int64_t)buffer->last + 1, -buffer->bytes, tally});
  }
  if (turnovers.count > 0)
    qsort(turnovers.items, (size_t)turnovers.count, sizeof(Turnover), by_moment_then_bytes);
  for (int index = 0; index < turnovers.count; index++) {
    Tally *tally = turnovers.items[index].tally;
    tally->held_bytes += turnovers.items[index].bytes;
    tally->costs.of[METRIC_MEMORY] = larger(tally->costs.of[METRIC_MEMORY], tally->held_bytes);
  }
}

// `tallies` may be NULL.
static void add_entry_costs(Arena *arena, const ScheduledEntry *entry, Costs *total, Tallies *tallies) {
  if (tallies != NULL) order_tallies(tallies, entry->entry->body);
  WorkList work = list_work(arena, entry);
  for (int index = 0; index < work.count; index++) {
    const Costs *costs = &work.items[index].costs;
    add_costs(total, costs);
    if (tallies != NULL) add_costs(&tally_of(tallies, costs->name)->costs, costs);
  }
  total->of[METRIC_COLLECTIVES] += entry->collectives.count;
  for (int index = 0; tallies != NULL && index < entry->collectives.count; index++)
    tally_of(tallies, layer_of_collective(arena, entry->collectives.items[index]))
        ->costs.of[METRIC_COLLECTIVES]++;
  total->of[METRIC_MEMORY] = larger(total->of[METRIC_MEMORY], entry->working_bytes);
  if (tallies != NULL) tally_memory(arena, tallies, entry);
}

static Survey take_survey(Arena *arena, const Schedule *schedule, int bucket, bool by_family) {
  Survey survey = {.step.name = "step"};
  Tallies tallies = {.by_name.arena = arena, .by_family = by_family};
  EntryList step = step_entries(arena, schedule, bucket);
  for (int index = 0; index < step.count; index++)
    add_entry_costs(arena, step.items[index], &survey.step, &tallies);
  for (int index = 0; index < tallies.in_order.count; index++) {
    Costs costs = tallies.in_order.items[index]->costs;
    if (memcmp(costs.of, (Costs){0}.of, sizeof costs.of) != 0) APPEND(arena, survey.layers, costs);
  }
  for (int index = 0; index < schedule->entries.count; index++) {
    const ScheduledEntry *entry = &schedule->entries.items[index];
    if (entry->entry->bucket != bucket || is_for_training(entry) ||
        (step.count > 0 && entry == step.items[0]))
      continue;
    Costs costs = {.name = entry->entry->name};
    add_entry_costs(arena, entry, &costs, NULL);
    APPEND(arena, survey.entries, costs);
  }
  return survey;
}

Survey survey_bucket(Arena *arena, const Schedule *schedule, int bucket) {
  return take_survey(arena, schedule, bucket, false);
}

Survey survey_families(Arena *arena, const Schedule *schedule, int bucket) {
  return take_survey(arena, schedule, bucket, true);
}

int64_t peak_bytes_of(const Schedule *schedule, BucketList buckets) {
  return schedule->arena_bytes +
         loader_bytes(&(ProgramSettings){.buckets = buckets.items, .bucket_count = buckets.count});
}

VariablePlace place_of_variable(Arena *arena, const StateSlot *slot) {
  VariablePlace place;
  place.layer = layer_of(arena, slot->scope != NULL ? slot->scope : slot->name, &place.part);
  return place;
}

const char *describe_amount(Arena *arena, Metric metric, double amount) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
  if (metric >= METRIC_LAUNCHES) return format_string(arena, "%.0f", amount);
  int power = 0;
  for (; amount >= 999.5 && power + 1 < COUNT_OF(prefixes); power++) amount /= 1000;
  int decimals = power == 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  return format_string(arena, "%.*f %s%s", decimals, amount, prefixes[power],
                       metric == METRIC_FLOPS ? "FLOP" : "B");
}
