#include "runtime/training/profile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"

enum { KERNELS_SHOWN = 40 };

typedef struct {
  const char *name;
  double calls, nanoseconds, flops;
} Cost;

typedef struct {
  Map by_key;
  LIST(Cost *) costs;
} CostTable;

// A new key is shown under `name`.
static void add_cost(CostTable *table, const void *key, size_t key_bytes, Cost cost) {
  void **slot = map_slot(&table->by_key, key, key_bytes);
  if (*slot == NULL) {
    *slot = arena_copy(table->by_key.arena, &(Cost){.name = cost.name}, sizeof(Cost));
    APPEND(table->by_key.arena, table->costs, *slot);
  }
  Cost *sum = *slot;
  sum->calls += cost.calls;
  sum->nanoseconds += cost.nanoseconds;
  sum->flops += cost.flops;
}

static int costlier_first(const void *left, const void *right) {
  double difference = (*(Cost *const *)right)->nanoseconds - (*(Cost *const *)left)->nanoseconds;
  return (difference > 0) - (difference < 0);
}

static void print_cost(FILE *stream, const Cost *cost, const Cost *total, double steps) {
  fprintf(stream, "%10.3f %5.1f%% %10.1f %9.1f ", cost->nanoseconds / steps / 1e6,
          100 * cost->nanoseconds / total->nanoseconds, cost->calls / steps,
          cost->nanoseconds / cost->calls / 1e3);
  if (cost->flops > 0)
    fprintf(stream, "%8.1f  %s\n", cost->flops / cost->nanoseconds, cost->name);
  else
    fprintf(stream, "%8s  %s\n", "", cost->name);
}

static void print_table(FILE *stream, const char *title, CostTable *table, int limit, const Cost *total,
                        double steps) {
  qsort(table->costs.items, (size_t)table->costs.count, sizeof(Cost *), costlier_first);
  fprintf(stream, "\n%10s %6s %10s %9s %8s  %s\n", "ms/step", "share", "calls/step", "us/call", "GFLOP/s",
          title);
  for (int index = 0; index < table->costs.count && index < limit; index++)
    print_cost(stream, table->costs.items[index], total, steps);
}

void print_training_profile(FILE *stream, const StapesHeader *image, const StapesTiming *timings,
                            InputCost input, int64_t steps) {
  Arena *arena = arena_create();
  CostTable kernels = {.by_key.arena = arena}, ops = kernels, totals = kernels;
  for (int64_t number = 0; number < image->entries.count; number++) {
    const StapesEntry *entry = &STAPES_TABLE(image, StapesEntry, entries)[number];
    const char *entry_name = stapes_name(image, entry->name);
    if (!same_string(entry_name, "train") && !same_string(entry_name, "update")) continue;
    for (int64_t index = entry->first_command; index < entry->first_command + entry->command_count; index++) {
      const StapesCommand *command = &STAPES_TABLE(image, StapesCommand, commands)[index];
      double calls = (double)timings[index].calls;
      if (calls == 0) continue;
      Cost cost = {stapes_name(image, command->name), calls, (double)timings[index].nanoseconds,
                   calls * (double)command->flops};
      add_cost(&kernels, &command->kernel, sizeof command->kernel, cost);
      cost.name = copy_string(arena, cost.name, strcspn(cost.name, " "));
      add_cost(&ops, cost.name, strlen(cost.name), cost);
      cost.name = "total";
      add_cost(&totals, cost.name, strlen(cost.name), cost);
    }
  }
  if (totals.costs.count > 0) {
    const Cost *total = totals.costs.items[0];
    fprintf(stream, "Profile of %" PRId64 " steps\n", steps);
    print_table(stream, "kernel, named after its first use", &kernels, KERNELS_SHOWN, total, (double)steps);
    print_table(stream, "op", &ops, ops.costs.count, total, (double)steps);
    print_cost(stream, total, total, (double)steps);
    fprintf(stream, "\nInput: %.3f ms/step of decoding on other threads, %.3f ms/step of waiting for it\n",
            1e3 * input.decoding_seconds / (double)steps, 1e3 * input.waiting_seconds / (double)steps);
  }
  arena_destroy(arena);
}
