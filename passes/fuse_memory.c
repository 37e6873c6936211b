// Gives the kernels their addresses. A value is stored only if something outside its kernel reads it.
//
// A new carry or state goes straight into the old one's memory if nothing reads that later. Otherwise it
// waits in a buffer of its own, and a copy at the region's end moves it.
#include "passes/fusion.h"

Address address_of(Fusion *fusion, Node *value) {
  value = behind_aliases(value);
  Fact *fact = fact_of(fusion, value);
  if (fact->home.buffer == NULL) fact->home.buffer = new_buffer(fusion, value, fact->depth);
  return fact->home;
}

static void bind_loads(Fusion *fusion, const StepList *steps) {
  for (int position = 0; position < steps->count; position++) {
    Kernel *kernel = steps->items[position]->kernel;
    for (int index = 0; kernel != NULL && index < kernel->loads.count; index++)
      kernel->loads.items[index].address = address_of(fusion, kernel->loads.items[index].value);
    bind_loads(fusion, &steps->items[position]->body);
  }
}

// Buffers are not planned yet, so `last` is free to hold the position of the last step here that reads one.
static void note_reads(const Step *step, int position) {
  if (step->control.buffer != NULL) step->control.buffer->last = position;
  for (int index = 0; step->kernel != NULL && index < step->kernel->loads.count; index++)
    step->kernel->loads.items[index].address.buffer->last = position;
  for (int index = 0; index < step->body.count; index++) note_reads(step->body.items[index], position);
}

static bool can_overwrite(const Kernel *kernel, int position, const Node *value, const Buffer *buffer) {
  for (int index = 0; index < kernel->loads.count; index++) {
    const Load *load = &kernel->loads.items[index];
    if (load->address.buffer == buffer && !(load->is_aligned && same_sizes(&load->value->type, &value->type)))
      return false;
  }
  return buffer->last <= position;
}

static Step *late_copy(Fusion *fusion, Node *value, Buffer *destination) {
  Arena *arena = fusion->module->arena;
  Step *step = NEW(arena, Step);
  step->kernel = NEW(arena, Kernel);
  step->kernel->domain = value->type;
  APPEND(arena, step->kernel->loads,
         (Load){.value = value, .address = address_of(fusion, value), .is_aligned = true});
  APPEND(arena, step->kernel->stores, (Store){value, {.buffer = destination}, dense_strides(&value->type)});
  return step;
}

static void bind_stores(Fusion *fusion, StepList *steps) {
  Arena *arena = fusion->module->arena;
  int count = steps->count;
  for (int position = 0; position < count; position++) {
    const Kernel *kernel = steps->items[position]->kernel;
    for (int index = 0; kernel != NULL && index < kernel->members.count; index++) {
      Buffer *old = fact_of(fusion, kernel->members.items[index])->overwrites;
      if (old != NULL) old->last = -1;
    }
  }
  for (int position = 0; position < count; position++) note_reads(steps->items[position], position);
  for (int position = 0; position < count; position++) {
    Kernel *kernel = steps->items[position]->kernel;
    for (int index = 0; kernel != NULL && index < kernel->members.count; index++) {
      Node *value = kernel->members.items[index];
      Fact *fact = fact_of(fusion, value);
      if (fact->overwrites != NULL && can_overwrite(kernel, position, value, fact->overwrites))
        fact->home.buffer = fact->overwrites;
      else if (fact->overwrites != NULL)
        APPEND(arena, *steps, late_copy(fusion, value, fact->overwrites));
      if (fact->home.buffer != NULL)
        APPEND(arena, kernel->stores,
               (Store){value, fact->home, fact->strides.count > 0 ? fact->strides : stored_strides(value)});
    }
  }
  for (int position = 0; position < count; position++) bind_stores(fusion, &steps->items[position]->body);
}

// A kernel stores nothing if its value served only a gradient that was never taken.
static void drop_idle_kernels(StepList *steps) {
  int kept = 0;
  for (int position = 0; position < steps->count; position++) {
    Step *step = steps->items[position];
    drop_idle_kernels(&step->body);
    if (step->kernel == NULL || step->kernel->stores.count > 0) steps->items[kept++] = step;
  }
  steps->count = kept;
}

void bind_memory(Fusion *fusion, StepList *steps) {
  bind_loads(fusion, steps);
  bind_stores(fusion, steps);
  drop_idle_kernels(steps);
}
