// Chooses between storing an elementwise value and computing it again in each kernel that uses it.
//
// A value that follows from one large tensor by a little arithmetic, such as a normalised or activated one,
// is computed again: that reads no more memory than loading it would, and its forward pass leaves nothing to
// keep.
#include "ir/masks.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/fusion.h"
#include "passes/staging.h"

// Costs are in vector instructions.
enum {
  COST_OF_A_ROUND_TRIP = 40,  // Through memory, for one vector.
  MOST_COST_IN_WINDOWS = 3,
  MOST_COST_TO_REPACK = 10,
  WIDE_PRODUCT = 512,  // Columns beyond which a product's left operand is read several times.
  MOST_LOADS = 20,     // Keeps the widest expression within a kernel's arguments.
};

// What computing a value from the roots takes.
typedef struct {
  int cost, loads;
  int large_loads;  // Not through a broadcast.
  bool has_iota;
} Effort;

// A permutation's third operand serves its gradient alone.
static int evaluated_operands(const Node *node) { return node->op == OP_GATHER ? 2 : node->operands.count; }

static void measure(Fusion *fusion, const Node *node, bool is_large, Effort *effort) {
  effort->has_iota |= node->op == OP_IOTA;
  if (is_large) effort->cost += instruction_count(node);
  is_large &= node->op != OP_BROADCAST;
  for (int index = 0; index < evaluated_operands(node); index++) {
    Fact *fact = fact_of(fusion, operand(node, index));
    if (fact->visits[is_large] == fusion->walk) continue;
    fact->visits[is_large] = fusion->walk;
    effort->loads += fact->is_root;
    effort->large_loads += fact->is_root && is_large;
    if (!fact->is_root) measure(fusion, operand(node, index), is_large, effort);
  }
}

static bool is_seen_through(const Fact *mask) {
  return mask->hides_lines && !mask->is_spread && !mask->is_windowed;
}

static void note_use(Fusion *fusion, const Node *user, int index) {
  const Node *value = operand(user, index);
  Fact *fact = fact_of(fusion, value), *user_fact = fact_of(fusion, user);
  fact->is_spread |= value->region != user->region;
  fact->is_repacked |= user->op == OP_DOT && size_of(user, user->type.rank - 1) > WIDE_PRODUCT;
  fact->hides_lines |= !fusion->is_for_gpu && user->op == OP_DOT && index == 0 &&
                       masks_whole_lines(value, INTEGERS(value->type.rank - 1));
  // Views may overlap, so it is what lies beneath them that is stored for the windows.
  bool masks_a_view =
      !fusion->is_for_gpu && user_fact->is_windowed && is_mask(user) && index == 1 && has_trait(value, VIEW);
  if (!(has_trait(user, VIEW) || is_seen_through(user_fact) || masks_a_view) || user_fact->is_root) {
    fact->uses++;
    return;
  }
  bool grows = element_count(&user->type) >= 2 * element_count(&value->type);
  fact->uses += user_fact->uses;
  fact->is_spread |= user_fact->is_spread || (grows && user->op == OP_BROADCAST);
  fact->is_windowed |=
      user_fact->is_windowed ||
      (user->op == OP_GATHER && 4 * element_count(&user->type) > 5 * element_count(&value->type));
  fact->is_repacked |= user_fact->is_repacked;
}

static void note_uses(Fusion *fusion, const Region *region) {
  for (const Node *node = region->last; node != NULL; node = node->previous) {
    for (int body = 0; body < node->body_count; body++) note_uses(fusion, node->bodies[body]);
    for (int index = 0; index < evaluated_operands(node); index++) note_use(fusion, node, index);
  }
}

// Such as whether this is the first round.
static bool tests_the_index(const Node *node) {
  const Node *loop = node->region->owner;
  return node->type.element == BOOL && is_stepwise(loop) && operand(node, 0) == loop_index(loop) &&
         !is_inside(operand(node, node->operands.count - 1), node->region);
}

static bool is_worth_storing(Fusion *fusion, const Node *node, const Fact *fact) {
  if (tests_the_index(node)) return false;  // It would take a launch in each round.
  if (node->type.element == F32 && is_unfused(fusion, node)) return true;
  Effort effort = {0};
  fusion->walk++;
  measure(fusion, node, true, &effort);
  if (effort.loads > MOST_LOADS) return true;
  // Kernels turn index arithmetic into addresses and masks, which they could not do with loaded indices.
  if (node->type.element != F32 && effort.has_iota && effort.large_loads == 0 &&
      effort.cost <= COST_OF_A_ROUND_TRIP)
    return false;
  if (is_seen_through(fact)) return false;
  if (fact->is_spread) return true;
  int most_cost = COST_OF_A_ROUND_TRIP;
  if (fact->is_windowed)
    most_cost = MOST_COST_IN_WINDOWS;
  else if (fact->is_repacked)
    most_cost = MOST_COST_TO_REPACK;
  else if (fact->uses <= 1)
    return false;
  return effort.large_loads > 1 || effort.cost > most_cost;
}

static void choose_in_region(Fusion *fusion, const Region *region) {
  FOR_EACH_NODE (node, region) {
    for (int body = 0; body < node->body_count; body++) choose_in_region(fusion, node->bodies[body]);
    Fact *fact = fact_of(fusion, node);
    if (has_trait(node, ELEMENTWISE) && !fact->is_root && fact->uses > 0 && !reads_a_stage(node))
      fact->is_root = is_worth_storing(fusion, node, fact);
  }
}

void choose_roots(Fusion *fusion, Region *entry) {
  note_uses(fusion, entry);
  choose_in_region(fusion, entry);
}
