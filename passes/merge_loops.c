// Runs independent scans as one, on a GPU.
//
// A recurrent layer's round is so little work that its launch is most of its cost. Two scans with the same
// rounds, such as the two directions of a layer, can share their launches once they share a body. On a CPU
// their weights would evict each other from the cache.
//
// Only neighbours are merged, which keeps values from living much longer. Expects: equal nodes shared.
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

static bool run_alike(const Node *first, const Node *second) {
  return first->op == OP_SCAN && second->op == OP_SCAN && operand(first, 0) == operand(second, 0) &&
         first->attributes.size == second->attributes.size &&
         first->attributes.reverse == second->attributes.reverse && !first->attributes.recompute &&
         !second->attributes.recompute;
}

static void mark_sources(Module *module, const Node *node, NodeMap *is_needed) {
  NodeList captures = captured_values(module, node);
  const NodeList *lists[] = {&node->operands, &captures};
  for (int list = 0; list < COUNT_OF(lists); list++) {
    for (int index = 0; index < lists[list]->count; index++) {
      Node *value = lists[list]->items[index];
      map_node(is_needed, value->op == OP_RESULT ? value->owner : value, value);
    }
  }
}

// Moves what `second` needs ahead of `first`, unless it needs `first` itself.
static bool make_independent(Module *module, Node *first, const Node *second) {
  NodeMap is_needed = {.arena = arena_create()};
  for (const Node *node = second; node != first; node = node->previous)
    if (node == second || lookup_node(&is_needed, node) != NULL) mark_sources(module, node, &is_needed);
  bool is_independent = lookup_node(&is_needed, first) == NULL;
  for (Node *node = first->next, *next = NULL; is_independent && node != second; node = next) {
    next = node->next;
    if (lookup_node(&is_needed, node) == NULL) continue;
    unlink_node(node);
    link_node(first->region, first, node);
  }
  arena_destroy(is_needed.arena);
  return is_independent;
}

static void absorb(Module *module, Node *loop, Node *other) {
  Builder outside = builder_before(module, loop), inside = builder_in_body(&outside, loop, 0);
  const Region *body = other->bodies[0];
  int carry_count = (int)other->attributes.count;
  NodeMap copies = {.arena = arena_create()};
  map_node(&copies, loop_index(other), loop_index(loop));
  for (int index = 1; index < other->operands.count; index++)
    map_node(&copies, body->arguments.items[index],
             (index <= carry_count ? add_carry : add_slice)(&outside, loop, operand(other, index)));
  copy_nodes(&inside, body, &copies);
  for (int index = 0; index < body->yields.count; index++) {
    Node *value = copy_of(&copies, body->yields.items[index]), *old = other->results.items[index];
    old->replacement = index < carry_count
                           ? set_next(loop, copy_of(&copies, body->arguments.items[1 + index]), value)
                           : add_stack(&outside, loop, value);
    old->replacement->type = old->type;
  }
  unlink_node(other);
  arena_destroy(copies.arena);
}

static Node *merge_with_earlier(Builder *builder, Node *loop, void *context) {
  (void)context;
  if (loop->op != OP_SCAN) return NULL;
  Node *earlier = loop->previous;
  while (earlier != NULL && earlier->body_count == 0) earlier = earlier->previous;
  if (earlier != NULL && run_alike(earlier, loop) && make_independent(builder->module, earlier, loop))
    absorb(builder->module, earlier, loop);
  return NULL;
}

void merge_loops(Module *module, const PassOptions *options) {
  if (options->is_for_gpu) rewrite_module(module, merge_with_earlier, NULL);
}
