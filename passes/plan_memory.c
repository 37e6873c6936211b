// Lays out the one arena: state, constants, then working memory that every entry point and bucket shares.
// Caches lie at the start of the working memory, where training may overwrite them.
//
// Buffers whose lifetimes do not overlap share bytes. The largest are placed first, each at the lowest offset
// that is free for as long as it lives, so the peak is known before anything runs and a step allocates
// nothing.
#include <assert.h>
#include <limits.h>
#include <stdlib.h>

#include "passes/schedule.h"

// Alignment suits a GPU's widest transactions as well as any processor's cache lines.
enum { ALIGNMENT = 256, BUFFERS_TO_NAME = 5 };

typedef struct {
  Buffer *buffer;
  int order;
} Tenant;

typedef struct {
  Arena *arena;
  LIST(Tenant) tenants;
  int clock;
  LIST(int) entered, left;  // When each control step around the one in hand begins and ends, outermost first.
} Planner;

static int count_steps(const Step *step) {
  int count = 1;
  for (int index = 0; step->kind != STEP_TOGETHER && index < step->body.count; index++)
    count += count_steps(step->body.items[index]);
  return count;
}

static void keep_alive(Planner *planner, Buffer *buffer, int first, int last) {
  if (buffer->is_unshared) first = 0, last = INT_MAX;
  if (buffer->first < 0) {
    APPEND(planner->arena, planner->tenants, (Tenant){buffer, planner->tenants.count});
    buffer->first = first;
    buffer->last = last;
  }
  buffer->first = (int)smaller(buffer->first, first);
  buffer->last = (int)larger(buffer->last, last);
}

// A buffer from outside a loop must outlive every round.
static void touch(Planner *planner, Buffer *buffer) {
  if (buffer == NULL || buffer->is_permanent) return;
  if (buffer->bundle != NULL) buffer = buffer->bundle;
  assert(buffer->depth >= 0);
  if (buffer->depth < planner->entered.count)
    keep_alive(planner, buffer, planner->entered.items[buffer->depth], planner->left.items[buffer->depth]);
  else
    keep_alive(planner, buffer, planner->clock, planner->clock);
}

static void touch_arguments(Planner *planner, const Kernel *kernel) {
  for (int index = 0; index < kernel->loads.count; index++)
    touch(planner, kernel->loads.items[index].address.buffer);
  for (int index = 0; index < kernel->stores.count; index++)
    touch(planner, kernel->stores.items[index].address.buffer);
}

static void find_lifetimes(Planner *planner, const StepList *steps) {
  for (int position = 0; position < steps->count; position++) {
    Step *step = steps->items[position];
    step->moment = ++planner->clock;
    if (step->kind == STEP_KERNEL) touch_arguments(planner, step->kernel);
    for (int part = 0; step->kind == STEP_TOGETHER && part < step->body.count; part++)
      touch_arguments(planner, step->body.items[part]->kernel);
    if (step->collective != NULL) touch(planner, step->collective->buffer);
    if (step->kind == STEP_KERNEL || step->kind == STEP_TOGETHER || step->collective != NULL) continue;
    APPEND(planner->arena, planner->entered, planner->clock);
    APPEND(planner->arena, planner->left, planner->clock + count_steps(step) - 1);
    touch(planner, step->control.buffer);
    touch(planner, step->index.buffer);
    find_lifetimes(planner, &step->body);
    planner->entered.count--;
    planner->left.count--;
  }
}

static int largest_first(const void *left, const void *right) {
  const Tenant *first = left, *second = right;
  if (first->buffer->bytes != second->buffer->bytes)
    return first->buffer->bytes > second->buffer->bytes ? -1 : 1;
  return first->order - second->order;
}

// Returns the end of the highest buffer.
static int64_t place_tenants(Planner *planner, int64_t start) {
  int count = planner->tenants.count;
  if (count > 0) qsort(planner->tenants.items, (size_t)count, sizeof(Tenant), largest_first);
  Buffer **by_offset = NEW_ARRAY(planner->arena, Buffer *, count);
  int64_t end = start;
  for (int placed = 0; placed < count; placed++) {
    Buffer *buffer = planner->tenants.items[placed].buffer;
    buffer->offset = start;
    for (int index = 0; index < placed && by_offset[index]->offset < buffer->offset + buffer->bytes;
         index++) {
      const Buffer *other = by_offset[index];
      if (other->first <= buffer->last && buffer->first <= other->last)
        buffer->offset = larger(buffer->offset, round_up(other->offset + other->bytes, ALIGNMENT));
    }
    int place = placed;
    for (; place > 0 && by_offset[place - 1]->offset > buffer->offset; place--)
      by_offset[place] = by_offset[place - 1];
    by_offset[place] = buffer;
    end = larger(end, round_up(buffer->offset + buffer->bytes, ALIGNMENT));
  }
  return end;
}

static void append_buffer(Buffer *buffer, int64_t *end) {
  buffer->offset = *end;
  *end += round_up(buffer->bytes, ALIGNMENT);
}

static void place_parts(const Collective *collective) {
  const Buffer *whole = collective->buffer;
  int64_t offset = whole->offset;
  for (int index = 0; index < collective->parts.count; index++) {
    Buffer *part = collective->parts.items[index];
    part->offset = offset;
    part->first = whole->first;
    part->last = whole->last;
    offset += round_up(part->bytes, PART_ALIGNMENT);
  }
}

static void place_state(Schedule *schedule, int64_t *end) {
  for (int index = 0; index < schedule->module->state.count; index++)
    if (schedule->state[index].bundle == NULL && schedule->module->state.items[index].role != ROLE_CACHE)
      append_buffer(&schedule->state[index], end);
  for (int number = 0; number < schedule->entries.count; number++) {
    const ScheduledEntry *entry = &schedule->entries.items[number];
    for (int index = 0; index < entry->collectives.count; index++)
      if (entry->collectives.items[index]->buffer->is_permanent)
        append_buffer(entry->collectives.items[index]->buffer, end);
  }
}

// Returns their end.
static int64_t place_caches(Schedule *schedule, int64_t start) {
  for (int index = 0; index < schedule->module->state.count; index++)
    if (schedule->module->state.items[index].role == ROLE_CACHE)
      append_buffer(&schedule->state[index], &start);
  return start;
}

static bool may_overwrite_caches(const Module *module, const Entry *entry) {
  bool updates_other_state = false;
  FOR_EACH_NODE (node, entry->body) {
    if (node->op != OP_STATE && node->op != OP_UPDATE_STATE) continue;
    if (find_state(module, node->attributes.name)->role == ROLE_CACHE) return false;
    updates_other_state |= node->op == OP_UPDATE_STATE;
  }
  return updates_other_state;
}

void plan_memory(Schedule *schedule) {
  int64_t end = 0;
  place_state(schedule, &end);
  schedule->constants_offset = end;
  for (int index = 0; index < schedule->constants.count; index++)
    append_buffer(schedule->constants.items[index].buffer, &end);
  schedule->constants_bytes = end - schedule->constants_offset;
  int64_t after_caches = schedule->arena_bytes = place_caches(schedule, end);
  for (int index = 0; index < schedule->entries.count; index++) {
    ScheduledEntry *entry = &schedule->entries.items[index];
    Planner planner = {.arena = arena_create()};
    for (int port = 0; port < entry->ports.count; port++) {
      int moment = entry->ports.items[port].node->op == OP_PARAMETER ? 0 : INT_MAX;
      keep_alive(&planner, entry->ports.items[port].buffer, moment, moment);
    }
    find_lifetimes(&planner, &entry->steps);
    bool starts_at_end = after_caches == end || may_overwrite_caches(schedule->module, entry->entry);
    entry->working_bytes = place_tenants(&planner, starts_at_end ? end : after_caches) - end;
    for (int number = 0; number < entry->collectives.count; number++)
      place_parts(entry->collectives.items[number]);
    for (int rank = 0; rank < planner.tenants.count; rank++)
      APPEND(schedule->module->arena, entry->buffers, planner.tenants.items[rank].buffer);
    schedule->arena_bytes = larger(schedule->arena_bytes, end + entry->working_bytes);
    arena_destroy(planner.arena);
  }
}

bool check_memory_budget(const Schedule *schedule, int64_t budget) {
  const Module *module = schedule->module;
  const ScheduledEntry *fullest = NULL;
  for (int index = 0; index < schedule->entries.count; index++)
    if (fullest == NULL || schedule->entries.items[index].working_bytes > fullest->working_bytes)
      fullest = &schedule->entries.items[index];
  if (budget == 0 || fullest == NULL || fullest->working_bytes <= budget) return true;
  Text text = text_create(module->arena);
  text_print(&text, "%s", fullest->entry->name);
  if (fullest->entry->bucket >= 0) text_print(&text, " in bucket %d", fullest->entry->bucket + 1);
  text_print(&text,
             " needs %.1f MB of working memory even with recomputation, and the limit is %.1f MB. Its "
             "largest buffers:",
             (double)fullest->working_bytes / 1e6, (double)budget / 1e6);
  for (int rank = 0; rank < smaller(BUFFERS_TO_NAME, fullest->buffers.count); rank++) {
    const Buffer *buffer = fullest->buffers.items[rank];
    text_print(&text, "\n%10.1f MB  %s  %s", (double)buffer->bytes / 1e6,
               describe_type(&module->sizes, &buffer->holder->type), buffer->holder->scope);
  }
  return report_error(module->diagnostics, NOWHERE, "%s", text.bytes);
}
