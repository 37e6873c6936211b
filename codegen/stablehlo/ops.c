// A region's nodes, and those ops that need no file of their own.
#include "ir/ops.h"

#include <string.h>

#include "codegen/stablehlo/writer.h"
#include "ir/equation.h"

static HloValue write_iota(Writer *writer, const Node *node) {
  HloValue result = new_value(writer, node->type);
  write_line(writer, "%s = stablehlo.iota dim = %d : %s", result.name, (int)node->attributes.axis,
             type_name(writer, result));
  return result;
}

static HloValue write_transpose(Writer *writer, HloValue value, Type type, Integers axes) {
  if (same_integers(axes, integer_range(0, axes.count))) return value;
  return write_op(writer, type, "transpose", VALUES(value),
                  format_string(writer->arena, ", dims = %s", integer_list(writer, axes)));
}

static HloValue write_pad(Writer *writer, const Node *node) {
  HloValue value = hlo_operand(writer, node, 0), zero = write_splat(writer, SCALAR(node->type.element), 0);
  Integers before = node->attributes.starts, after = before;
  for (int axis = 0; axis < after.count; axis++)
    after.items[axis] = size_of(node, axis) - value.type.axes[axis].size - before.items[axis];
  return write_op(
      writer, node->type, "pad", VALUES(value, zero),
      format_string(writer->arena, ", low = %s, high = %s, interior = %s", integer_list(writer, before),
                    integer_list(writer, after), integer_list(writer, (Integers){.count = before.count})));
}

static HloValue write_reduction(Writer *writer, const Node *node) {
  Element element = node->type.element;
  bool is_sum = node->op == OP_REDUCE_SUM;
  HloValue value = hlo_operand(writer, node, 0);
  HloValue neutral = write_splat(writer, SCALAR(element), is_sum ? 0 : lowest_value(element));
  HloValue result = new_value(writer, node->type);
  write_line(writer,
             "%s = stablehlo.reduce(%s init: %s) applies stablehlo.%s across dimensions = %s : (%s) -> %s%s",
             result.name, value.name, neutral.name, is_sum ? "add" : "maximum",
             integer_list(writer, node->attributes.axes), list_types(writer, VALUES(value, neutral)),
             type_name(writer, result), writer->location);
  return result;
}

// A dot_general's result has the shared axes, then the left operand's own, then the right one's.
static HloValue write_dot(Writer *writer, const Node *dot) {
  Equation equation = equation_of(dot);
  Integers shared[2] = {0}, summed[2] = {0};
  char letters[MAX_RANK + 1] = "";
  int count = 0;
  for (int axis = 0; equation.operands[0][axis] != '\0'; axis++) {
    char letter = equation.operands[0][axis];
    int opposite = axis_of_letter(equation.operands[1], letter);
    if (opposite < 0) continue;
    bool is_kept = axis_of_letter(equation.result, letter) >= 0;
    append_integer(is_kept ? &shared[0] : &summed[0], axis);
    append_integer(is_kept ? &shared[1] : &summed[1], opposite);
    if (is_kept) letters[count++] = letter;
  }
  for (int side = 0; side < 2; side++)
    for (const char *letter = equation.operands[side]; *letter != '\0'; letter++)
      if (axis_of_letter(equation.operands[1 - side], *letter) < 0) letters[count++] = *letter;
  Type type = dot->type;
  Integers order = {0};
  for (int axis = 0; axis < type.rank; axis++) {
    append_integer(&order, axis_of_letter(letters, equation.result[axis]));
    type.axes[order.items[axis]] = dot->type.axes[axis];
  }
  // By default an accelerator multiplies in bf16 or tf32, which is exact for factors that are rounded
  // already. They stay f32, because XLA on a CPU cannot sum bf16 products in f32.
  const char *precision = dot->attributes.mantissa == PRECISION_BF16 ? "DEFAULT" : "HIGHEST";
  const char *attributes = format_string(
      writer->arena, ", batching_dims = %s x %s, contracting_dims = %s x %s, precision = [%s, %s]",
      integer_list(writer, shared[0]), integer_list(writer, shared[1]), integer_list(writer, summed[0]),
      integer_list(writer, summed[1]), precision, precision);
  HloValue left = hlo_operand(writer, dot, 0), right = hlo_operand(writer, dot, 1);
  return write_transpose(writer, write_op(writer, type, "dot_general", VALUES(left, right), attributes),
                         dot->type, order);
}

// Without groups it covers all replicas, so their number is chosen when the text is compiled.
static HloValue write_all_reduce(Writer *writer, HloValue value) {
  HloValue result = new_value(writer, value.type);
  const char *type = type_name(writer, value);
  write_line(writer, "%s = \"stablehlo.all_reduce\"(%s) ({", result.name, value.name);
  write_sum_body(writer, value.type.element);
  write_line(writer, "}) {replica_groups = dense<> : tensor<0x0xi64>} : (%s) -> %s%s", type, type,
             writer->location);
  return result;
}

// The name is NULL if the op has no translation.
static HloValue write_value(Writer *writer, const Node *node) {
  const Attributes *attributes = &node->attributes;
  if (element_count(&node->type) == 0) return write_splat(writer, node->type, 0);
  switch (node->op) {
    case OP_CONSTANT:
      return is_splat(node) ? write_splat(writer, node->type, attributes->value) : write_table(writer, node);
    case OP_IOTA: return write_iota(writer, node);
    case OP_BROADCAST:
      return write_broadcast(writer, hlo_operand(writer, node, 0), node->type, attributes->axes);
    case OP_TRANSPOSE:
      return write_transpose(writer, hlo_operand(writer, node, 0), node->type, attributes->axes);
    case OP_RESHAPE: return write_reshape(writer, hlo_operand(writer, node, 0), node->type);
    case OP_SLICE: return write_slice(writer, hlo_operand(writer, node, 0), attributes->starts, node->type);
    case OP_PAD: return write_pad(writer, node);
    case OP_CONCATENATE:
      return write_op(writer, node->type, "concatenate",
                      hlo_values(writer, node->operands.items, node->operands.count),
                      format_string(writer->arena, ", dim = %d", (int)attributes->axis));
    case OP_GATHER: return write_gather(writer, node);
    case OP_SCATTER: return write_scatter(writer, node);
    case OP_ADD_ROWS: return write_add_rows(writer, node);
    case OP_REDUCE_SUM:
    case OP_REDUCE_MAX: return write_reduction(writer, node);
    case OP_DOT: return write_dot(writer, node);
    case OP_ALL_REDUCE: return write_all_reduce(writer, hlo_operand(writer, node, 0));
    default: return has_trait(node, ELEMENTWISE) ? write_elementwise(writer, node) : (HloValue){0};
  }
}

// XLA's profiles and messages show an op's location as its name.
static const char *location_of(Writer *writer, const char *layer) {
  if (layer == NULL || *layer == '\0') return "";
  void **location = map_slot(&writer->layer_names, layer, strlen(layer));
  if (*location != NULL) return *location;
  size_t number = writer->layer_names.count - 1;
  text_print(&writer->layers, "#layer%zu = loc(%s)\n", number, quoted(writer, layer));
  return *location = format_string(writer->layer_names.arena, " loc(#layer%zu)", number);
}

static void write_node(Writer *writer, const Node *node) {
  if (node->op == OP_SCAN || node->op == OP_WHILE) {
    write_loop(writer, node);
  } else if (node->op == OP_COND) {
    write_cond(writer, node);
  } else {
    HloValue value = write_value(writer, node);
    if (value.name == NULL) {
      node_error(writer->module, node, "%s has no form in StableHLO", op_name(node->op));
      value = write_splat(writer, node->type, 0);
    }
    bind_node(writer, node, value);
  }
}

void write_nodes(Writer *writer, const Region *region) {
  const char *outer_location = writer->location;
  FOR_EACH_NODE (node, region) {
    if (node->op == OP_PARAMETER || node->op == OP_STATE || has_trait(node, EFFECT)) continue;
    writer->location = location_of(writer, node->scope);
    write_node(writer, node);
  }
  writer->location = outer_location;
}
