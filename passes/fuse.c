// Turns each entry point into kernels.
//
// A step's time, apart from its products, is the time to move tensors through memory. So views never move
// anything, elementwise work rides in the product or reduction beside it, and a cheap value is computed again
// rather than stored. passes/fusion.h lists the stages.
#include <string.h>

#include "ir/op_table.h"
#include "passes/fusion.h"
#include "passes/schedule.h"

Fact *fact_of(Fusion *fusion, const Node *node) {
  Fact *fact = lookup_node(&fusion->facts, node);
  if (fact != NULL) return fact;
  fact = NEW(fusion->arena, Fact);
  fact->step = -1;
  map_node(&fusion->facts, node, fact);
  return fact;
}

static bool same_constant(const Node *left, const Node *right) {
  const float *elements = constant_elements(left), *others = constant_elements(right);
  return left->op == right->op && same_sizes(&left->type, &right->type) &&
         (elements == others ||
          memcmp(elements, others, sizeof(float) * (size_t)element_count(&left->type)) == 0) &&
         (left->op == OP_CONSTANT || same_attributes(left, right));
}

Buffer *new_buffer(Fusion *fusion, const Node *holder, int depth) {
  PortList *constants = &fusion->schedule->constants;
  bool is_constant = constant_elements(holder) != NULL;
  for (int index = 0; is_constant && index < constants->count; index++)
    if (same_constant(constants->items[index].node, holder)) return constants->items[index].buffer;
  Buffer *buffer = NEW(fusion->module->arena, Buffer);
  *buffer =
      (Buffer){.bytes = stored_bytes(holder), .depth = depth, .holder = holder, .first = -1, .last = -1};
  buffer->is_permanent = is_constant;
  if (is_constant) APPEND(fusion->module->arena, *constants, (Port){holder, buffer});
  buffer->is_unshared = is_disabled(fusion->arena, fusion->disabled, BUFFER_REUSE, holder);
  return buffer;
}

bool is_alias(const Node *node) {
  if (node->op == OP_STAGE)
    return size_of(node, (int)node->attributes.axis) % node->attributes.count == 0 &&
           (is_stored_as_bf16(node) ? operand(node, 0)->op == OP_ROUND
                                    : !is_stored_as_bf16(operand(node, 0)));
  if (node->op != OP_RESHAPE) return false;
  int merged = 0;
  for (int64_t axis = node->attributes.axis; axis < node->attributes.axis + node->attributes.count; axis++)
    merged += size_of(operand(node, 0), (int)axis) != 1;
  return merged > 1;
}

Node *behind_aliases(Node *node) {
  while (is_alias(node)) node = operand(node, 0);
  return node;
}

bool is_anchor(const Node *node) {
  return node->op == OP_DOT || node->op == OP_PACK || node->op == OP_SCATTER || node->op == OP_ADD_ROWS ||
         has_trait(node, REDUCTION | TILED);
}

Buffer *state_buffer(const Schedule *schedule, const Node *access) {
  return &schedule
              ->state[find_state(schedule->module, access->attributes.name) - schedule->module->state.items];
}

static void size_laid_out_caches(const Schedule *schedule, const Region *entry) {
  FOR_EACH_NODE (node, entry) {
    if (node->op != OP_UPDATE_STATE || (operand(node, 0)->op != OP_PACK && operand(node, 0)->op != OP_STAGE))
      continue;
    state_buffer(schedule, node)->bytes = stored_bytes(operand(node, 0));
    state_buffer(schedule, node)->is_laid_out = true;
  }
}

Schedule *fuse(Module *module, const PassOptions *options) {
  Schedule *schedule = NEW(module->arena, Schedule);
  schedule->module = module;
  schedule->state = NEW_ARRAY(module->arena, Buffer, module->state.count);
  for (int index = 0; index < module->state.count; index++)
    schedule->state[index] = (Buffer){
        .bytes = ELEMENT_BYTES * element_count(&module->state.items[index].type), .is_permanent = true};
  for (int index = 0; index < module->entries.count; index++)
    size_laid_out_caches(schedule, module->entries.items[index].body);
  for (int index = 0; index < module->entries.count && !module->failed; index++) {
    ScheduledEntry entry = {.entry = &module->entries.items[index]};
    Arena *arena = arena_create();
    Fusion fusion = {.module = module,
                     .schedule = schedule,
                     .entry = &entry,
                     .arena = arena,
                     .facts = {.arena = arena},
                     .is_for_gpu = options->is_for_gpu,
                     .panel_width = options->panel_width,
                     .disabled = options->disabled};
    place_values(&fusion, entry.entry->body);
    if (!module->failed) choose_roots(&fusion, entry.entry->body);
    if (!module->failed) entry.steps = group_roots(&fusion, entry.entry->body);
    if (!module->failed) bind_memory(&fusion, &entry.steps);
    if (!module->failed && options->is_for_gpu) share_launches(&fusion, &entry.steps);
    if (!module->failed && options->is_for_gpu) find_wavefronts(&fusion, &entry.steps);
    APPEND(module->arena, schedule->entries, entry);
    arena_destroy(arena);
  }
  return module->failed ? NULL : schedule;
}
