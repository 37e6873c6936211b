// Makes every variable one slot of the module's state, wherever it is first asked for.
//
// A step that creates a variable cannot be compiled ahead of time, yet layers and optimizers naturally ask
// for theirs on first use: in a loop's body, in a branch, beside a gradient. Here the initializers move to
// the entry point `init`, reads become plain values, and assignments travel out of loops and branches as
// carries and results.
//
// Ensures: no variable or assign; each entry point reads state first and updates it last.
#include <string.h>

#include "base/map.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
  Module *module;
  Map first_mentions;  // Name to the variable node.
  NodeList variables;  // Those nodes, in the order of the state.
  // For the entry point in hand, by variable node:
  Region *entry;
  NodeMap on_entry, current;
  Node *last_read;
} Lifter;

static Node *variable_named(const Lifter *lifter, const char *name) {
  return map_find(&lifter->first_mentions, name, strlen(name));
}

static Node *declare(Builder *builder, Node *node, void *context) {
  Lifter *lifter = context;
  Module *module = builder->module;
  if (node->op != OP_VARIABLE) return NULL;
  const char *name = node->attributes.name;
  const Node *first = variable_named(lifter, name);
  if (captured_values(module, node).count > 0) {
    node_error(module, node, "the initializer of %s uses a value of the step", name);
  } else if (first == NULL) {
    *map_slot(&lifter->first_mentions, name, strlen(name)) = node;
    APPEND(module->arena, lifter->variables, node);
    APPEND(module->arena, module->state, (StateSlot){name, node->type, node->attributes.role, node->scope});
  } else if (!same_type(&first->type, &node->type)) {
    node_error(module, node, "variable %s is asked for as %s, but was %s before", name, type_of(module, node),
               type_of(module, first));
  } else if (first->attributes.role != node->attributes.role) {
    node_error(module, node, "variable %s is asked for in two roles", name);
  }
  return NULL;
}

static Node *current_value(Lifter *lifter, const Node *variable) {
  Node *value = lookup_node(&lifter->current, variable);
  if (value == NULL) value = lookup_node(&lifter->on_entry, variable);
  if (value != NULL) return value;
  Builder builder = builder_at_end(lifter->module, lifter->entry);
  builder.before = lifter->last_read != NULL ? lifter->last_read->next : lifter->entry->first;
  builder.scope = variable->scope;
  lifter->last_read =
      build_node(&builder, OP_STATE, variable->type, ATTRIBUTES(.name = variable->attributes.name), 0, NULL);
  map_node(&lifter->on_entry, variable, lifter->last_read);
  return lifter->last_read;
}

static void collect_assigned(Lifter *lifter, const Node *owner, NodeList *assigned) {
  for (int body = 0; body < owner->body_count; body++) {
    FOR_EACH_NODE (node, owner->bodies[body]) {
      collect_assigned(lifter, node, assigned);
      Node *variable = node->op == OP_ASSIGN ? variable_named(lifter, node->attributes.name) : NULL;
      if (variable != NULL && position_in_list(assigned, variable) < 0)
        APPEND(lifter->module->arena, *assigned, variable);
    }
  }
}

static void lift_region(Lifter *lifter, Region *region);

static void lift_loop(Lifter *lifter, Node *loop, NodeList assigned) {
  Builder builder = builder_before(lifter->module, loop);
  Node **carries = NEW_ARRAY(lifter->module->arena, Node *, assigned.count);
  for (int index = 0; index < assigned.count; index++) {
    carries[index] = add_carry(&builder, loop, current_value(lifter, assigned.items[index]));
    map_node(&lifter->current, assigned.items[index], carries[index]);
  }
  lift_region(lifter, loop->bodies[0]);
  for (int index = 0; index < assigned.count; index++) {
    const Node *variable = assigned.items[index];
    map_node(&lifter->current, variable, set_next(loop, carries[index], current_value(lifter, variable)));
  }
}

static void lift_cond(Lifter *lifter, Node *cond, NodeList assigned) {
  Module *module = lifter->module;
  Node **before = NEW_ARRAY(module->arena, Node *, assigned.count);
  for (int index = 0; index < assigned.count; index++)
    before[index] = current_value(lifter, assigned.items[index]);
  for (int branch = 0; branch < 2; branch++) {
    lift_region(lifter, cond->bodies[branch]);
    for (int index = 0; index < assigned.count; index++) {
      APPEND(module->arena, cond->bodies[branch]->yields, current_value(lifter, assigned.items[index]));
      map_node(&lifter->current, assigned.items[index], before[index]);
    }
  }
  for (int index = 0; index < assigned.count; index++)
    map_node(&lifter->current, assigned.items[index], add_result(module, cond, before[index]->type));
}

static void lift_assignment(Lifter *lifter, Node *assign) {
  Module *module = lifter->module;
  const char *name = assign->attributes.name;
  const Node *variable = variable_named(lifter, name);
  if (variable == NULL)
    node_error(module, assign, "%s is assigned, but no variable has that name", name);
  else if (!same_type(&variable->type, &operand(assign, 0)->type))
    node_error(module, assign, "variable %s is %s, and cannot be assigned %s", name,
               type_of(module, variable), type_of(module, operand(assign, 0)));
  else
    map_node(&lifter->current, variable, operand(assign, 0));
}

static void lift_region(Lifter *lifter, Region *region) {
  FOR_EACH_NODE (node, region) {
    if (node->op == OP_VARIABLE || node->op == OP_ASSIGN) {
      if (node->op == OP_ASSIGN)
        lift_assignment(lifter, node);
      else
        node->replacement = current_value(lifter, variable_named(lifter, node->attributes.name));
      unlink_node(node);
      continue;
    }
    NodeList assigned = {0};
    collect_assigned(lifter, node, &assigned);
    if (node->op == OP_COND)
      lift_cond(lifter, node, assigned);
    else if (node->op == OP_SCAN || node->op == OP_WHILE)
      lift_loop(lifter, node, assigned);
    else if (assigned.count > 0)
      node_error(lifter->module, node, "the body of %s cannot assign a variable", op_name(node->op));
    else if (node->body_count > 0)
      lift_region(lifter, node->bodies[0]);
  }
}

static void lift_entry(Lifter *lifter, Region *entry) {
  lifter->entry = entry;
  lifter->on_entry = lifter->current = (NodeMap){.arena = lifter->module->arena};
  lifter->last_read = NULL;
  lift_region(lifter, entry);
  Builder builder = builder_at_end(lifter->module, entry);
  for (int index = 0; index < lifter->variables.count; index++) {
    const Node *variable = lifter->variables.items[index];
    Node *value = lookup_node(&lifter->current, variable);
    builder.scope = variable->scope;
    if (value != NULL)
      BUILD(&builder, OP_UPDATE_STATE, INFERRED, ATTRIBUTES(.name = variable->attributes.name), value);
  }
  redirect_uses(lifter->module, entry);
}

// Keys come from names (by FNV-1a), so adding a layer leaves the others' first values alone.
static int32_t hash_name(const char *name) {
  uint32_t hash = 2166136261U;
  for (; *name != '\0'; name++) hash = (hash ^ (unsigned char)*name) * 16777619U;
  return (int32_t)hash;
}

static void build_init(const Lifter *lifter) {
  Builder builder = builder_at_end(lifter->module, add_entry(lifter->module, "init", -1));
  Node *seed = op_parameter(&builder, "seed", SCALAR(I32));
  NodeMap copies = {.arena = lifter->module->arena};
  for (int index = 0; index < lifter->variables.count; index++) {
    const Node *variable = lifter->variables.items[index];
    const Region *initializer = variable->bodies[0];
    if (variable->attributes.role == ROLE_CACHE) continue;
    builder.scope = variable->scope;
    map_node(&copies, initializer->arguments.items[0],
             op_with_number(&builder, OP_HASH, seed, hash_name(variable->attributes.name)));
    copy_nodes(&builder, initializer, &copies);
    BUILD(&builder, OP_UPDATE_STATE, INFERRED, ATTRIBUTES(.name = variable->attributes.name),
          copy_of(&copies, initializer->yields.items[0]));
  }
}

void lift_variables(Module *module, const PassOptions *options) {
  (void)options;
  Lifter lifter = {.module = module, .first_mentions = {.arena = module->arena}};
  bool was_lifted = module->state.count > 0 || find_entry(module, "init", -1) != NULL;
  rewrite_module(module, declare, &lifter);
  if (was_lifted && lifter.variables.count > 0)
    node_error(module, lifter.variables.items[0],
               "a module that has state or an entry point \"init\" cannot ask for more variables");
  for (int index = 0; index < module->entries.count && !module->failed; index++)
    lift_entry(&lifter, module->entries.items[index].body);
  if (lifter.variables.count > 0 && !module->failed) build_init(&lifter);
}
