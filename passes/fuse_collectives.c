// All-reduces, as fusion sees them. A bundle is one buffer that is summed in place, and the kernels that make
// its values store them straight into their parts of it. State that is replaced by its own sum, such as an
// accumulated gradient, is such a part for good.
//
// The sum starts at the bundle's last op, and is awaited just before the first use of any of its values.
#include "ir/rewrite.h"
#include "passes/fusion.h"
#include "passes/passes.h"

static Collective *collective_for(Fusion *fusion, const Node *node) {
  ScheduledEntry *entry = fusion->entry;
  for (int index = 0; node->attributes.bundle != 0 && index < entry->collectives.count; index++)
    if (entry->collectives.items[index]->nodes.items[0]->attributes.bundle == node->attributes.bundle)
      return entry->collectives.items[index];
  Collective *collective = NEW(fusion->module->arena, Collective);
  collective->buffer = new_buffer(fusion, node, 0);
  collective->buffer->bytes = 0;
  APPEND(fusion->module->arena, entry->collectives, collective);
  return collective;
}

static bool replaces_its_state(const Node *update) {
  return same_string(operand(operand(update, 0), 0)->attributes.name, update->attributes.name);
}

static bool is_state_to_sum_in_place(Fusion *fusion, const Node *sum) {
  const Node *state = operand(sum, 0);
  if (state->op != OP_STATE || fact_of(fusion, state)->home.buffer->bundle != NULL ||
      count_uses(sum->region, state) > 1)
    return false;
  for (const Node *node = sum->region->last; node != sum; node = node->previous)
    if (node->op == OP_UPDATE_STATE && operand(node, 0) == sum && replaces_its_state(node)) return true;
  return false;
}

// All of a bundle is in the state, or none of it.
static bool is_all_state(Fusion *fusion, const Node *first) {
  bool is_all = is_state_to_sum_in_place(fusion, first);
  for (const Node *node = first->next; is_all && first->attributes.bundle != 0 && node != NULL;
       node = node->next)
    if (node->op == OP_ALL_REDUCE && node->attributes.bundle == first->attributes.bundle)
      is_all = is_state_to_sum_in_place(fusion, node);
  return is_all;
}

// The value that has the operand's elements in their order, if it has a buffer that the sum may overwrite.
static Node *own_source(Fusion *fusion, const Node *sum) {
  Node *value = operand(sum, 0);
  while (value->op == OP_RESHAPE && count_uses(sum->region, value) == 1) value = operand(value, 0);
  bool is_computed = value->op == OP_RESULT || value->op == OP_CONCATENATE || is_anchor(value) ||
                     has_trait(value, ELEMENTWISE);
  if (!is_computed || value->op == OP_PACK || value->op == OP_STAGE || is_stored_as_bf16(value) ||
      count_uses(sum->region, value) > 1)
    return NULL;
  const Buffer *home = fact_of(fusion, value)->home.buffer;
  return home == NULL || (home->holder == value && home->bytes == stored_bytes(value)) ? value : NULL;
}

static Buffer *working_part(Fusion *fusion, Node *sum) {
  Node *source = own_source(fusion, sum);
  if (source == NULL) {
    Builder builder = builder_before(fusion->module, sum);
    source = sum->operands.items[0] = BUILD(&builder, OP_COPY, INFERRED, NO_ATTRIBUTES, operand(sum, 0));
  }
  fact_of(fusion, source)->is_root = true;
  return address_of(fusion, source).buffer;
}

void place_all_reduce(Fusion *fusion, Node *sum) {
  Collective *collective = collective_for(fusion, sum);
  Buffer *whole = collective->buffer;
  if (collective->nodes.count == 0) whole->is_permanent = is_all_state(fusion, sum);
  Buffer *part =
      whole->is_permanent ? fact_of(fusion, operand(sum, 0))->home.buffer : working_part(fusion, sum);
  part->bundle = whole;
  whole->bytes += round_up(part->bytes, PART_ALIGNMENT);
  APPEND(fusion->module->arena, collective->nodes, sum);
  APPEND(fusion->module->arena, collective->parts, part);
  Fact *fact = fact_of(fusion, sum);
  fact->is_root = true;
  fact->home = (Address){.buffer = part};
  fact->collective = collective;
}

void start_all_reduce(Fusion *fusion, StepList *steps, const Node *sum) {
  Collective *collective = fact_of(fusion, sum)->collective;
  if (sum != collective->nodes.items[collective->nodes.count - 1]) return;
  collective->number = fusion->started_count++;
  add_step(fusion, steps, STEP_ALL_REDUCE)->collective = collective;
  fact_of(fusion, sum)->is_started = true;
}

static void await_values(Fusion *fusion, StepList *steps, NodeList values) {
  for (int index = 0; index < values.count; index++) {
    const Fact *fact = fact_of(fusion, values.items[index]);
    const Collective *collective = fact->collective;
    if (collective == NULL || fact->step >= 0) continue;
    if (!fact_of(fusion, collective->nodes.items[collective->nodes.count - 1])->is_started)
      node_error(fusion->module, values.items[index], "an all_reduce is used before the last of its bundle");
    add_step(fusion, steps, STEP_AWAIT)->collective = collective;
    for (int part = 0; part < collective->nodes.count; part++)
      fact_of(fusion, collective->nodes.items[part])->step = steps->count - 1;
  }
}

void await_sums_for(Fusion *fusion, StepList *steps, const Node *user) {
  if (fusion->entry->collectives.count == 0 || user->region->owner != NULL) return;
  await_values(fusion, steps, user->operands);
  await_values(fusion, steps, captured_values(fusion->module, user));
}
