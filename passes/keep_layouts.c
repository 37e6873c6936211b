// Packs and stages a product's operand once, where it follows from the state alone and its entry point runs
// again and again.
//
// A decoder's step multiplies a few rows by every weight, so laying them out anew would take several times as
// long as the step. Such an entry point is one that reads a cache. Its layouts move to new caches: those of
// weights are filled by an entry point of their own, and those of another cache by the entry point that fills
// that one.
//
// Expects: layouts chosen. Ensures: a cache that is updated with a pack or a stage is read through an equal
// one alone, which fusion gives no kernel.
#include <string.h>

#include "base/map.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/fixed_values.h"
#include "passes/fusion.h"
#include "passes/passes.h"

// What a value that stays the same from run to run follows from.
typedef struct {
  bool has_weights;
  Region *filler;  // Of its caches, if it has any.
} Sources;

typedef struct {
  Module *module;
  bool has_fixed_weights;
  Region *entry, *weights_entry;
  NodeMap sources, copies;
  Map known;       // From what a copy computes, and where, to the copy.
  NodeMap caches;  // The name of each layout's copy.
} Keeper;

static bool is_cache(const Module *module, const Node *node) {
  return find_state(module, node->attributes.name)->role == ROLE_CACHE;
}

// The first such node of the entry point, or NULL. Without a name, one of any cache.
static Node *find_access(const Module *module, const Region *entry, Opcode op, const char *name) {
  FOR_EACH_NODE (node, entry)
    if (node->op == op && (name != NULL ? same_string(node->attributes.name, name) : is_cache(module, node)))
      return node;
  return NULL;
}

// How many entry points have such a node, and the last of them.
static int count_entries(const Module *module, Opcode op, const char *name, Region **last) {
  int count = 0;
  for (int index = 0; index < module->entries.count; index++) {
    if (find_access(module, module->entries.items[index].body, op, name) == NULL) continue;
    *last = module->entries.items[index].body;
    count++;
  }
  return count;
}

static bool find_sources(const Keeper *keeper, const Node *node, Sources *sources) {
  const Module *module = keeper->module;
  if (node->op == OP_STATE) {
    sources->has_weights = is_fixed_role(find_state(module, node->attributes.name)->role);
    return sources->has_weights ||
           (is_cache(module, node) &&
            count_entries(module, OP_UPDATE_STATE, node->attributes.name, &sources->filler) == 1 &&
            sources->filler != keeper->entry);
  }
  if (node->op == OP_PARAMETER || node->op == OP_ALL_REDUCE || node->body_count > 0) return false;
  for (int index = 0; index < node->operands.count; index++) {
    const Sources *part = lookup_node(&keeper->sources, operand(node, index));
    if (part == NULL || (part->filler != NULL && sources->filler != NULL && part->filler != sources->filler))
      return false;
    sources->has_weights |= part->has_weights;
    if (part->filler != NULL) sources->filler = part->filler;
  }
  return true;
}

static Node *read_state(Module *module, Region *entry, const char *name, const char *scope) {
  Node *known = find_access(module, entry, OP_STATE, name);
  if (known != NULL) return known;
  Builder builder = builder_at_end(module, entry);
  builder.before = entry->first;
  builder.scope = scope;
  return build_node(&builder, OP_STATE, find_state(module, name)->type, ATTRIBUTES(.name = name), 0, NULL);
}

// Entry points that compute the same value share its copy.
static Node *copy_into(Keeper *keeper, Region *filler, const Node *node) {
  Module *module = keeper->module;
  if (node->op == OP_STATE)
    return is_cache(module, node)
               ? operand(find_access(module, filler, OP_UPDATE_STATE, node->attributes.name), 0)
               : read_state(module, filler, node->attributes.name, node->scope);
  Node *earlier = lookup_node(&keeper->copies, node);
  if (earlier != NULL && earlier->region == filler) return earlier;
  NodeList operands = {0};
  for (int index = 0; index < node->operands.count; index++)
    APPEND(module->arena, operands, copy_into(keeper, filler, operand(node, index)));
  Text key = text_create(keeper->known.arena);
  int header[] = {node->op, node->type.element, node->type.rank};
  text_append(&key, &filler, sizeof(Region *));
  text_append(&key, header, sizeof header);
  text_append(&key, node->type.axes, sizeof(Axis) * (size_t)node->type.rank);
  text_append(&key, operands.items, sizeof(Node *) * (size_t)operands.count);
  append_attribute_key(&key, node);
  void **copy = map_slot(&keeper->known, key.bytes, key.length);
  Builder builder = builder_at_end(module, filler);
  builder.scope = node->scope;
  if (*copy == NULL)
    *copy = build_node(&builder, node->op, node->type, node->attributes, operands.count, operands.items);
  map_node(&keeper->copies, node, *copy);
  return *copy;
}

static const char *cache_for(Keeper *keeper, Region *filler, const Node *layout) {
  Module *module = keeper->module;
  Node *copy = copy_into(keeper, filler, layout);
  char *name = lookup_node(&keeper->caches, copy);
  if (name != NULL) return name;
  name = format_string(module->arena, "%s/layout_%d", layout->scope, module->state.count);
  map_node(&keeper->caches, copy, name);
  APPEND(module->arena, module->state, (StateSlot){name, layout->type, ROLE_CACHE, layout->scope});
  Builder builder = builder_before(module, copy);
  // An alias has no kernel that could store it.
  if (is_alias(copy)) copy->operands.items[0] = op_unary(&builder, OP_COPY, operand(copy, 0));
  builder.before = NULL;
  BUILD(&builder, OP_UPDATE_STATE, INFERRED, ATTRIBUTES(.name = name),
        is_alias(copy) ? operand(copy, 0) : copy);
  return name;
}

static Node *keep_layout(Builder *builder, Node *node, void *context) {
  Keeper *keeper = context;
  Module *module = builder->module;
  Sources sources = {0};
  if (has_trait(node, EFFECT) || !find_sources(keeper, node, &sources)) return NULL;
  map_node(&keeper->sources, node, arena_copy(keeper->known.arena, &sources, sizeof sources));
  if ((node->op != OP_PACK && node->op != OP_STAGE) || behind_aliases(node)->op == OP_STATE) return NULL;
  if (sources.filler == NULL && (!sources.has_weights || keeper->has_fixed_weights)) return NULL;
  if (sources.filler == NULL && keeper->weights_entry == NULL)
    keeper->weights_entry = add_entry(module, LAY_OUT_WEIGHTS_ENTRY, -1);
  cache_for(keeper, sources.filler != NULL ? sources.filler : keeper->weights_entry, node);
  return NULL;
}

// Comes after all the copies are made, since one layout may follow from another.
static Node *read_kept_layout(Builder *builder, Node *node, void *context) {
  const Keeper *keeper = context;
  const Node *copy = lookup_node(&keeper->copies, node);
  const char *name = copy != NULL ? lookup_node(&keeper->caches, copy) : NULL;
  if (name != NULL) node->operands.items[0] = read_state(builder->module, keeper->entry, name, node->scope);
  return NULL;
}

static void drop_unread_caches(Module *module) {
  remove_dead_code(module);
  int kept = 0;
  for (int index = 0; index < module->state.count; index++) {
    StateSlot slot = module->state.items[index];
    Region *entry = NULL;
    if (slot.role != ROLE_CACHE || count_entries(module, OP_STATE, slot.name, &entry) > 0)
      module->state.items[kept++] = slot;
    else
      while (count_entries(module, OP_UPDATE_STATE, slot.name, &entry) > 0)
        unlink_node(find_access(module, entry, OP_UPDATE_STATE, slot.name));
  }
  module->state.count = kept;
  remove_dead_code(module);
}

void keep_layouts(Module *module, const PassOptions *options) {
  Arena *arena = arena_create();
  Keeper keeper = {module, options->has_fixed_weights, .known = {.arena = arena}};
  keeper.sources = keeper.copies = keeper.caches = (NodeMap){.arena = arena};
  int slot_count = module->state.count;
  for (int index = 0, count = module->entries.count; index < count; index++) {
    keeper.entry = module->entries.items[index].body;
    if (find_access(module, keeper.entry, OP_STATE, NULL) == NULL) continue;
    rewrite_region(module, keeper.entry, keep_layout, &keeper);
    rewrite_region(module, keeper.entry, read_kept_layout, &keeper);
  }
  if (module->state.count > slot_count) drop_unread_caches(module);
  arena_destroy(arena);
}
