// Many pretrained models are published as f32 that was widened from f16. Such weights are stored as f16
// again, and widened as products load them. No result changes by a bit, and a decoder, whose every step reads
// all its weights, waits for half as much memory. A product of many rows waits for arithmetic, which widening
// adds to.
#include "base/f16.h"
#include "base/map.h"
#include "ir/rewrite.h"
#include "ir/schedule.h"
#include "passes/fixed_values.h"

enum { FEWEST_ELEMENTS = 1 << 14 };  // Fewer stay in cache, and are not worth a kernel of their own.
enum { MOST_ROWS = 16 };

// By their elements, since all the packs of a weight must agree or it would be stored twice.
static void **wide_use_of(Map *wide_uses, const Node *pack) {
  const float *elements = constant_elements(pack);
  return map_slot(wide_uses, (const void *)&elements, sizeof elements);
}

static Node *note_wide_use(Builder *builder, Node *node, void *wide_uses) {
  (void)builder;
  if (node->op == OP_DOT && element_count(&node->type) > MOST_ROWS * size_of(node, node->type.rank - 1))
    *wide_use_of(wide_uses, operand(node, 1)) = node;
  return NULL;
}

static Node *narrow_pack(Builder *builder, Node *node, void *wide_uses) {
  (void)builder;
  const float *elements = node->op == OP_PACK ? constant_elements(node) : NULL;
  int64_t count = elements != NULL ? element_count(&node->type) : 0, exact = 0;
  if (count < FEWEST_ELEMENTS || *wide_use_of(wide_uses, node) != NULL) return NULL;
  while (exact < count && exact_f16(elements[exact]) != NOT_AN_F16) exact++;
  node->attributes.f16 = exact == count;
  return NULL;
}

void narrow_weights(Module *module) {
  Map wide_uses = {.arena = module->arena};
  rewrite_module(module, note_wide_use, &wide_uses);
  rewrite_module(module, narrow_pack, &wide_uses);
}
