// Some values must land in a given place: outputs, state, carries, stacks and the pieces of a concatenation.
// Each gets a copy node whose home is that place. The copy then joins the kernel that makes the value, and
// costs a store.
#include "ir/op_table.h"
#include "passes/fusion.h"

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

static void place_loop(Fusion *fusion, Node *loop, Nesting nesting) {
  if (nesting.loop_depth == MAX_LOOP_DEPTH) {
    node_error(fusion->module, loop, "loops nest more than %d deep", MAX_LOOP_DEPTH);
    return;
  }
  Region *body = loop->bodies[0];
  Nesting inside = {nesting.control_depth + 1, nesting.loop_depth + 1};
  int carry_count = (int)loop->attributes.count;
  store_operand(fusion, loop, 0, nesting);
  give_buffer(fusion, body->arguments.items[0], nesting);
  for (int index = 1; index < loop->operands.count; index++) {
    const Node *argument = body->arguments.items[index];
    if (index <= carry_count) {
      Address carry = give_buffer(fusion, loop->results.items[index - 1], nesting);
      copy_operand(fusion, loop, index, nesting)->home = carry;
      settle(fusion, argument, carry);
    } else {
      if (is_stored_as_bf16(operand(loop, index)))
        copy_operand(fusion, loop, index, nesting);  // Slices are f32.
      store_operand(fusion, loop, index, nesting);
      settle(fusion, argument,
             in_each_round(give_buffer(fusion, behind_aliases(operand(loop, index)), nesting), argument,
                           nesting));
    }
  }
  // A concatenation can be assembled right in its stack, which the body must know before it is placed.
  bool *is_in_place = NEW_ARRAY(fusion->arena, bool, body->yields.count);
  for (int index = carry_count; index < body->yields.count; index++) {
    const Node *item = body->yields.items[index];
    is_in_place[index] =
        item->op == OP_CONCATENATE && item->region == body && fact_of(fusion, item)->home.buffer == NULL;
    if (is_in_place[index])
      settle(fusion, item,
             in_each_round(give_buffer(fusion, loop->results.items[index], nesting), item, nesting));
  }
  place_region(fusion, body, inside);
  for (int index = 0; index < body->yields.count; index++) {
    Address result = give_buffer(fusion, loop->results.items[index], nesting);
    if (index < carry_count)
      copy_yield(fusion, body, index, inside)->overwrites = result.buffer;
    else if (!is_in_place[index])
      copy_yield(fusion, body, index, inside)->home =
          in_each_round(result, body->yields.items[index], nesting);
  }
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

static Buffer *state_buffer(const Fusion *fusion, const Node *node) {
  return &fusion->schedule
              ->state[find_state(fusion->module, node->attributes.name) - fusion->module->state.items];
}

static Buffer *constant_buffer(Fusion *fusion, const Node *constant) {
  PortList *constants = &fusion->schedule->constants;
  for (int index = 0; index < constants->count; index++)
    if (same_attributes(constants->items[index].node, constant)) return constants->items[index].buffer;
  Buffer *buffer = new_buffer(fusion, constant, 0);
  buffer->is_permanent = true;
  APPEND(fusion->module->arena, *constants, (Port){constant, buffer});
  return buffer;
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
    case OP_STATE: settle(fusion, node, (Address){.buffer = state_buffer(fusion, node)}); return;
    case OP_UPDATE_STATE:
      copy_operand(fusion, node, 0, nesting)->overwrites = state_buffer(fusion, node);
      return;
    case OP_CONCATENATE: place_concatenation(fusion, node, nesting); return;
    case OP_COND: place_cond(fusion, node, nesting); return;
    case OP_SCAN:
    case OP_WHILE: place_loop(fusion, node, nesting); return;
    case OP_CONSTANT:
      if (!is_splat(node)) settle(fusion, node, (Address){.buffer = constant_buffer(fusion, node)});
      return;
    default: break;
  }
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
