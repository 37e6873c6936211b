// Some values must land in a given place: outputs, state, carries, stacks and the pieces of a concatenation.
// Each gets a copy node whose home is that place. The copy then joins the kernel that makes the value, and
// costs a store.
//
// Most carries are overwritten in place. One that is stacked has a history instead: each round reads one slot
// and writes the next, and its stacks are runs of those slots. So has one that a product reads, since
// some blocks of the product still read it while others store its next value.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/fusion.h"
#include "passes/passes.h"

enum { CHUNK_BYTES = 16 };  // A GPU's product needs its operands aligned to this.

// Regions inside `control_depth` control steps, `loop_depth` of which are loops.
typedef struct {
  int control_depth, loop_depth;
} Nesting;

static Fact *insert_copy(Fusion *fusion, Builder builder, Node **use, Nesting nesting) {
  if (*(*use)->scope != '\0') builder.scope = (*use)->scope;
  *use = BUILD(&builder, OP_COPY, INFERRED, NO_ATTRIBUTES, *use);
  Fact *fact = fact_of(fusion, *use);
  fact->is_root = true;
  fact->depth = nesting.control_depth;
  return fact;
}

static Fact *copy_operand(Fusion *fusion, Node *user, int index, Nesting nesting) {
  return insert_copy(fusion, builder_before(fusion->module, user), &user->operands.items[index], nesting);
}

static Fact *copy_yield(Fusion *fusion, Region *body, int index, Nesting nesting) {
  Builder builder = builder_at_end(fusion->module, body);
  builder.scope = body->owner->scope;
  return insert_copy(fusion, builder, &body->yields.items[index], nesting);
}

// Views, constants and index arithmetic are better computed by their other users than loaded.
static void store_operand(Fusion *fusion, Node *user, int index, Nesting nesting) {
  Node *value = operand(user, index);
  if (has_trait(value, ELEMENTWISE) && value->type.element == F32) fact_of(fusion, value)->is_root = true;
  if (!fact_of(fusion, value)->is_root) copy_operand(fusion, user, index, nesting);
}

static Address give_buffer(Fusion *fusion, const Node *value, Nesting nesting) {
  Fact *fact = fact_of(fusion, value);
  fact->is_root = true;
  // A sequence may come from outside the region in hand.
  int depth = value->owner != NULL ? nesting.control_depth : fact->depth;
  if (fact->home.buffer == NULL) fact->home.buffer = new_buffer(fusion, value, depth);
  return fact->home;
}

static void settle(Fusion *fusion, const Node *value, Address home) {
  fact_of(fusion, value)->is_root = true;
  fact_of(fusion, value)->home = home;
}

static Address in_each_round(Address sequence, const Node *item, Nesting nesting) {
  sequence.step[nesting.loop_depth] = ELEMENT_BYTES * element_count(&item->type);
  return sequence;
}

static void place_region(Fusion *fusion, Region *region, Nesting nesting);

// Stores `value` at `place` in the layout of `model`. A concatenation goes piece by piece, so that no kernel
// only moves it.
static void store_like(Fusion *fusion, Builder builder, Node *value, const Node *model, Address place,
                       Integers strides, Nesting nesting) {
  bool is_half = is_stored_as_bf16(model);
  if (value->op == OP_CONCATENATE && value->region == builder.region) {
    int axis = (int)value->attributes.axis;
    for (int index = 0; index < value->operands.count; index++) {
      Node *piece = operand(value, index);
      store_like(fusion, builder, piece, model, place, strides, nesting);
      place.offset +=
          (is_half ? ELEMENT_BYTES / 2 : ELEMENT_BYTES) * strides.items[axis] * size_of(piece, axis);
    }
    return;
  }
  Fact *fact = insert_copy(fusion, builder, &value, nesting);
  if (is_half) value->op = OP_ROUND;
  fact->home = place;
  fact->strides = strides;
}

// A concatenation can be assembled right where a round leaves it, which the body must know before it is
// placed.
static bool assemble_at(Fusion *fusion, const Node *loop, const Node *value, Address place) {
  if (value->op != OP_CONCATENATE || value->region != loop->bodies[0] ||
      fact_of(fusion, value)->home.buffer != NULL)
    return false;
  settle(fusion, value, place);
  return true;
}

// Where a round leaves a carry's next value, in the layout of `model`.
typedef struct {
  int carry;
  const Node *model;
  Address address;
} Place;

// A carry, or a stage of one, with a slot for each round and one more: those that a round reads and writes.
typedef struct {
  Address read, written;
} History;

typedef struct {
  Node *node;
  Nesting nesting, inside;
  LIST(Place) places;  // Of the carries that are not overwritten in place.
  bool *is_placed;     // For each yield.
} Loop;

static History start_history(Fusion *fusion, Loop *loop, int carry, const Node *held) {
  const Node *scan = loop->node;
  Builder builder = builder_before(fusion->module, loop->node);
  int64_t slot_bytes = stored_bytes(held), slots = scan->attributes.size + 1;
  Address start = {.buffer = new_buffer(fusion, held, loop->nesting.control_depth)};
  start.buffer->bytes *= slots;
  Node *first = operand(scan, 1 + carry);
  Integers strides = stored_strides(held);
  if (scan->attributes.reverse) {
    // Which slot the first round reads is known only at run time, so all get the first value.
    first =
        op_broadcast_along(&builder, first, insert_axis(first->type, 0, (Axis){slots, NULL}), INTEGERS(0));
    Integers each_slot = INTEGERS(slot_bytes / (is_stored_as_bf16(held) ? ELEMENT_BYTES / 2 : ELEMENT_BYTES));
    for (int axis = 0; axis < strides.count; axis++) append_integer(&each_slot, strides.items[axis]);
    strides = each_slot;
  }
  store_like(fusion, builder, first, held, start, strides, loop->nesting);
  start.step[loop->nesting.loop_depth] = slot_bytes;
  History history = {start, start};
  (scan->attributes.reverse ? &history.read : &history.written)->offset = slot_bytes;
  settle(fusion, held, history.read);
  return history;
}

// Stacks of `item` are those slots of a history.
static void lend_slots(Fusion *fusion, Loop *loop, const Node *item, Address slots) {
  const NodeList *yields = &loop->node->bodies[0]->yields;
  if (fusion->is_for_gpu && slots.offset % CHUNK_BYTES != 0) return;
  slots.step[loop->nesting.loop_depth] = 0;
  for (int index = (int)loop->node->attributes.count; index < yields->count; index++) {
    if (yields->items[index] != item || loop->is_placed[index]) continue;
    settle(fusion, loop->node->results.items[index], slots);
    loop->is_placed[index] = true;
  }
}

// Has each round make the next one's stages of a carry. Returns whether a product reads the carry as it is.
static bool stage_ahead(Fusion *fusion, Loop *loop, int carry) {
  const Region *body = loop->node->bodies[0];
  bool is_read = false;
  for (Node *node = body->first, *next = NULL; node != NULL; node = next) {
    next = node->next;
    is_read |= node->op == OP_DOT && operand(node, 0) == body->arguments.items[1 + carry];
    if (node->op != OP_STAGE || operand(node, 0) != body->arguments.items[1 + carry]) continue;
    is_read |= is_alias(node);
    if (is_alias(node)) continue;
    History history = start_history(fusion, loop, carry, node);
    APPEND(fusion->arena, loop->places, (Place){carry, node, history.written});
    unlink_node(node);
  }
  return is_read;
}

static void place_carry(Fusion *fusion, Loop *loop, int carry) {
  Node *node = loop->node;
  const Region *body = node->bodies[0];
  const Node *argument = body->arguments.items[1 + carry], *result = node->results.items[carry],
             *next = body->yields.items[carry];
  bool may_have_history = node->op == OP_SCAN && argument->type.rank < MAX_RANK;
  bool has_history = may_have_history && is_stepwise(node) && stage_ahead(fusion, loop, carry);
  // A reversed loop's history must be filled first, which only a saved launch repays.
  may_have_history &= fusion->is_for_gpu || !node->attributes.reverse;
  for (int index = (int)node->attributes.count; index < body->yields.count; index++)
    has_history |= may_have_history && body->yields.items[index] == argument;
  if (has_history) {
    History history = start_history(fusion, loop, carry, argument);
    if (!assemble_at(fusion, node, next, history.written))
      APPEND(fusion->arena, loop->places, (Place){carry, argument, history.written});
    lend_slots(fusion, loop, argument, history.read);
    lend_slots(fusion, loop, next, history.written);
  }
  bool is_in_place = !has_history && (node->op == OP_WHILE || count_uses(body, argument) > 0);
  loop->is_placed[carry] = !is_in_place;
  if (!is_in_place && count_uses(node->region, result) == 0) return;
  Address home = give_buffer(fusion, result, loop->nesting);
  copy_operand(fusion, node, 1 + carry, loop->nesting)->home = home;
  if (is_in_place)
    settle(fusion, argument, home);
  else
    APPEND(fusion->arena, loop->places, (Place){carry, result, home});
  if (is_in_place && next->op == OP_ADD_ROWS && operand(next, 0) == argument &&
      count_uses(body, argument) == 1) {
    settle(fusion, next, home);
    loop->is_placed[carry] = true;
  }
}

static void place_slice(Fusion *fusion, Node *loop, int index, Nesting nesting) {
  const Node *argument = loop->bodies[0]->arguments.items[index];
  if (is_stored_as_bf16(operand(loop, index))) copy_operand(fusion, loop, index, nesting);  // Slices are f32.
  store_operand(fusion, loop, index, nesting);
  Address sequence = give_buffer(fusion, behind_aliases(operand(loop, index)), nesting);
  settle(fusion, argument, in_each_round(sequence, argument, nesting));
}

static Address place_of_item(Fusion *fusion, const Loop *loop, int index) {
  Address stack = give_buffer(fusion, loop->node->results.items[index], loop->nesting);
  return in_each_round(stack, loop->node->bodies[0]->yields.items[index], loop->nesting);
}

static void place_yields(Fusion *fusion, const Loop *loop) {
  Region *body = loop->node->bodies[0];
  Builder builder = builder_at_end(fusion->module, body);
  builder.scope = loop->node->scope;
  for (int index = 0; index < loop->places.count; index++) {
    Place place = loop->places.items[index];
    store_like(fusion, builder, body->yields.items[place.carry], place.model, place.address,
               stored_strides(place.model), loop->inside);
  }
  for (int index = 0; index < body->yields.count; index++) {
    if (loop->is_placed[index]) continue;
    Fact *copy = copy_yield(fusion, body, index, loop->inside);
    if (index < loop->node->attributes.count)
      copy->overwrites = give_buffer(fusion, loop->node->results.items[index], loop->nesting).buffer;
    else
      copy->home = place_of_item(fusion, loop, index);
  }
}

static void place_loop(Fusion *fusion, Node *node, Nesting nesting) {
  if (nesting.loop_depth == MAX_LOOP_DEPTH) {
    node_error(fusion->module, node, "loops nest more than %d deep", MAX_LOOP_DEPTH);
    return;
  }
  Region *body = node->bodies[0];
  Loop loop = {.node = node,
               .nesting = nesting,
               .inside = {nesting.control_depth + 1, nesting.loop_depth + 1},
               .is_placed = NEW_ARRAY(fusion->arena, bool, body->yields.count)};
  int carry_count = (int)node->attributes.count;
  store_operand(fusion, node, 0, nesting);
  give_buffer(fusion, body->arguments.items[0], nesting);
  for (int carry = 0; carry < carry_count; carry++) place_carry(fusion, &loop, carry);
  for (int index = 1 + carry_count; index < node->operands.count; index++)
    place_slice(fusion, node, index, nesting);
  for (int index = carry_count; index < body->yields.count; index++)
    if (!loop.is_placed[index])
      loop.is_placed[index] =
          assemble_at(fusion, node, body->yields.items[index], place_of_item(fusion, &loop, index));
  place_region(fusion, body, loop.inside);
  place_yields(fusion, &loop);
}

static void place_cond(Fusion *fusion, Node *cond, Nesting nesting) {
  Nesting inside = {nesting.control_depth + 1, nesting.loop_depth};
  store_operand(fusion, cond, 0, nesting);
  for (int branch = 0; branch < 2; branch++) {
    place_region(fusion, cond->bodies[branch], inside);
    for (int index = 0; index < cond->results.count; index++) {
      Address result = give_buffer(fusion, cond->results.items[index], nesting);
      copy_yield(fusion, cond->bodies[branch], index, inside)->home = result;
    }
  }
}

static void place_concatenation(Fusion *fusion, Node *node, Nesting nesting) {
  Address place = give_buffer(fusion, node, nesting);
  Integers strides = dense_strides(&node->type);
  int axis = (int)node->attributes.axis;
  for (int index = 0; index < node->operands.count; index++) {
    Fact *piece = copy_operand(fusion, node, index, nesting);
    piece->home = place;
    piece->strides = strides;
    place.offset += ELEMENT_BYTES * strides.items[axis] * size_of(operand(node, index), axis);
  }
}

// Whether the rows' sum is all that reads a cache, and is its next value.
static bool updates_a_cache(const Fusion *fusion, const Node *sum) {
  const Node *table = operand(sum, 0);
  if (table->op != OP_STATE || find_state(fusion->module, table->attributes.name)->role != ROLE_CACHE ||
      count_uses(table->region, table) != 1)
    return false;
  for (const Node *node = sum; node != NULL; node = node->next)
    if (node->op == OP_UPDATE_STATE && same_string(node->attributes.name, table->attributes.name))
      return operand(node, 0) == sum;
  return false;
}

// The kernel finds the table where it leaves its result: a carry or a cache is there already, and any other
// is copied.
static void place_added_rows(Fusion *fusion, Node *node, Nesting nesting) {
  if (updates_a_cache(fusion, node)) settle(fusion, node, fact_of(fusion, operand(node, 0))->home);
  if (fact_of(fusion, node)->home.buffer != NULL) return;
  Address home = give_buffer(fusion, node, nesting);
  copy_operand(fusion, node, 0, nesting)->home = home;
}

static void place_update(Fusion *fusion, Node *update, Nesting nesting) {
  Buffer *state = state_buffer(fusion->schedule, update);
  const Node *value = operand(update, 0);
  bool is_there = (value->op == OP_ALL_REDUCE || value->op == OP_ADD_ROWS) &&
                  fact_of(fusion, value)->home.buffer == state;
  if (state->is_laid_out)
    settle(fusion, value, (Address){.buffer = state});
  else if (!is_there)
    copy_operand(fusion, update, 0, nesting)->overwrites = state;
}

static void place_node(Fusion *fusion, Node *node, Nesting nesting) {
  Arena *arena = fusion->module->arena;
  if (node->op == OP_OUTPUT) copy_operand(fusion, node, 0, nesting);
  switch (node->op) {
    case OP_PARAMETER:
      APPEND(arena, fusion->entry->ports, (Port){node, give_buffer(fusion, node, nesting).buffer});
      return;
    case OP_OUTPUT:
      APPEND(arena, fusion->entry->ports,
             (Port){node, give_buffer(fusion, operand(node, 0), nesting).buffer});
      return;
    case OP_STATE: settle(fusion, node, (Address){.buffer = state_buffer(fusion->schedule, node)}); return;
    case OP_UPDATE_STATE: place_update(fusion, node, nesting); return;
    case OP_ALL_REDUCE: place_all_reduce(fusion, node); return;
    case OP_CONCATENATE: place_concatenation(fusion, node, nesting); return;
    case OP_ADD_ROWS: place_added_rows(fusion, node, nesting); return;
    case OP_COND: place_cond(fusion, node, nesting); return;
    case OP_SCAN:
    case OP_WHILE: place_loop(fusion, node, nesting); return;
    case OP_CONSTANT: fact_of(fusion, node)->is_root = !is_splat(node); return;
    default: break;
  }
  if (is_kept_layout(fusion, node)) settle(fusion, node, fact_of(fusion, operand(node, 0))->home);
  if (is_alias(node)) store_operand(fusion, node, 0, nesting);
  // Storing a rounded product, and not the product, is what halves the memory.
  bool is_rounded_product = node->op == OP_ROUND && operand(node, 0)->op == OP_DOT;
  if (is_alias(node) || is_anchor(node) || node->op == OP_STAGE || is_rounded_product)
    fact_of(fusion, node)->is_root = true;
  else if (!has_trait(node, ELEMENTWISE | VIEW) && node->op != OP_IOTA)
    node_error(fusion->module, node, "%s must be lowered before fusion", op_name(node->op));
}

static void place_region(Fusion *fusion, Region *region, Nesting nesting) {
  FOR_EACH_NODE (node, region) {
    fact_of(fusion, node)->depth = nesting.control_depth;
    place_node(fusion, node, nesting);
  }
}

void place_values(Fusion *fusion, Region *entry) { place_region(fusion, entry, (Nesting){0}); }
