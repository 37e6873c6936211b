// Finds where values that follow from weights and tables alone meet values that do not, and makes them
// constants: folded kernels, projected positions and the like. A pack or stage stays, with a constant as its
// operand, which the program's image then holds in that layout.
//
// All entry points and buckets share one copy of each. A bucket's positions are a run of the longest one's,
// so that is shared too.
#include "passes/fixed_values.h"

#include <string.h>

#include "base/map.h"
#include "ir/ops.h"
#include "ir/rewrite.h"
#include "passes/staging.h"

typedef struct {
  FixedValues *values;
  Builder builder;  // At the recipe's end.
  NodeMap copies;   // In the recipe, of each node that is fixed.
  NodeMap has_data, is_visited;
  NodeMap numbers;  // Of the copies that are outputs.
  Map known;        // From what a copy computes to the copy.
} Finder;

static bool can_be_fixed(const Module *module, const Node *node) {
  if (node->op == OP_STATE) return is_fixed_role(find_state(module, node->attributes.name)->role);
  return node->op != OP_PARAMETER && node->body_count == 0 && !has_trait(node, EFFECT | TILED);
}

// The recipe's target chooses its own layouts.
static Node *copy_to_recipe(Finder *finder, const Node *node) {
  Builder *builder = &finder->builder;
  Arena *arena = builder->module->arena;
  NodeList operands = {0};
  for (int index = 0; index < node->operands.count; index++)
    APPEND(arena, operands, lookup_node(&finder->copies, operand(node, index)));
  Node plain = {.op = node->op, .type = node->type, .attributes = node->attributes};
  if (node->op == OP_PACK || node->op == OP_STAGE) {
    if (node->attributes.mantissa != PRECISION_BF16) return lookup_node(&finder->copies, operand(node, 0));
    plain = (Node){.op = OP_ROUND, .type = node->type};
  }
  if (node->op == OP_DOT) plain.attributes = ATTRIBUTES(.equation = node->attributes.equation);

  Text key = text_create(arena_create());
  int header[] = {plain.op, plain.type.element, plain.type.rank};
  text_append(&key, header, sizeof header);
  text_append(&key, plain.type.axes, sizeof(Axis) * (size_t)plain.type.rank);
  text_append(&key, operands.items, sizeof(Node *) * (size_t)operands.count);
  append_attribute_key(&key, &plain);
  void **copy = map_slot(&finder->known, key.bytes, key.length);
  arena_destroy(key.arena);
  builder->scope = node->scope;
  if (*copy == NULL)
    *copy = build_node(builder, plain.op, plain.type, plain.attributes, operands.count, operands.items);
  return *copy;
}

static void add_output(Finder *finder, const Node *value) {
  FixedValues *values = finder->values;
  Arena *arena = values->module->arena;
  Node *copy = lookup_node(&finder->copies, value);
  if (lookup_node(&finder->numbers, copy) == NULL) {
    map_node(&finder->numbers, copy, arena_copy(arena, &values->outputs.count, sizeof(int)));
    const char *name = format_string(arena, "%d", values->outputs.count);
    op_output(&finder->builder, name, copy);
    APPEND(arena, values->outputs, name);
    APPEND(arena, values->types, value->type);
  }
  map_node(&values->numbers, value, lookup_node(&finder->numbers, copy));
}

// For a value that something reads at run time.
static void require(Finder *finder, Node *value) {
  if (lookup_node(&finder->has_data, value) == NULL || lookup_node(&finder->is_visited, value) != NULL)
    return;
  map_node(&finder->is_visited, value, value);
  bool is_free =
      value->op == OP_CONSTANT || value->op == OP_BROADCAST || value->op == OP_PACK || reads_a_stage(value);
  if (value->type.element == F32 && !is_free)
    add_output(finder, value);
  else
    for (int index = 0; index < value->operands.count; index++) require(finder, operand(value, index));
}

static void require_all(Finder *finder, const NodeList *values) {
  for (int index = 0; index < values->count; index++) require(finder, values->items[index]);
}

static void find_in_region(Finder *finder, const Region *region) {
  FOR_EACH_NODE (node, region) {
    bool is_fixed = can_be_fixed(finder->values->module, node);
    bool has_data = node->op == OP_STATE || node->attributes.data != NULL;
    for (int index = 0; index < node->operands.count; index++) {
      is_fixed &= lookup_node(&finder->copies, operand(node, index)) != NULL;
      has_data |= lookup_node(&finder->has_data, operand(node, index)) != NULL;
    }
    if (is_fixed) map_node(&finder->copies, node, copy_to_recipe(finder, node));
    if (is_fixed && has_data) map_node(&finder->has_data, node, node);
    if (!is_fixed) require_all(finder, &node->operands);
    for (int body = 0; body < node->body_count; body++) find_in_region(finder, node->bodies[body]);
  }
  require_all(finder, &region->yields);
}

FixedValues find_fixed_values(Module *module) {
  Arena *arena = arena_create();
  FixedValues values = {module, module_create(module->arena, module->diagnostics),
                        .numbers = {.arena = module->arena}};
  Finder finder = {.values = &values,
                   .builder = builder_at_end(values.recipe, add_entry(values.recipe, FIXED_VALUES_ENTRY, -1)),
                   .known = {.arena = arena}};
  finder.copies = finder.has_data = finder.is_visited = finder.numbers = (NodeMap){.arena = arena};
  for (int index = 0; index < module->state.count; index++)
    if (is_fixed_role(module->state.items[index].role))
      APPEND(module->arena, values.recipe->state, module->state.items[index]);
  int kept = 0;
  for (int index = 0; index < module->entries.count; index++) {
    Entry entry = module->entries.items[index];
    if (same_string(entry.name, "init")) continue;
    module->entries.items[kept++] = entry;
    find_in_region(&finder, entry.body);
  }
  module->entries.count = kept;
  arena_destroy(arena);
  return values;
}

// Where a value's elements are: from `first_row` on, in the output `holder`.
typedef struct {
  int holder;
  int64_t first_row;
} Home;

typedef struct {
  const FixedValues *values;
  const float *const *elements;
  Home *homes;
  NodeMap is_laid_out;
} Replacer;

// -1 if the rows of `part` are no run of those of `whole`.
static int64_t find_rows(const Replacer *replacer, int part, int whole) {
  Type type = replacer->values->types.items[part], longer = replacer->values->types.items[whole];
  if (type.rank < 2 || longer.rank != type.rank) return -1;
  int64_t rows = type.axes[0].size, spare_rows = longer.axes[0].size - rows, count = element_count(&type);
  longer.axes[0].size = rows;
  for (int64_t row = 0; spare_rows > 0 && row <= spare_rows && same_sizes(&type, &longer); row++)
    if (memcmp(replacer->elements[whole] + row * (count / rows), replacer->elements[part],
               sizeof(float) * (size_t)count) == 0)
      return row;
  return -1;
}

// Later buckets are longer, so a holder has been settled before its parts are.
static void find_homes(Replacer *replacer) {
  int count = replacer->values->outputs.count;
  for (int part = count - 1; part >= 0; part--) {
    Home *home = &replacer->homes[part];
    *home = (Home){part, 0};
    for (int whole = count - 1; whole > part && home->holder == part; whole--) {
      int64_t row = replacer->homes[whole].holder == whole ? find_rows(replacer, part, whole) : -1;
      if (row >= 0) *home = (Home){whole, row};
    }
  }
}

static Node *note_layout(Builder *builder, Node *node, void *is_laid_out) {
  (void)builder;
  if (node->op == OP_PACK || node->op == OP_STAGE) map_node(is_laid_out, operand(node, 0), node);
  return NULL;
}

static Node *replace_value(Builder *builder, Node *node, void *context) {
  const Replacer *replacer = context;
  const int *number = lookup_node(&replacer->values->numbers, node);
  if (number == NULL) return NULL;
  Home home =
      lookup_node(&replacer->is_laid_out, node) != NULL ? (Home){*number, 0} : replacer->homes[*number];
  Node *constant = build_node(builder, OP_CONSTANT, replacer->values->types.items[home.holder],
                              ATTRIBUTES(.data = replacer->elements[home.holder]), 0, NULL);
  return home.holder == *number ? constant : op_slice(builder, constant, 0, home.first_row, size_of(node, 0));
}

void replace_fixed_values(const FixedValues *values, const float *const *elements) {
  Module *module = values->module;
  Replacer replacer = {values, elements, NEW_ARRAY(module->arena, Home, values->outputs.count),
                       .is_laid_out = {.arena = module->arena}};
  find_homes(&replacer);
  rewrite_module(module, note_layout, &replacer.is_laid_out);
  rewrite_module(module, replace_value, &replacer);
  remove_dead_code(module);
  int kept = 0;
  for (int index = 0; index < module->state.count; index++)
    if (!is_fixed_role(module->state.items[index].role))
      module->state.items[kept++] = module->state.items[index];
  module->state.count = kept;
}
