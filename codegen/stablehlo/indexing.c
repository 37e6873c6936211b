// Gathers and scatters.
//
// Ours have an index for every element, which fusion turns into address arithmetic. XLA moves a slice for
// each index, and single elements are its slowest case. So an axis along which the indices do not change
// becomes part of the slice: an embedding or a convolution's windows move whole rows.
#include <string.h>

#include "codegen/stablehlo/writer.h"

static Integers varying_axes(Writer *writer, const Node *value);

static Integers find_varying_axes(Writer *writer, const Node *value) {
  Integers axes = {0};
  if (is_splat(value)) return axes;
  if (value->op == OP_IOTA) return INTEGERS(value->attributes.axis);
  if (value->op == OP_BROADCAST) {
    axes = varying_axes(writer, operand(value, 0));
    for (int index = 0; index < axes.count; index++)
      axes.items[index] = value->attributes.axes.items[axes.items[index]];
    return axes;
  }
  if (!has_trait(value, ELEMENTWISE)) return integer_range(0, value->type.rank);
  for (int index = 0; index < value->operands.count; index++) {
    Integers more = varying_axes(writer, operand(value, index));
    for (int item = 0; item < more.count; item++)
      if (!contains(axes, more.items[item])) append_integer(&axes, more.items[item]);
  }
  return axes;
}

// In no order. The value is certain to be constant along the others.
static Integers varying_axes(Writer *writer, const Node *value) {
  const Integers *known = lookup_node(&writer->varying_axes, value);
  if (known != NULL) return *known;
  Integers axes = find_varying_axes(writer, value);
  map_node(&writer->varying_axes, value, arena_copy(writer->arena, &axes, sizeof axes));
  return axes;
}

// How a *table* meets the *wide* tensor that is gathered from it or scattered into it.
typedef struct {
  HloValue indices;
  Integers index_axes;                    // The wide tensor's axes that the indices keep,
  Integers slice_axes;                    // and the rest.
  Integers table_batches, index_batches;  // The axes that the table and the indices share.
  Integers slice_sizes;
} Indexing;

static Indexing write_indices(Writer *writer, const Node *node, const Type *table) {
  const Node *indices = operand(node, 1);
  Integers varying = varying_axes(writer, indices);
  int first = (int)node->attributes.axis, count = indices->type.rank - table->rank + 1;
  Indexing indexing = {.slice_sizes = sizes_of(table)};
  indexing.slice_sizes.items[first] = 1;
  Type corner = indices->type, narrow = SCALAR(I32);
  for (int axis = 0; axis < indices->type.rank; axis++) {
    bool is_shared = axis < first || axis >= first + count;
    if (is_shared && !contains(varying, axis)) {
      append_integer(&indexing.slice_axes, axis);
      corner.axes[axis].size = 1;
      continue;
    }
    if (is_shared) {
      int in_table = axis < first ? axis : axis - count + 1;
      append_integer(&indexing.table_batches, in_table);
      append_integer(&indexing.index_batches, narrow.rank);
      indexing.slice_sizes.items[in_table] = 1;
    }
    append_integer(&indexing.index_axes, axis);
    narrow = insert_axis(narrow, narrow.rank, indices->type.axes[axis]);
  }
  HloValue sliced = write_slice(writer, hlo_value(writer, indices), (Integers){.count = corner.rank}, corner);
  indexing.indices = write_reshape(writer, sliced, narrow);
  return indexing;
}

// StableHLO clamps an index, where ours reads 0.
HloValue write_gather(Writer *writer, const Node *node) {
  HloValue table = hlo_operand(writer, node, 0);
  int axis = (int)node->attributes.axis;
  Indexing indexing = write_indices(writer, node, &table.type);
  HloValue indices = indexing.indices, gathered = new_value(writer, node->type);
  const char *sizes = integer_list(writer, indexing.slice_sizes);
  write_line(writer,
             "%s = \"stablehlo.gather\"(%s, %s) {dimension_numbers = #stablehlo.gather<offset_dims = %s, "
             "collapsed_slice_dims = [%d], operand_batching_dims = %s, start_indices_batching_dims = %s, "
             "start_index_map = [%d], index_vector_dim = %d>, slice_sizes = array<i64: %.*s>} : (%s) -> %s%s",
             gathered.name, table.name, indices.name, integer_list(writer, indexing.slice_axes), axis,
             integer_list(writer, indexing.table_batches), integer_list(writer, indexing.index_batches), axis,
             indices.type.rank, (int)strlen(sizes) - 2, sizes + 1, list_types(writer, VALUES(table, indices)),
             type_name(writer, gathered), writer->location);
  HloValue has_begun = compare_with_number(writer, "GE", indices, 0);
  HloValue goes_on = compare_with_number(writer, "LT", indices, (double)table.type.axes[axis].size);
  HloValue is_inside = write_binary(writer, "and", has_begun, goes_on);
  return write_select_or(writer, write_broadcast(writer, is_inside, node->type, indexing.index_axes),
                         gathered, 0);
}

static void write_replacing_body(Writer *writer, Element element) {
  HloValue old = new_value(writer, SCALAR(element)), update = new_value(writer, SCALAR(element));
  const char *type = type_name(writer, old);
  write_line(writer, "^bb0(%s: %s, %s: %s):", old.name, type, update.name, type);
  write_line(writer, "  stablehlo.return %s : %s", update.name, type);
}

// Like ours, StableHLO's scatter drops what falls outside.
static HloValue update_slices(Writer *writer, HloValue table, int axis, const Indexing *indexing,
                              HloValue updates, void (*write_body)(Writer *, Element)) {
  HloValue result = new_value(writer, table.type);
  HloValues operands = VALUES(table, indexing->indices, updates);
  write_line(writer, "%s = \"stablehlo.scatter\"(%s) ({", result.name, list_names(writer, operands));
  write_body(writer, table.type.element);
  write_line(writer,
             "}) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = %s, "
             "inserted_window_dims = [%d], input_batching_dims = %s, scatter_indices_batching_dims = %s, "
             "scatter_dims_to_operand_dims = [%d], index_vector_dim = %d>} : (%s) -> %s%s",
             integer_list(writer, indexing->slice_axes), axis, integer_list(writer, indexing->table_batches),
             integer_list(writer, indexing->index_batches), axis, indexing->indices.type.rank,
             list_types(writer, operands), type_name(writer, result), writer->location);
  return result;
}

HloValue write_scatter(Writer *writer, const Node *node) {
  Indexing indexing = write_indices(writer, node, &node->type);
  return update_slices(writer, write_splat(writer, node->type, 0), (int)node->attributes.axis, &indexing,
                       hlo_operand(writer, node, 0), write_sum_body);
}

HloValue write_add_rows(Writer *writer, const Node *node) {
  Indexing rows = {.indices = hlo_operand(writer, node, 1), .slice_axes = integer_range(1, node->type.rank)};
  HloValue table = hlo_operand(writer, node, 0), updates = hlo_operand(writer, node, 2);
  if (node->attributes.clears)
    table =
        update_slices(writer, table, 0, &rows, write_splat(writer, updates.type, 0), write_replacing_body);
  return update_slices(writer, table, 0, &rows, updates, write_sum_body);
}
