#include "codegen/kernel_key.h"

#include "base/map.h"

typedef struct {
  Text *key;
  const Kernel *kernel;
  Map numbers;  // Of the nodes met so far.
} Walk;

static void append_number(Text *key, int64_t number) { text_append(key, &number, sizeof number); }

static void append_integers(Text *key, Integers list) {
  append_number(key, list.count);
  text_append(key, list.items, sizeof list.items[0] * (size_t)list.count);
}

static int position_of_load(const Kernel *kernel, const Node *node) {
  for (int index = 0; index < kernel->loads.count; index++)
    if (kernel->loads.items[index].value == node) return index;
  return -1;
}

static void append_node(Walk *walk, const Node *node) {
  Text *key = walk->key;
  void **slot = map_slot(&walk->numbers, &node->id, sizeof node->id);
  append_number(key, *slot != NULL ? *(int64_t *)*slot : -1);
  if (*slot != NULL) return;
  *slot = arena_copy(key->arena, &(int64_t){(int64_t)walk->numbers.count}, sizeof(int64_t));
  int load = position_of_load(walk->kernel, node), member = position_in_list(&walk->kernel->members, node);
  Integers sizes = {0};
  for (int axis = 0; axis < node->type.rank; axis++) append_integer(&sizes, size_of(node, axis));
  append_integers(key, sizes);
  append_integers(key, INTEGERS(node->type.element, load, member, is_stored_as_bf16(node)));
  // Of a loaded value, only its layout matters.
  if (load >= 0 && node->op != OP_PACK) {
    append_integers(key, stored_strides(node));
    return;
  }
  append_integers(key, INTEGERS(node->op, node->operands.count));
  append_attribute_key(key, node);
  for (int index = 0; load < 0 && index < (node->op == OP_GATHER ? 2 : node->operands.count); index++)
    append_node(walk, operand(node, index));
}

void append_kernel_key(Text *key, const Kernel *kernel) {
  Walk walk = {key, kernel, {.arena = key->arena}};
  append_integers(key, INTEGERS(kernel->members.count, kernel->loads.count, kernel->stores.count));
  for (int index = 0; index < kernel->members.count; index++)
    append_node(&walk, kernel->members.items[index]);
  for (int index = 0; index < kernel->loads.count; index++) {
    append_node(&walk, kernel->loads.items[index].value);
    append_number(key, kernel->loads.items[index].is_aligned);
  }
  for (int index = 0; index < kernel->stores.count; index++) {
    append_node(&walk, kernel->stores.items[index].value);
    append_integers(key, kernel->stores.items[index].strides);
  }
}
