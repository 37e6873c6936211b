#include "ir/builder.h"

#include "ir/op_table.h"

Builder builder_at_end(Module *module, Region *region) {
  return (Builder){.module = module, .region = region, .scope = ""};
}

Builder builder_before(Module *module, Node *node) {
  return (Builder){module, node->region, node, node->scope, node->location};
}

Builder builder_in_body(const Builder *builder, Node *node, int body_index) {
  return (Builder){builder->module, node->bodies[body_index], NULL, builder->scope, builder->location};
}

Builder builder_in_scope(const Builder *builder, const char *name) {
  Builder inner = *builder;
  inner.scope =
      format_string(builder->module->arena, "%s%s%s", builder->scope, *builder->scope ? "/" : "", name);
  return inner;
}

Node *begin_node(Builder *builder, Opcode op, Type type, Attributes attributes) {
  Node *node = create_node(builder->module, op, type);
  node->attributes = attributes;
  node->region = builder->region;
  node->scope = builder->scope;
  node->location = builder->location;
  return node;
}

Node *finish_node(Builder *builder, Node *node) {
  if (builder->module->failed || !check_node(builder->module, node)) return placeholder(builder);
  link_node(builder->region, builder->before, node);
  return node;
}

Node *build_node(Builder *builder, Opcode op, Type type, Attributes attributes, int count,
                 Node *const *operands) {
  Node *node = begin_node(builder, op, type, attributes);
  for (int index = 0; index < count; index++) APPEND(builder->module->arena, node->operands, operands[index]);
  return finish_node(builder, node);
}

static void report_first(Module *module, Location location, const char *scope, const char *format,
                         va_list arguments) {
  if (module->failed) return;
  module->failed = true;
  Text message = text_create(module->arena);
  if (*scope != '\0') text_print(&message, "in %s: ", scope);
  text_print_list(&message, format, arguments);
  report_error(module->diagnostics, location, "%s", message.bytes);
}

bool node_error(Module *module, const Node *node, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report_first(module, node->location, node->scope, format, arguments);
  va_end(arguments);
  return false;
}

Node *builder_error(Builder *builder, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report_first(builder->module, builder->location, builder->scope, format, arguments);
  va_end(arguments);
  return placeholder(builder);
}

Node *placeholder(Builder *builder) { return begin_node(builder, OP_CONSTANT, SCALAR(F32), NO_ATTRIBUTES); }

const char *type_of(Module *module, const Node *node) { return describe_type(&module->sizes, &node->type); }
