// What the files of the StableHLO printer share.
//
// Never pass two calls that write as arguments of one call: C leaves their order open.
#pragma once

#include "base/map.h"
#include "ir/graph.h"

typedef struct {
  const char *name;  // As in "%12".
  Type type;
} HloValue;

typedef LIST(HloValue) HloValues;

typedef struct {
  Module *module;
  Arena *arena;
  Text *text;
  int depth, value_count;
  NodeMap names;
  NodeMap varying_axes;  // See indexing.c.
  const char *location;  // What ends each op of the node in hand.
  // These come once, after the functions. The maps lead from a table's hash or a layer to its name.
  Map table_names, layer_names;
  Text tables, layers;
} Writer;

const char *quoted(Writer *writer, const char *string);
const char *integer_list(Writer *writer, Integers list);  // As in "[1, 2]".
Integers sizes_of(const Type *type);
const char *type_name(Writer *writer, HloValue value);
// These two are separated by commas.
const char *list_names(Writer *writer, HloValues values);
const char *list_types(Writer *writer, HloValues values);
#define VALUES(...) \
  ((HloValues){.items = (HloValue[]){__VA_ARGS__}, .count = COUNT_OF(((HloValue[]){__VA_ARGS__}))})

HloValue new_value(Writer *writer, Type type);
HloValue hlo_value(const Writer *writer, const Node *node);
HloValue hlo_operand(const Writer *writer, const Node *node, int index);
HloValues hlo_values(Writer *writer, Node *const *nodes, int count);
void bind_node(Writer *writer, const Node *node, HloValue value);

void write_line(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
// "%result = stablehlo.OP OPERANDS ATTRIBUTES : TYPES", which is the form of most ops.
HloValue write_op(Writer *writer, Type type, const char *op, HloValues operands, const char *attributes);
// The body of a scatter or an all_reduce, from its block's label to its return.
void write_sum_body(Writer *writer, Element element);

HloValue write_splat(Writer *writer, Type type, double value);
HloValue write_table(Writer *writer, const Node *constant);
HloValue write_binary(Writer *writer, const char *op, HloValue left, HloValue right);
HloValue write_with_number(Writer *writer, const char *op, HloValue left, double right);
HloValue write_compare(Writer *writer, const char *direction, HloValue left, HloValue right);
HloValue compare_with_number(Writer *writer, const char *direction, HloValue left, double right);
HloValue write_select_or(Writer *writer, HloValue condition, HloValue if_true, double otherwise);
HloValue write_reshape(Writer *writer, HloValue value, Type type);
HloValue write_broadcast(Writer *writer, HloValue value, Type type, Integers axes);
HloValue write_slice(Writer *writer, HloValue value, Integers starts, Type type);

HloValue write_elementwise(Writer *writer, const Node *node);
HloValue write_gather(Writer *writer, const Node *node);
HloValue write_scatter(Writer *writer, const Node *node);
HloValue write_add_rows(Writer *writer, const Node *node);
// These two bind the node's results.
void write_loop(Writer *writer, const Node *loop);
void write_cond(Writer *writer, const Node *cond);

// All but inputs, outputs and state, which are the function's business.
void write_nodes(Writer *writer, const Region *region);
