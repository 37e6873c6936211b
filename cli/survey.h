// What a planned schedule costs, by bucket and layer. `plan` shows it, and a lock records it.
#pragma once

#include "cli/bucket_edges.h"
#include "ir/schedule.h"

// Loops count at their bounds. An entry point's memory is its part of the arena, and a layer's the most that
// its own buffers hold at once.
typedef enum {
  METRIC_FLOPS,
  METRIC_MOVED,
  METRIC_MEMORY,
  METRIC_LAUNCHES,
  METRIC_COLLECTIVES,
  METRIC_COUNT
} Metric;

extern const char *const metric_names[METRIC_COUNT];

typedef struct {
  const char *name;
  int64_t of[METRIC_COUNT];
} Costs;

typedef LIST(Costs) CostList;

typedef struct {
  Costs step;
  CostList layers;   // Of the step, in the order of the graph.
  CostList entries;  // The bucket's other entry points.
} Survey;

typedef LIST(const ScheduledEntry *) EntryList;

// A bucket's step is `train` and `update`, or its first entry point if the program does not train.
EntryList step_entries(Arena *arena, const Schedule *schedule, int bucket);

// Bucket -1 has no step, and the entry points that serve all buckets.
Survey survey_bucket(Arena *arena, const Schedule *schedule, int bucket);
// Likewise, with each family of layers (base/layer_names.h) as one.
Survey survey_families(Arena *arena, const Schedule *schedule, int bucket);

// A kernel where it stands in an entry point.
typedef struct {
  const Kernel *kernel;
  const char *scope;
  int moment;
  int64_t runs;
  Costs costs;  // Of all its runs, under its layer's name. A shared launch counts for its leading kernel.
} Work;

typedef LIST(Work) WorkList;

// In order.
WorkList list_work(Arena *arena, const ScheduledEntry *entry);

// As a program reports it: the arena, and the batches that are loaded ahead.
int64_t peak_bytes_of(const Schedule *schedule, BucketList buckets);

const char *layer_of_buffer(Arena *arena, const Buffer *buffer);

// The layer of a state slot, and what its name says beyond that.
typedef struct {
  const char *layer, *part;
} VariablePlace;

VariablePlace place_of_variable(Arena *arena, const StateSlot *slot);

// As in "1.25 GFLOP", "48.0 MB" and "14".
const char *describe_amount(Arena *arena, Metric metric, double amount);
