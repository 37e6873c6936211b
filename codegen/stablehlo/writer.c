#include "codegen/stablehlo/writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "codegen/content_name.h"

const char *quoted(Writer *writer, const char *string) {
  Text text = text_create(writer->arena);
  for (const unsigned char *byte = (const unsigned char *)string; *byte != '\0'; byte++)
    text_print(&text, *byte < ' ' || *byte > '~' || *byte == '"' || *byte == '\\' ? "\\%02X" : "%c", *byte);
  return format_string(writer->arena, "\"%s\"", text.bytes);
}

const char *integer_list(Writer *writer, Integers list) {
  Text text = text_create(writer->arena);
  for (int index = 0; index < list.count; index++)
    text_print(&text, "%s%" PRId64, index > 0 ? ", " : "", list.items[index]);
  return format_string(writer->arena, "[%s]", text.bytes);
}

Integers sizes_of(const Type *type) {
  Integers sizes = {0};
  for (int axis = 0; axis < type->rank; axis++) append_integer(&sizes, type->axes[axis].size);
  return sizes;
}

static void print_type(Text *text, const HloValue *value) {
  static const char *const elements[] = {[F32] = "f32", [I32] = "i32", [BOOL] = "i1"};
  text_print(text, "tensor<");
  for (int axis = 0; axis < value->type.rank; axis++)
    text_print(text, "%" PRId64 "x", value->type.axes[axis].size);
  text_print(text, "%s>", elements[value->type.element]);
}

const char *type_name(Writer *writer, HloValue value) { return list_types(writer, VALUES(value)); }

const char *list_names(Writer *writer, HloValues values) {
  Text text = text_create(writer->arena);
  for (int index = 0; index < values.count; index++)
    text_print(&text, "%s%s", index > 0 ? ", " : "", values.items[index].name);
  return text.bytes;
}

const char *list_types(Writer *writer, HloValues values) {
  Text text = text_create(writer->arena);
  for (int index = 0; index < values.count; index++) {
    if (index > 0) text_print(&text, ", ");
    print_type(&text, &values.items[index]);
  }
  return text.bytes;
}

HloValue new_value(Writer *writer, Type type) {
  return (HloValue){format_string(writer->arena, "%%%d", writer->value_count++), type};
}

HloValue hlo_value(const Writer *writer, const Node *node) {
  return (HloValue){lookup_node(&writer->names, node), node->type};
}

HloValue hlo_operand(const Writer *writer, const Node *node, int index) {
  return hlo_value(writer, operand(node, index));
}

HloValues hlo_values(Writer *writer, Node *const *nodes, int count) {
  HloValues values = {0};
  for (int index = 0; index < count; index++) APPEND(writer->arena, values, hlo_value(writer, nodes[index]));
  return values;
}

void bind_node(Writer *writer, const Node *node, HloValue value) {
  map_node(&writer->names, node, (void *)value.name);
}

void write_line(Writer *writer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_print(writer->text, "%*s", 2 * writer->depth, "");
  text_print_list(writer->text, format, arguments);
  text_print(writer->text, "\n");
  va_end(arguments);
}

HloValue write_op(Writer *writer, Type type, const char *op, HloValues operands, const char *attributes) {
  HloValue result = new_value(writer, type);
  write_line(writer, "%s = stablehlo.%s %s%s : (%s) -> %s%s", result.name, op, list_names(writer, operands),
             attributes, list_types(writer, operands), type_name(writer, result), writer->location);
  return result;
}

void write_sum_body(Writer *writer, Element element) {
  HloValue left = new_value(writer, SCALAR(element)), right = new_value(writer, SCALAR(element));
  const char *type = type_name(writer, left);
  write_line(writer, "^bb0(%s: %s, %s: %s):", left.name, type, right.name, type);
  writer->depth++;
  write_line(writer, "stablehlo.return %s : %s", write_binary(writer, "add", left, right).name, type);
  writer->depth--;
}

static uint32_t bits_of(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static const char *literal(Writer *writer, Element element, double value) {
  if (element == BOOL) return value != 0 ? "true" : "false";
  if (element == I32) return format_string(writer->arena, "%" PRId64, (int64_t)value);
  float single = (float)value;
  return isfinite(single) ? format_string(writer->arena, "%.8e", single)
                          : format_string(writer->arena, "0x%08" PRIX32, bits_of(single));
}

HloValue write_splat(Writer *writer, Type type, double value) {
  HloValue result = new_value(writer, type);
  write_line(writer, "%s = stablehlo.constant dense<%s> : %s", result.name,
             element_count(&type) > 0 ? literal(writer, type.element, value) : "", type_name(writer, result));
  return result;
}

static size_t table_bytes(const Node *constant) {
  return sizeof(float) * (size_t)element_count(&constant->type);
}

static void define_table(Writer *writer, const char *name, const char *type, const Node *constant) {
  Text *text = &writer->tables;
  text_print(text, "  func.func private %s() -> %s {\n    %%0 = stablehlo.constant dense<\"0x", name, type);
  static const char digits[] = "0123456789ABCDEF";
  const unsigned char *bytes = (const unsigned char *)constant->attributes.data;
  for (size_t at = 0, count = table_bytes(constant); at < count; at++)
    text_append(text, (char[]){digits[bytes[at] / 16], digits[bytes[at] % 16]}, 2);
  text_print(text, "\"> : %s\n    return %%0 : %s\n  }\n", type, type);
}

// A table is a function, so that all buckets share one copy of a Fourier basis or of a shipped weight.
HloValue write_table(Writer *writer, const Node *constant) {
  HloValue result = new_value(writer, constant->type);
  const char *type = type_name(writer, result);
  const char *key =
      format_string(writer->arena, "%s %s", type,
                    content_name_of_bytes(writer->arena, constant->attributes.data, table_bytes(constant)));
  void **name = map_slot(&writer->table_names, key, strlen(key));
  if (*name == NULL) {
    *name = format_string(writer->table_names.arena, "@table_%zu", writer->table_names.count - 1);
    define_table(writer, *name, type, constant);
  }
  write_line(writer, "%s = func.call %s() : () -> %s", result.name, (const char *)*name, type);
  return result;
}

HloValue write_binary(Writer *writer, const char *op, HloValue left, HloValue right) {
  HloValue result = new_value(writer, left.type);
  write_line(writer, "%s = stablehlo.%s %s, %s : %s%s", result.name, op, left.name, right.name,
             type_name(writer, result), writer->location);
  return result;
}

HloValue write_with_number(Writer *writer, const char *op, HloValue left, double right) {
  return write_binary(writer, op, left, write_splat(writer, left.type, right));
}

HloValue write_compare(Writer *writer, const char *direction, HloValue left, HloValue right) {
  return write_op(writer, with_element(left.type, BOOL),
                  format_string(writer->arena, "compare %s,", direction), VALUES(left, right), "");
}

HloValue compare_with_number(Writer *writer, const char *direction, HloValue left, double right) {
  return write_compare(writer, direction, left, write_splat(writer, left.type, right));
}

HloValue write_select_or(Writer *writer, HloValue condition, HloValue if_true, double otherwise) {
  HloValue if_false = write_splat(writer, if_true.type, otherwise);
  return write_op(writer, if_true.type, "select", VALUES(condition, if_true, if_false), "");
}

HloValue write_reshape(Writer *writer, HloValue value, Type type) {
  return same_sizes(&value.type, &type) ? value : write_op(writer, type, "reshape", VALUES(value), "");
}

HloValue write_broadcast(Writer *writer, HloValue value, Type type, Integers axes) {
  if (value.type.rank == type.rank) return value;
  return write_op(writer, with_element(type, value.type.element), "broadcast_in_dim", VALUES(value),
                  format_string(writer->arena, ", dims = %s", integer_list(writer, axes)));
}

HloValue write_slice(Writer *writer, HloValue value, Integers starts, Type type) {
  if (same_sizes(&value.type, &type)) return value;
  Text ranges = text_create(writer->arena);
  for (int axis = 0; axis < type.rank; axis++)
    text_print(&ranges, "%s%" PRId64 ":%" PRId64, axis > 0 ? ", " : " [", starts.items[axis],
               starts.items[axis] + type.axes[axis].size);
  text_print(&ranges, "]");
  return write_op(writer, type, "slice", VALUES(value), ranges.bytes);
}
