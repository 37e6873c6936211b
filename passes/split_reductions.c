// Turns a large reduction over several axes into two or more small ones.
//
// A kernel gives each element of a reduction's result to one task, so a sum over a whole batch, such as a
// bias's gradient, would have few tasks that each stride through all of memory. Reducing the inner axes first
// gives many tasks that each stay in cache, and shorter sums round less. The split depends on the shape
// alone, never on the number of threads, so runs repeat.
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { SMALLEST_TO_SPLIT = 1 << 15, FEWEST_INNER_TERMS = 32 };

static Node *split_reduction(Builder *builder, Node *node, void *context) {
  (void)context;
  if (!has_trait(node, REDUCTION)) return NULL;
  Node *source = operand(node, 0);
  if (!is_static(&source->type) || element_count(&source->type) < SMALLEST_TO_SPLIT) return NULL;
  Integers outer = node->attributes.axes, inner = {0};
  int64_t inner_terms = 1;
  while (outer.count > 0 && inner_terms < FEWEST_INNER_TERMS)
    inner_terms *= size_of(source, (int)outer.items[--outer.count]);
  if (inner_terms * element_count(&node->type) == element_count(&source->type)) return NULL;
  for (int index = outer.count; index < node->attributes.axes.count; index++)
    append_integer(&inner, node->attributes.axes.items[index]);
  Node *partial = BUILD(builder, node->op, INFERRED, ATTRIBUTES(.axes = inner), source);
  return BUILD(builder, node->op, INFERRED, ATTRIBUTES(.axes = outer), partial);
}

void split_reductions(Module *module, const PassOptions *options) {
  (void)options;
  bool changed = true;
  while (changed) changed = rewrite_module(module, split_reduction, NULL);
}
