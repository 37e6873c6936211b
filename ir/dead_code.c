// Liveness runs backwards from the effects. A loop's carry is live only if its result is, or if something
// live in the body reads it.
#include "ir/rewrite.h"

typedef struct {
  Arena *arena;
  bool *is_live;
  NodeList pending;
} Liveness;

static bool is_loop(const Node *node) { return node->op == OP_SCAN || node->op == OP_WHILE; }

static void mark(Liveness *liveness, Node *node) {
  if (node == NULL || liveness->is_live[node->id]) return;
  liveness->is_live[node->id] = true;
  APPEND(liveness->arena, liveness->pending, node);
}

static void mark_all(Liveness *liveness, const NodeList *list) {
  for (int index = 0; index < list->count; index++) mark(liveness, list->items[index]);
}

static void mark_sources(Liveness *liveness, Node *node) {
  Node *owner = node->owner;
  for (int axis = 0; axis < node->type.rank; axis++) mark(liveness, node->type.axes[axis].lengths);
  mark(liveness, owner);
  mark(liveness, node->region->owner);
  if (node->op == OP_RESULT && owner->op != OP_GRADIENT) {
    int index = position_in_list(&owner->results, node);
    for (int body = 0; body < owner->body_count; body++)
      mark(liveness, owner->bodies[body]->yields.items[index]);
    if (is_loop(owner) && index < owner->attributes.count)
      mark(liveness, owner->bodies[0]->arguments.items[1 + index]);
  } else if (node->op == OP_ARGUMENT && is_loop(owner)) {
    int index = position_in_list(&node->region->arguments, node);
    mark(liveness, operand(owner, index));
    if (index >= 1 && index <= owner->attributes.count) mark(liveness, owner->results.items[index - 1]);
  } else if (is_loop(node)) {
    mark(liveness, node->bodies[0]->arguments.items[0]);
    if (node->op == OP_WHILE) mark(liveness, node->results.items[0]);
  } else {
    mark_all(liveness, &node->operands);
    if (node->op == OP_GRADIENT) mark_all(liveness, &node->results);
    if (node->op != OP_COND && node->body_count > 0) mark_all(liveness, &node->bodies[0]->yields);
  }
}

static void mark_effects(Liveness *liveness, const Region *region) {
  FOR_EACH_NODE (node, region) {
    if (has_trait(node, EFFECT)) mark(liveness, node);
    // Parameters are the entry point's interface, and a variable's first mention may be all that declares it.
    if (node->op == OP_PARAMETER || node->op == OP_VARIABLE) mark(liveness, node);
    for (int body = 0; body < node->body_count; body++) mark_effects(liveness, node->bodies[body]);
  }
}

static void sweep_parts(const Liveness *liveness, Node *node) {
  for (int index = node->results.count - 1; index >= 0; index--) {
    if (liveness->is_live[node->results.items[index]->id]) continue;
    remove_from_list(&node->results, index);
    for (int body = 0; body < node->body_count; body++) remove_from_list(&node->bodies[body]->yields, index);
  }
  if (!is_loop(node)) return;
  NodeList *arguments = &node->bodies[0]->arguments;
  for (int index = arguments->count - 1; index >= 1; index--) {
    if (liveness->is_live[arguments->items[index]->id]) continue;
    remove_from_list(arguments, index);
    remove_from_list(&node->operands, index);
    if (index <= node->attributes.count) node->attributes.count--;
  }
}

static void sweep(const Liveness *liveness, const Region *region) {
  FOR_EACH_NODE (node, region) {
    if (!liveness->is_live[node->id]) {
      unlink_node(node);
      continue;
    }
    sweep_parts(liveness, node);
    for (int body = 0; body < node->body_count; body++) sweep(liveness, node->bodies[body]);
  }
}

void remove_dead_code(Module *module) {
  if (module->failed) return;
  Liveness liveness = {.arena = arena_create()};
  liveness.is_live = NEW_ARRAY(liveness.arena, bool, module->node_count);
  for (int index = 0; index < module->entries.count; index++)
    mark_effects(&liveness, module->entries.items[index].body);
  while (liveness.pending.count > 0)
    mark_sources(&liveness, liveness.pending.items[--liveness.pending.count]);
  for (int index = 0; index < module->entries.count; index++)
    sweep(&liveness, module->entries.items[index].body);
  arena_destroy(liveness.arena);
}
