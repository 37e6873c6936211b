#include "ir/rewrite.h"

#include "ir/op_table.h"

static void redirect(Node **use) {
  while (*use != NULL && (*use)->replacement != NULL) *use = (*use)->replacement;
}

static void redirect_type(Type *type) {
  for (int axis = 0; axis < type->rank; axis++) redirect(&type->axes[axis].lengths);
}

static void redirect_list(NodeList *list) {
  for (int index = 0; index < list->count; index++) redirect(&list->items[index]);
}

static void redirect_types(const NodeList *list) {
  for (int index = 0; index < list->count; index++) redirect_type(&list->items[index]->type);
}

bool rewrite_region(Module *module, Region *region, Rewrite *rewrite, void *context) {
  bool changed = false;
  redirect_types(&region->arguments);
  for (Node *node = region->first, *next = NULL; node != NULL && !module->failed; node = next) {
    next = node->next;
    redirect_list(&node->operands);
    redirect_type(&node->type);
    redirect_types(&node->results);
    for (int body = 0; body < node->body_count; body++)
      changed |= rewrite_region(module, node->bodies[body], rewrite, context);
    Builder builder = builder_before(module, node);
    Node *replacement = rewrite != NULL ? rewrite(&builder, node, context) : NULL;
    if (replacement == NULL || replacement == node) continue;
    node->replacement = replacement;
    unlink_node(node);
    changed = true;
  }
  redirect_list(&region->yields);
  return changed;
}

bool rewrite_module(Module *module, Rewrite *rewrite, void *context) {
  bool changed = false;
  for (int index = 0; index < module->entries.count; index++)
    changed |= rewrite_region(module, module->entries.items[index].body, rewrite, context);
  return changed;
}

void redirect_uses(Module *module, Region *region) { rewrite_region(module, region, NULL, NULL); }

Node *copy_of(const NodeMap *copies, Node *node) {
  Node *copy = node != NULL ? lookup_node(copies, node) : NULL;
  return copy != NULL ? copy : node;
}

Type copy_type(const NodeMap *copies, Type type) {
  for (int axis = 0; axis < type.rank; axis++)
    type.axes[axis].lengths = copy_of(copies, type.axes[axis].lengths);
  return type;
}

static void copy_body(Builder *builder, const Region *original, Node *owner, NodeMap *copies) {
  Region *body = add_body(builder->module, owner);
  for (int index = 0; index < original->arguments.count; index++) {
    const Node *argument = original->arguments.items[index];
    Node *copy = add_argument(builder->module, body, copy_type(copies, argument->type));
    copy->label = argument->label;
    map_node(copies, argument, copy);
  }
  Builder inside = builder_at_end(builder->module, body);
  FOR_EACH_NODE (node, original) copy_node(&inside, node, copies);
  for (int index = 0; index < original->yields.count; index++)
    APPEND(builder->module->arena, body->yields, copy_of(copies, original->yields.items[index]));
}

Node *copy_node(Builder *builder, const Node *node, NodeMap *copies) {
  Module *module = builder->module;
  Node *copy = begin_node(builder, node->op, copy_type(copies, node->type), node->attributes);
  copy->scope = node->scope;
  copy->label = node->label;
  copy->location = node->location;
  for (int index = 0; index < node->operands.count; index++)
    APPEND(module->arena, copy->operands, copy_of(copies, operand(node, index)));
  for (int body = 0; body < node->body_count; body++) copy_body(builder, node->bodies[body], copy, copies);
  for (int index = 0; index < node->results.count; index++) {
    const Node *result = node->results.items[index];
    add_result(module, copy, copy_type(copies, result->type))->label = result->label;
    map_node(copies, result, copy->results.items[index]);
  }
  link_node(builder->region, builder->before, copy);
  map_node(copies, node, copy);
  return copy;
}

void copy_nodes(Builder *builder, const Region *region, NodeMap *copies) {
  FOR_EACH_NODE (node, region) {
    if (lookup_node(copies, node) == NULL) copy_node(builder, node, copies);
  }
}

static void collect_captures(Module *module, const Region *body, const Region *region, NodeList *captures);

static void capture_outsiders(Module *module, const Region *body, const NodeList *uses, NodeList *captures) {
  for (int index = 0; index < uses->count; index++) {
    Node *value = uses->items[index];
    if (!is_inside(value, body) && position_in_list(captures, value) < 0)
      APPEND(module->arena, *captures, value);
  }
}

static void collect_captures(Module *module, const Region *body, const Region *region, NodeList *captures) {
  FOR_EACH_NODE (node, region) {
    capture_outsiders(module, body, &node->operands, captures);
    for (int index = 0; index < node->body_count; index++)
      collect_captures(module, body, node->bodies[index], captures);
  }
  capture_outsiders(module, body, &region->yields, captures);
}

NodeList captured_values(Module *module, const Node *node) {
  NodeList captures = {0};
  for (int index = 0; index < node->body_count; index++)
    collect_captures(module, node->bodies[index], node->bodies[index], &captures);
  return captures;
}

static Node *decompose_node(Builder *builder, Node *node, void *context) {
  bool (**is_kept)(const Node *) = context;
  Decomposition *decompose = op_table[node->op].decompose;
  return decompose == NULL || (*is_kept != NULL && (*is_kept)(node)) ? NULL : decompose(builder, node);
}

void decompose_ops(Module *module, bool (*is_kept)(const Node *node)) {
  // A decomposition may itself use an op that has one.
  bool changed = true;
  while (changed) changed = rewrite_module(module, decompose_node, (void *)&is_kept);
}
