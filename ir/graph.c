#include "ir/graph.h"

#include <string.h>

#include "ir/op_table.h"

Module *module_create(Arena *arena, Diagnostics *diagnostics) {
  Module *module = NEW(arena, Module);
  *module = (Module){.arena = arena, .diagnostics = diagnostics, .sizes = {.arena = arena}};
  return module;
}

Region *add_entry(Module *module, const char *name, int bucket) {
  Region *body = NEW(module->arena, Region);
  APPEND(module->arena, module->entries, (Entry){name, bucket, body});
  return body;
}

Entry *find_entry(const Module *module, const char *name, int bucket) {
  for (int index = 0; index < module->entries.count; index++) {
    Entry *entry = &module->entries.items[index];
    if (entry->bucket == bucket && same_string(entry->name, name)) return entry;
  }
  return NULL;
}

StateSlot *find_state(const Module *module, const char *name) {
  for (int index = 0; index < module->state.count; index++)
    if (same_string(module->state.items[index].name, name)) return &module->state.items[index];
  return NULL;
}

Node *create_node(Module *module, Opcode op, Type type) {
  Node *node = NEW(module->arena, Node);
  node->op = op;
  node->id = module->node_count++;
  node->type = type;
  node->scope = "";
  return node;
}

Region *add_body(Module *module, Node *node) {
  Region *body = NEW(module->arena, Region);
  body->owner = node;
  node->bodies[node->body_count++] = body;
  return body;
}

static Node *create_part(Module *module, Opcode op, Type type, Node *owner, Region *region) {
  Node *part = create_node(module, op, type);
  part->owner = owner;
  part->region = region;
  part->scope = owner->scope;
  part->location = owner->location;
  return part;
}

Node *add_argument(Module *module, Region *body, Type type) {
  Node *argument = create_part(module, OP_ARGUMENT, type, body->owner, body);
  APPEND(module->arena, body->arguments, argument);
  return argument;
}

Node *add_result(Module *module, Node *node, Type type) {
  Node *result = create_part(module, OP_RESULT, type, node, node->region);
  APPEND(module->arena, node->results, result);
  return result;
}

void link_node(Region *region, Node *next, Node *node) {
  node->region = region;
  node->next = next;
  node->previous = next != NULL ? next->previous : region->last;
  *(node->previous != NULL ? &node->previous->next : &region->first) = node;
  *(next != NULL ? &next->previous : &region->last) = node;
  for (int index = 0; index < node->results.count; index++) node->results.items[index]->region = region;
}

void unlink_node(Node *node) {
  *(node->previous != NULL ? &node->previous->next : &node->region->first) = node->next;
  *(node->next != NULL ? &node->next->previous : &node->region->last) = node->previous;
}

void insert_into_list(Arena *arena, NodeList *list, int position, Node *node) {
  APPEND(arena, *list, node);
  for (int index = list->count - 1; index > position; index--) list->items[index] = list->items[index - 1];
  list->items[position] = node;
}

void remove_from_list(NodeList *list, int position) {
  for (int index = position + 1; index < list->count; index++) list->items[index - 1] = list->items[index];
  list->count--;
}

int position_in_list(const NodeList *list, const Node *node) {
  for (int index = 0; index < list->count; index++)
    if (list->items[index] == node) return index;
  return -1;
}

const char *op_name(Opcode op) { return op_table[op].name; }

bool has_trait(const Node *node, int traits) { return (op_table[node->op].traits & traits) != 0; }

const char *precision_name(Precision precision) {
  return precision == PRECISION_TF32 ? "tf32" : precision == PRECISION_BF16 ? "bf16" : "f32";
}

bool is_splat(const Node *node) { return node->op == OP_CONSTANT && node->attributes.data == NULL; }

bool is_splat_of(const Node *node, double value) { return is_splat(node) && node->attributes.value == value; }

bool is_inside(const Node *node, const Region *region) {
  for (const Region *around = node->region; around != NULL;
       around = around->owner ? around->owner->region : NULL)
    if (around == region) return true;
  return false;
}

#define KEY_PLAIN(field) text_append(key, &(field), sizeof(field))
#define KEY_ROLE KEY_PLAIN
#define KEY_ALIGNMENT KEY_PLAIN
#define KEY_INTEGER KEY_PLAIN
#define KEY_SIZE KEY_PLAIN
#define KEY_NUMBER KEY_PLAIN
#define KEY_FLAG KEY_PLAIN
#define KEY_STRING(field) text_append(key, (field) ? (field) : "", (field) ? strlen(field) + 1 : 1)
#define KEY_INTEGERS(field) \
  (KEY_PLAIN((field).count), text_append(key, (field).items, 8 * (size_t)(field).count))
#define KEY_DATA(field) text_append(key, field, (field) ? 4 * (size_t)element_count(&node->type) : 0)

void append_attribute_key(Text *key, const Node *node) {
#define ATTRIBUTE(name, kind) KEY_##kind(node->attributes.name);
#include "ir/attributes.def"
#undef ATTRIBUTE
}

bool same_attributes(const Node *left, const Node *right) {
  Arena *arena = arena_create();
  Text left_key = text_create(arena), right_key = text_create(arena);
  append_attribute_key(&left_key, left);
  append_attribute_key(&right_key, right);
  bool same =
      left_key.length == right_key.length && memcmp(left_key.bytes, right_key.bytes, left_key.length) == 0;
  arena_destroy(arena);
  return same;
}

void *lookup_node(const NodeMap *map, const Node *node) {
  return node->id < map->capacity ? map->values[node->id] : NULL;
}

void map_node(NodeMap *map, const Node *node, void *value) {
  if (node->id >= map->capacity) {
    int capacity = node->id + node->id / 2 + 64;
    void **values = NEW_ARRAY(map->arena, void *, capacity);
    for (int index = 0; index < map->capacity; index++) values[index] = map->values[index];
    map->values = values;
    map->capacity = capacity;
  }
  map->values[node->id] = value;
}
