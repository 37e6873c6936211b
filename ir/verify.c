#include "ir/verify.h"

#include <string.h>

#include "base/map.h"
#include "ir/op_table.h"

// A node that has been reached, and while its region is open, how deep that lies.
typedef struct {
  const Node *node;
  int depth;  // From 1; 0 once the region has ended.
} Definition;

typedef struct {
  Module *module;
  Arena *arena;
  Definition *definitions;  // By node id.
  int depth;
  int lowest_visible_depth;  // An initializer sees nothing around it.
  Map slots, ports, updates;
} Verifier;

int body_count_of(Opcode op) {
  if (op == OP_COND) return 2;
  return op == OP_SCAN || op == OP_WHILE || op == OP_VARIABLE || op == OP_TRANSDUCER_LOSS ||
         op == OP_JOINT_SCORES;
}

// False if the name was there already.
static bool add_name(Map *names, const char *name, void *value) {
  void **slot = map_slot(names, name, strlen(name));
  if (*slot != NULL) return false;
  *slot = value;
  return true;
}

static bool fault(Module *module, const Node *node, const char *cause) {
  const char *name = node->attributes.name != NULL ? node->attributes.name : node->label;
  return node_error(module, node, "%s%s%s %s", op_name(node->op), name != NULL ? " " : "",
                    name != NULL ? name : "", cause);
}

static bool define(Verifier *verifier, const Node *node, const Region *region) {
  if (node->id < 0 || node->id >= verifier->module->node_count)
    return fault(verifier->module, node, "has an id that is not the module's");
  if (verifier->definitions[node->id].node != NULL)
    return fault(verifier->module, node, "appears twice, or shares its id");
  if (node->region != region)
    return fault(verifier->module, node, "names another region than the one that holds it");
  if (node->type.rank < 0 || node->type.rank > MAX_RANK)
    return fault(verifier->module, node, "has too many axes");
  verifier->definitions[node->id] = (Definition){node, verifier->depth};
  return true;
}

static bool check_use(const Verifier *verifier, const Node *user, const Node *value, const char *purpose) {
  const char *cause = NULL;
  if (value == NULL || value->id < 0 || value->id >= verifier->module->node_count ||
      verifier->definitions[value->id].node != value)
    cause = "is not defined before it";
  else if (verifier->definitions[value->id].depth == 0)
    cause = "belongs to a region that has ended";
  else if (verifier->definitions[value->id].depth < verifier->lowest_visible_depth)
    cause = "comes from outside the initializer";
  else if (has_trait(value, EFFECT | MANY_RESULTS))
    cause = "has no value";
  else
    return true;
  return fault(verifier->module, user,
               format_string(verifier->arena, "has %s (%s) that %s", purpose,
                             value != NULL ? op_name(value->op) : "null", cause));
}

static bool check_type(const Verifier *verifier, const Node *node) {
  for (int axis = 0; axis < node->type.rank; axis++) {
    if (size_of(node, axis) < -verifier->module->sizes.formulas.count)
      return fault(verifier->module, node, "has a size that is not the module's");
    const Node *lengths = node->type.axes[axis].lengths;
    if (lengths == NULL) continue;
    if (!check_use(verifier, node, lengths, "a lengths value")) return false;
    const Type *type = &lengths->type;
    bool is_by_row = type->rank == 1 && axis > 0 && size_of(lengths, 0) == size_of(node, 0);
    if (type->element != I32 || !(type->rank == 0 || is_by_row) || padded_axes(type).count > 0)
      return fault(verifier->module, node,
                   "has lengths that are not a dense i32 scalar, nor one for each row");
  }
  return true;
}

// Arguments or results, which may hold one another's lengths.
static bool define_parts(Verifier *verifier, const NodeList *parts, Opcode op, const Node *owner,
                         const Region *region) {
  for (int index = 0; index < parts->count; index++) {
    const Node *part = parts->items[index];
    if (part->op != op || part->owner != owner)
      return fault(verifier->module, owner, "lists an argument or result of another");
    if (!define(verifier, part, region)) return false;
  }
  for (int index = 0; index < parts->count; index++)
    if (!check_type(verifier, parts->items[index])) return false;
  return true;
}

static void hide_all(Verifier *verifier, const NodeList *nodes) {
  for (int index = 0; index < nodes->count; index++) verifier->definitions[nodes->items[index]->id].depth = 0;
}

static bool check_state_access(Verifier *verifier, Node *node) {
  const StateSlot *slot = map_find(&verifier->slots, node->attributes.name, strlen(node->attributes.name));
  if (slot == NULL) return fault(verifier->module, node, "names no state slot");
  const Node *value = node->op == OP_STATE ? node : operand(node, 0);
  if (!same_type(&slot->type, &value->type))
    return fault(verifier->module, node,
                 format_string(verifier->arena, "has the type %s, but its slot has %s",
                               type_of(verifier->module, value),
                               describe_type(&verifier->module->sizes, &slot->type)));
  return node->op == OP_STATE || add_name(&verifier->updates, slot->name, node) ||
         fault(verifier->module, node, "is the second for its slot");
}

static bool check_interface(Verifier *verifier, Node *node) {
  bool is_port = node->op == OP_PARAMETER || node->op == OP_OUTPUT;
  if (!is_port && node->op != OP_STATE && node->op != OP_UPDATE_STATE) return true;
  if (verifier->depth > 1) return fault(verifier->module, node, "is inside a body");
  if (!is_port) return check_state_access(verifier, node);
  return add_name(&verifier->ports, node->attributes.name, node) ||
         fault(verifier->module, node, "has the name of another input or output");
}

// Shape rules complete a type in place, so the node must come out of its rule as it went in.
bool verify_shape(Module *module, Node *node) {
  Type stated = node->type;
  if (!check_node(module, node)) return false;
  Type inferred = node->type;
  node->type = stated;
  if (same_type(&stated, &inferred)) return true;
  const SizeTable *sizes = &module->sizes;
  const char *has = describe_type(sizes, &stated), *gives = describe_type(sizes, &inferred);
  return fault(module, node,
               format_string(module->arena, "has the type %s, but its operands give %s%s", has, gives,
                             same_string(has, gives) ? " with other lengths" : ""));
}

static bool check_region(Verifier *verifier, const Region *region);

static bool check_bodies(Verifier *verifier, const Node *node) {
  if (node->body_count != body_count_of(node->op))
    return fault(verifier->module, node, "has the wrong number of bodies");
  int lowest_visible_depth = verifier->lowest_visible_depth;
  if (node->op == OP_VARIABLE) verifier->lowest_visible_depth = verifier->depth + 1;
  for (int index = 0; index < node->body_count; index++) {
    if (node->bodies[index]->owner != node) return fault(verifier->module, node, "has the body of another");
    if (!check_region(verifier, node->bodies[index])) return false;
  }
  verifier->lowest_visible_depth = lowest_visible_depth;
  return true;
}

static bool check_listed_node(Verifier *verifier, Node *node, const Region *region) {
  if (node->op == OP_ARGUMENT || node->op == OP_RESULT)
    return fault(verifier->module, node, "stands among a region's nodes");
  if (node->results.count > 0 && !has_trait(node, MANY_RESULTS))
    return fault(verifier->module, node, "cannot have results");
  for (int index = 0; index < node->operands.count; index++)
    if (!check_use(verifier, node, operand(node, index), "an operand")) return false;
  if (!check_bodies(verifier, node) || !define(verifier, node, region)) return false;
  return check_type(verifier, node) && define_parts(verifier, &node->results, OP_RESULT, node, region) &&
         verify_shape(verifier->module, node) && check_interface(verifier, node);
}

static bool check_region(Verifier *verifier, const Region *region) {
  verifier->depth++;
  if (!define_parts(verifier, &region->arguments, OP_ARGUMENT, region->owner, region)) return false;
  const Node *previous = NULL;
  FOR_EACH_NODE (node, region) {
    if (node->previous != previous)
      return fault(verifier->module, node, "does not point back to the node before it");
    if (!check_listed_node(verifier, node, region)) return false;
    previous = node;
  }
  if (region->last != previous)
    return fault(verifier->module, previous != NULL ? previous : region->last,
                 "and its region disagree on which node is last");
  for (int index = 0; index < region->yields.count; index++)
    if (!check_use(verifier, region->owner, region->yields.items[index], "a yield")) return false;

  hide_all(verifier, &region->arguments);
  FOR_EACH_NODE (node, region) {
    verifier->definitions[node->id].depth = 0;
    hide_all(verifier, &node->results);
  }
  verifier->depth--;
  return true;
}

static bool module_fault(const Verifier *verifier, const char *what, const char *name, const char *cause) {
  verifier->module->failed = true;
  return report_error(verifier->module->diagnostics, NOWHERE, "%s %s %s", what, name, cause);
}

static bool check_slots(Verifier *verifier) {
  for (int index = 0; index < verifier->module->state.count; index++) {
    StateSlot *slot = &verifier->module->state.items[index];
    if (!add_name(&verifier->slots, slot->name, slot))
      return module_fault(verifier, "state slot", slot->name, "appears twice");
    if (!is_static(&slot->type) || padded_axes(&slot->type).count > 0)
      return module_fault(verifier, "state slot", slot->name, "is not static and dense");
  }
  return true;
}

static bool check_entries(Verifier *verifier) {
  const Module *module = verifier->module;
  for (int index = 0; index < module->entries.count; index++) {
    const Entry *entry = &module->entries.items[index];
    if (find_entry(module, entry->name, entry->bucket) != entry)
      return module_fault(verifier, "entry point", entry->name, "appears twice for one bucket");
    if (entry->body->owner != NULL || entry->body->arguments.count > 0 || entry->body->yields.count > 0)
      return module_fault(verifier, "entry point", entry->name, "has an owner, arguments or yields");
    verifier->ports = verifier->updates = (Map){.arena = verifier->arena};
    if (!check_region(verifier, entry->body)) return false;
  }
  return true;
}

bool verify_module(Module *module) {
  if (module->failed) return false;
  Arena *arena = arena_create();
  Verifier verifier = {.module = module,
                       .arena = arena,
                       .definitions = NEW_ARRAY(arena, Definition, module->node_count),
                       .slots = {.arena = arena}};
  bool is_sound = check_slots(&verifier) && check_entries(&verifier);
  arena_destroy(arena);
  return is_sound;
}
