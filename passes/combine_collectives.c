// Lets all-reduces travel together, and starts each as early as it can.
//
// A network takes far longer over hundreds of small sums than over a few large ones, and a sum that starts
// only when it is needed leaves the device idle. All-reduces that follow one another, with none of them used
// before the last, are a family: a batch norm's moments, or all the gradients. A family is cut into a few
// bundles of about equal size, in the order in which its values are ready, and each bundle moves up to just
// after its last value. The order is the graph's, and so the same on every replica.
//
// Expects: static sizes. Ensures: each all_reduce has a `bundle`.
#include <stdlib.h>

#include "ir/rewrite.h"
#include "passes/passes.h"

enum { MOST_BUNDLES = 4, FEWEST_ELEMENTS = 1 << 18 };

typedef struct {
  Node *node, *maker;  // An all_reduce, and the node that makes its operand.
  int ready, position;
} Member;

typedef struct {
  Arena *arena;
  NodeMap positions, in_family;
  LIST(Member) family;
  int64_t bundle_count;
} Combiner;

static int by_readiness(const void *left, const void *right) {
  const Member *first = left, *second = right;
  return first->ready != second->ready ? first->ready - second->ready : first->position - second->position;
}

static void make_bundle(Combiner *combiner, const Member *members, int count) {
  combiner->bundle_count++;
  Node *previous = members[count - 1].maker;
  // Bundles that are ready at once keep their order.
  while (previous->next->op == OP_ALL_REDUCE && previous->next->attributes.bundle != 0)
    previous = previous->next;
  for (int index = 0; index < count; index++) {
    Node *node = members[index].node;
    node->attributes.bundle = combiner->bundle_count;
    unlink_node(node);
    link_node(previous->region, previous->next, node);
    previous = node;
  }
}

static void close_family(Combiner *combiner) {
  Member *members = combiner->family.items;
  int count = combiner->family.count;
  if (count == 0) return;
  qsort(members, (size_t)count, sizeof *members, by_readiness);
  int64_t left = 0;
  for (int index = 0; index < count; index++) {
    left += element_count(&members[index].node->type);
    members[index].node->attributes.bundle = 0;
    map_node(&combiner->in_family, members[index].node, NULL);
  }
  int64_t bundles = larger(1, smaller(MOST_BUNDLES, left / FEWEST_ELEMENTS));
  for (int first = 0, end = 0; first < count; first = end, bundles--) {
    int64_t taken = 0;
    do taken += element_count(&members[end++].node->type);
    while (end < count && (bundles == 1 || taken * bundles < left || left - taken < FEWEST_ELEMENTS / 2));
    make_bundle(combiner, members + first, end - first);
    left -= taken;
  }
  combiner->family.count = 0;
}

static bool any_in_family(const Combiner *combiner, NodeList values) {
  for (int index = 0; index < values.count; index++)
    if (lookup_node(&combiner->in_family, values.items[index]) != NULL) return true;
  return false;
}

static void combine_in_entry(Module *module, Combiner *combiner, const Region *entry) {
  int position = 0;
  FOR_EACH_NODE (node, entry) {
    map_node(&combiner->positions, node, arena_copy(combiner->arena, &position, sizeof position));
    if (combiner->family.count > 0 &&
        (any_in_family(combiner, node->operands) || any_in_family(combiner, captured_values(module, node))))
      close_family(combiner);
    if (node->op == OP_ALL_REDUCE) {
      Node *value = operand(node, 0), *maker = value->op == OP_RESULT ? value->owner : value;
      APPEND(combiner->arena, combiner->family,
             (Member){node, maker, *(int *)lookup_node(&combiner->positions, maker), position});
      map_node(&combiner->in_family, node, node);
    }
    position++;
  }
  close_family(combiner);
}

static bool has_all_reduce(const Region *entry) {
  FOR_EACH_NODE (node, entry) {
    if (node->op == OP_ALL_REDUCE) return true;
  }
  return false;
}

void combine_collectives(Module *module, const PassOptions *options) {
  (void)options;
  for (int index = 0; index < module->entries.count; index++) {
    if (!has_all_reduce(module->entries.items[index].body)) continue;
    Arena *arena = arena_create();
    Combiner combiner = {arena, .positions = {.arena = arena}, .in_family = {.arena = arena}};
    combine_in_entry(module, &combiner, module->entries.items[index].body);
    arena_destroy(arena);
  }
}
