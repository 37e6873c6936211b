#include "cli/memory_fit.h"

#include <math.h>

#include "passes/schedule.h"
#include "runtime/data/loader.h"

enum { SECOND_TRIAL = 8, MOST_SEARCHES = 5 };
static const double HEADROOM = 0.25;

PassOptions lowering_options(Arena *arena, const Arguments *arguments, BucketList buckets,
                             int64_t memory_budget) {
  BucketSizes *sizes = NEW_ARRAY(arena, BucketSizes, buckets.count);
  for (int index = 0; index < buckets.count; index++) {
    StapesBucket bucket = buckets.items[index];
    SizeBinding bindings[] = {
        {BATCH_SYMBOL, bucket.batch}, {SAMPLES_SYMBOL, bucket.samples}, {TOKENS_SYMBOL, bucket.tokens}};
    sizes[index] = (BucketSizes){arena_copy(arena, bindings, sizeof bindings), COUNT_OF(bindings)};
  }
  PassOptions options = pass_options_for(&arguments->device, memory_budget);
  options.buckets = sizes;
  options.bucket_count = buckets.count;
  options.disabled = arguments->disabled;
  options.has_fixed_weights = arguments->inference;
  return options;
}

// One bucket's search. Its answer is at least `fits`, and below `too_large`.
typedef struct {
  int64_t fits, too_large;
  int64_t most;                  // That the data has a use for.
  int64_t batches[2], bytes[2];  // The last two trials, newest first.
} Search;

typedef struct {
  const Invocation *invocation;
  const Spec *spec;
  BucketList buckets;
  Search *searches;
  int64_t permanent_bytes;
} Fitter;

static bool is_open(const Search *search) { return search->too_large > search->fits + 1; }

// Plans the open buckets at their newest trial batch. The passes use up a model, so each trial builds its
// own.
static bool try_batches(Fitter *fitter, bool tries_all) {
  Arena *arena = arena_create();
  BucketList trial = {0};
  LIST(Search *) tried = {0};
  for (int index = 0; index < fitter->buckets.count; index++) {
    Search *search = &fitter->searches[index];
    if (!tries_all && !is_open(search)) continue;
    APPEND(arena, trial,
           (StapesBucket){fitter->buckets.items[index].samples, fitter->buckets.items[index].tokens,
                          search->batches[0]});
    APPEND(arena, tried, search);
    search->bytes[0] = 0;
  }
  const Model *model = build_model(arena, fitter->invocation->diagnostics, fitter->spec);
  PassOptions options = lowering_options(arena, &fitter->invocation->arguments, trial, 0);
  Schedule *schedule =
      model != NULL && run_passes(model->module, &options) ? fuse(model->module, &options) : NULL;
  if (schedule != NULL) {
    plan_memory(schedule);
    fitter->permanent_bytes = schedule->constants_offset + schedule->constants_bytes;
  }
  for (int index = 0; schedule != NULL && index < schedule->entries.count; index++) {
    const ScheduledEntry *entry = &schedule->entries.items[index];
    for (int bucket = 0; bucket < tried.count; bucket++)
      if (entry->entry->bucket == bucket)
        tried.items[bucket]->bytes[0] = larger(tried.items[bucket]->bytes[0], entry->working_bytes);
  }
  arena_destroy(arena);
  return schedule != NULL;
}

// Where the line through the last two trials meets the budget.
static int64_t estimate_batch(const Search *search, int64_t budget) {
  double slope =
      (double)(search->bytes[0] - search->bytes[1]) / (double)(search->batches[0] - search->batches[1]);
  if (!(slope >= 1)) return search->fits + (search->too_large - search->fits) / 2;
  return (int64_t)((double)search->batches[0] + (double)(budget - search->bytes[0]) / slope);
}

static void propose(Search *search, int64_t batch) {
  search->batches[1] = search->batches[0];
  search->bytes[1] = search->bytes[0];
  search->batches[0] = batch;
}

static int64_t budget_for(const Fitter *fitter) {
  ProgramSettings settings = {.buckets = fitter->buckets.items, .bucket_count = fitter->buckets.count};
  return fitter->invocation->arguments.memory - fitter->permanent_bytes - loader_bytes(&settings);
}

// Up to each bucket's batch, for all of which the loader's share is set aside.
static bool search_within_batches(Fitter *fitter) {
  int count = fitter->buckets.count;
  for (int index = 0; index < count; index++) {
    fitter->searches[index].fits = 1;
    fitter->searches[index].too_large = fitter->buckets.items[index].batch + 1;
  }
  int64_t budget = budget_for(fitter);
  for (bool any_open = true; any_open;) {
    any_open = false;
    for (int index = 0; index < count; index++) {
      Search *search = &fitter->searches[index];
      if (!is_open(search)) continue;
      if (search->bytes[0] > budget)
        search->too_large = smaller(search->too_large, search->batches[0]);
      else
        search->fits = smaller(search->batches[0], search->too_large - 1);
      if (is_open(search))
        propose(search,
                larger(search->fits + 1, smaller(estimate_batch(search, budget), search->too_large - 1)));
      any_open |= is_open(search);
    }
    if (any_open && !try_batches(fitter, false)) return false;
  }
  return true;
}

// Sets each batch to its answer. If the batches that were searched under left the loader too much or capped
// an answer, sets them to closer ones instead, and returns false.
static bool settle_batches(Fitter *fitter, bool must_settle) {
  int count = fitter->buckets.count;
  int64_t *limits = NEW_ARRAY(fitter->invocation->arena, int64_t, count), searched = budget_for(fitter);
  for (int index = 0; index < count; index++) {
    limits[index] = fitter->buckets.items[index].batch;
    fitter->buckets.items[index].batch = fitter->searches[index].fits;
  }
  double unused = (double)(budget_for(fitter) - searched) / (double)larger(1, searched);
  bool is_settled = true;
  for (int index = 0; index < count; index++) {
    const Search *search = &fitter->searches[index];
    if (search->fits == search->most) continue;
    bool is_capped = search->fits == limits[index];
    int64_t more = (int64_t)((double)search->fits * (is_capped ? HEADROOM : fmin(unused, 1)));
    limits[index] = smaller(search->most, search->fits + more + 1);
    is_settled &= !is_capped && more == 0;
  }
  for (int index = 0; !is_settled && !must_settle && index < count; index++)
    fitter->buckets.items[index].batch = limits[index];
  return is_settled || must_settle;
}

// The loader's share depends on the batches, so the search starts under a generous estimate of them.
static bool search_batches(Fitter *fitter) {
  int count = fitter->buckets.count;
  for (int index = 0; index < count; index++) propose(&fitter->searches[index], SECOND_TRIAL);
  if (!try_batches(fitter, true)) return false;
  int64_t room = fitter->invocation->arguments.memory - fitter->permanent_bytes;
  for (int index = 0; index < count; index++) {
    Search *search = &fitter->searches[index];
    search->most = fitter->buckets.items[index].batch;
    search->too_large = search->most + 1;
    int64_t generous = (int64_t)((1 + HEADROOM) * (double)estimate_batch(search, room)) + 1;
    fitter->buckets.items[index].batch = larger(1, smaller(search->most, generous));
  }
  for (int round = 1;; round++) {
    if (!search_within_batches(fitter)) return false;
    if (settle_batches(fitter, round == MOST_SEARCHES)) return true;
  }
}

bool fit_memory(const Invocation *invocation, const Spec *spec, BucketList buckets, int64_t *memory_budget) {
  Fitter fitter = {invocation, spec, buckets, NEW_ARRAY(invocation->arena, Search, buckets.count), 0};
  for (int index = 0; index < buckets.count; index++)
    fitter.searches[index] = (Search){.fits = 1, .batches = {1}};
  if (!try_batches(&fitter, true) || (invocation->arguments.batch_size == 0 && !search_batches(&fitter)))
    return false;
  *memory_budget = budget_for(&fitter);
  return *memory_budget > 0 || report_error(invocation->diagnostics, NOWHERE,
                                            "--memory allows %.1f MB, but the weights, the optimizer's state "
                                            "and the loaded audio alone take %.1f MB",
                                            (double)invocation->arguments.memory / 1e6,
                                            (double)(invocation->arguments.memory - *memory_budget) / 1e6);
}
