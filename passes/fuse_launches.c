// Lets kernels that do not depend on each other share a launch.
//
// On a GPU a launch costs microseconds whatever it does, and most of a step's kernels are small: a bias's
// gradient, a weight's update. Each kernel joins the earliest of the last few launches that its memory
// allows, so a block of layers costs about as many launches as its longest chain of dependencies. Going no
// further back keeps values from living much longer, and keeps equal layers' launches equal.
#include <assert.h>

#include "base/map.h"
#include "passes/fusion.h"

enum {
  LAUNCH_DISTANCE = 4,
  // A launch has the registers and shared memory of its hungriest part, which would slow a large map.
  MOST_ELEMENTS_BESIDE_A_PRODUCT = 1 << 20,
};

// One more than the position of the last launch that did so.
typedef struct {
  int written, read;
} Accesses;

typedef struct {
  Step *step;
  int arguments;
  bool has_product, has_large_map;
} Launch;

static Accesses *accesses_of(Map *history, const Address *address) {
  void **slot = map_slot(history, &address->buffer, sizeof(Buffer *));
  if (*slot == NULL) *slot = NEW(history->arena, Accesses);
  return *slot;
}

static int earliest_launch(Map *history, const Kernel *kernel) {
  int64_t earliest = 0;
  for (int index = 0; index < kernel->loads.count; index++)
    earliest = larger(earliest, accesses_of(history, &kernel->loads.items[index].address)->written);
  // Two kernels write one buffer only as disjoint pieces of it, so only its readers matter.
  for (int index = 0; index < kernel->stores.count; index++)
    earliest = larger(earliest, accesses_of(history, &kernel->stores.items[index].address)->read);
  return (int)earliest;
}

static void note_accesses(Map *history, const Kernel *kernel, int position) {
  for (int index = 0; index < kernel->loads.count; index++) {
    Accesses *accesses = accesses_of(history, &kernel->loads.items[index].address);
    accesses->read = (int)larger(accesses->read, position + 1);
  }
  for (int index = 0; index < kernel->stores.count; index++) {
    Accesses *accesses = accesses_of(history, &kernel->stores.items[index].address);
    accesses->written = (int)larger(accesses->written, position + 1);
  }
}

static Launch launch_of(const Kernel *kernel) {
  bool is_product =
      kernel->anchor != NULL && (kernel->anchor->op == OP_DOT || has_trait(kernel->anchor, TILED));
  return (Launch){NULL, kernel->loads.count + kernel->stores.count, is_product,
                  !is_product && element_count(&kernel->domain) > MOST_ELEMENTS_BESIDE_A_PRODUCT};
}

static bool can_share(const Launch *launch, const Launch *part) {
  return launch->arguments + part->arguments <= MAX_LAUNCH_ARGUMENTS &&
         !(launch->has_product && part->has_large_map) && !(launch->has_large_map && part->has_product);
}

void share_launches(Fusion *fusion, StepList *steps) {
  Arena *arena = fusion->module->arena;
  Map history = {.arena = fusion->arena};
  LIST(Launch) launches = {0};
  int first_open = 0;  // Nothing moves across a control step.
  for (int index = 0; index < steps->count; index++) {
    Step *step = steps->items[index];
    if (step->kind != STEP_KERNEL) {
      share_launches(fusion, &step->body);
      APPEND(fusion->arena, launches, (Launch){.step = step});
      first_open = launches.count;
      continue;
    }
    Launch part = launch_of(step->kernel);
    int position = (int)larger(larger(first_open, launches.count - LAUNCH_DISTANCE),
                               earliest_launch(&history, step->kernel));
    while (position < launches.count && !can_share(&launches.items[position], &part)) position++;
    if (position == launches.count)
      APPEND(fusion->arena, launches,
             (Launch){.step = arena_copy(arena, &(Step){.kind = STEP_TOGETHER}, sizeof(Step))});
    assert(launches.items != NULL);
    Launch *launch = &launches.items[position];
    APPEND(arena, launch->step->body, step);
    launch->arguments += part.arguments;
    launch->has_product |= part.has_product;
    launch->has_large_map |= part.has_large_map;
    note_accesses(&history, step->kernel, position);
  }
  steps->count = 0;
  for (int position = 0; position < launches.count; position++) {
    Step *step = launches.items[position].step;
    steps->items[steps->count++] =
        step->kind == STEP_TOGETHER && step->body.count == 1 ? step->body.items[0] : step;
  }
}
