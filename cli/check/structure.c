#include "cli/check/structure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/check/settings.h"
#include "cli/compile.h"
#include "cli/survey.h"

static void record_count(LockSection *section, const char *name, int64_t count) {
  LockRow *row = add_row(section, name);
  APPEND(section->by_name.arena, row->numbers, (double)count);
}

static void record_program(Lock *lock, const Schedule *schedule, BucketList buckets) {
  int64_t parameters = 0, state_bytes = 0;
  for (int index = 0; index < schedule->module->state.count; index++) {
    const StateSlot *slot = &schedule->module->state.items[index];
    if (slot->role == ROLE_WEIGHT) parameters += element_count(&slot->type);
    state_bytes += schedule->state[index].bytes;
  }
  LockSection *section = add_section(lock, PROGRAM_SECTION);
  record_count(section, "parameters", parameters);
  record_count(section, "peak_bytes", peak_bytes_of(schedule, buckets));
  record_count(section, "state_bytes", state_bytes);
}

// What is not trained stands in parentheses.
static void print_shape(Text *text, const StateSlot *slot) {
  bool is_trained = slot->role == ROLE_WEIGHT;
  text_print(text, "%s%s", is_trained ? "" : "(", slot->type.rank == 0 ? "scalar" : "");
  for (int axis = 0; axis < slot->type.rank; axis++)
    text_print(text, "%s%" PRId64, axis > 0 ? "x" : "", slot->type.axes[axis].size);
  text_print(text, "%s", is_trained ? "" : ")");
}

static int by_name(const void *left, const void *right) {
  return strverscmp(((const StateSlot *)left)->name, ((const StateSlot *)right)->name);
}

// A layer's row reads as in "ffn1 144x576 576, ffn2 576x144 144".
static void record_variables(Lock *lock, const Module *module) {
  Arena *arena = lock->arena;
  StateSlot *slots = arena_copy(arena, module->state.items, sizeof(StateSlot) * (size_t)module->state.count);
  qsort(slots, (size_t)module->state.count, sizeof(StateSlot), by_name);
  LockSection *section = add_section(lock, VARIABLES_SECTION);
  VariablePlace previous = {"", ""};
  for (const StateSlot *slot = slots; slot < slots + module->state.count; slot++) {
    if (slot->role != ROLE_WEIGHT && slot->role != ROLE_STATISTIC) continue;
    VariablePlace place = place_of_variable(arena, slot);
    bool is_same_part = same_string(place.layer, previous.layer) && same_string(place.part, previous.part);
    LockRow *row = add_row(section, place.layer);
    Text text = text_create(arena);
    if (row->text != NULL) text_print(&text, "%s%s ", row->text, is_same_part ? "" : ",");
    if (!is_same_part && *place.part != '\0') text_print(&text, "%s ", place.part);
    print_shape(&text, slot);
    row->text = text.bytes;
    previous = place;
  }
}

static void record_costs(LockSection *section, const Costs *costs, bool is_layer) {
  Arena *arena = section->by_name.arena;
  LockRow *row = add_row(section, format_string(arena, is_layer ? "%s" : "(%s)", costs->name));
  for (Metric metric = 0; metric < METRIC_COUNT; metric++)
    APPEND(arena, row->numbers, (double)costs->of[metric]);
}

static void record_bucket(LockSection *section, const Schedule *schedule, int bucket) {
  Arena *scratch = arena_create();
  Survey survey = survey_bucket(scratch, schedule, bucket);
  if (bucket >= 0) record_costs(section, &survey.step, false);
  for (int index = 0; index < survey.entries.count; index++)
    if (!same_string(survey.entries.items[index].name, "init"))  // It runs only once.
      record_costs(section, &survey.entries.items[index], false);
  for (int index = 0; index < survey.layers.count; index++)
    record_costs(section, &survey.layers.items[index], true);
  arena_destroy(scratch);
}

bool record_structure(const Invocation *invocation, const Spec *spec, Module *module, BucketList buckets,
                      Lock *lock) {
  Source source = {.spec = spec, .module = module, .buckets = buckets};
  const Schedule *schedule = lower_to_schedule(invocation, &source);
  if (schedule == NULL) return false;
  record_settings(lock, &invocation->arguments, spec, buckets);
  record_program(lock, schedule, buckets);
  record_variables(lock, module);
  record_bucket(add_section(lock, SHARED_SECTION), schedule, -1);
  for (int index = 0; index < buckets.count; index++) {
    const char *name = bucket_name(lock->arena, spec, buckets.items[index]);
    record_bucket(add_section(lock, format_string(lock->arena, BUCKET_SECTION "%s", name)), schedule, index);
  }
  return true;
}
