// Inputs, outputs, variables and constants.
#include <math.h>

#include "ir/ops/rules.h"

static bool expect_name(Module *module, const Node *node) {
  return node->attributes.name != NULL || node_error(module, node, "%s needs a name", op_name(node->op));
}

bool infer_named(Module *module, Node *node) { return expect_name(module, node); }

bool infer_effect(Module *module, Node *node) {
  node->type = SCALAR(F32);
  if (node->op != OP_OUTPUT && padded_axes(&operand(node, 0)->type).count > 0)
    return node_error(module, node, "a variable cannot hold the padded %s",
                      type_of(module, operand(node, 0)));
  return expect_name(module, node);
}

bool infer_variable(Module *module, Node *node) {
  if (!expect_name(module, node)) return false;
  const char *name = node->attributes.name;
  if (!is_static(&node->type) || padded_axes(&node->type).count > 0)
    return node_error(module, node, "variable %s must be static and dense, not %s", name,
                      type_of(module, node));
  if (node->attributes.role == ROLE_NONE) return node_error(module, node, "variable %s needs a role", name);
  const Region *body = node->bodies[0];
  Type key = SCALAR(I32);
  if (node->body_count != 1 || body->arguments.count != 1 ||
      !same_type(&body->arguments.items[0]->type, &key) || body->yields.count != 1 ||
      !same_type(&body->yields.items[0]->type, &node->type))
    return node_error(module, node, "variable %s needs an initializer from an i32 key to %s", name,
                      type_of(module, node));
  return true;
}

bool infer_constant(Module *module, Node *node) {
  double value = node->attributes.value;
  if (node->attributes.data != NULL && (node->type.element != F32 || !is_static(&node->type)))
    return node_error(module, node, "a constant with data must be static and f32");
  if (node->type.element == I32 && !(value == floor(value) && value >= INT32_MIN && value <= INT32_MAX))
    return node_error(module, node, "%g is not an i32", value);
  if (node->type.element == BOOL && value != 0 && value != 1)
    return node_error(module, node, "%g is not a bool", value);
  return true;
}

bool infer_iota(Module *module, Node *node) {
  node->type.element = I32;
  return expect_axis(module, node, node->attributes.axis, node->type.rank);
}

bool infer_extent(Module *module, Node *node) {
  (void)module;
  node->type = SCALAR(I32);
  return true;
}

Node *op_parameter(Builder *builder, const char *name, Type type) {
  return build_node(builder, OP_PARAMETER, type, ATTRIBUTES(.name = name), 0, NULL);
}

void op_output(Builder *builder, const char *name, Node *value) {
  BUILD(builder, OP_OUTPUT, INFERRED, ATTRIBUTES(.name = name), value);
}

Node *op_variable(Builder *builder, const char *name, Type type, Role role, Initializer *initializer,
                  const void *context) {
  Node *variable = begin_node(builder, OP_VARIABLE, type, ATTRIBUTES(.name = name, .role = role));
  Region *body = add_body(builder->module, variable);
  Builder inside = builder_in_body(builder, variable, 0);
  Node *key = add_argument(builder->module, body, SCALAR(I32));
  // Each variable has a key of its own, so streams can start afresh, and equal initializers share a kernel.
  int64_t streams_outside = builder->module->stream_count;
  builder->module->stream_count = 0;
  APPEND(builder->module->arena, body->yields, initializer(&inside, key, type, context));
  builder->module->stream_count = streams_outside;
  return finish_node(builder, variable);
}

void op_assign(Builder *builder, const char *name, Node *value) {
  BUILD(builder, OP_ASSIGN, INFERRED, ATTRIBUTES(.name = name), value);
}

Node *op_constant(Builder *builder, Type type, double value) {
  return build_node(builder, OP_CONSTANT, type, ATTRIBUTES(.value = value), 0, NULL);
}

Node *op_table_of(Builder *builder, Type type, const float *data) {
  if (!is_static(&type)) return builder_error(builder, "a table must be static");
  const float *copy = arena_copy(builder->module->arena, data, sizeof(float) * (size_t)element_count(&type));
  return build_node(builder, OP_CONSTANT, type, ATTRIBUTES(.data = copy), 0, NULL);
}

Node *op_real(Builder *builder, double value) { return op_constant(builder, SCALAR(F32), value); }

Node *op_integer(Builder *builder, int64_t value) { return op_constant(builder, SCALAR(I32), (double)value); }

Node *op_iota(Builder *builder, Type type, int axis) {
  return build_node(builder, OP_IOTA, type, ATTRIBUTES(.axis = axis), 0, NULL);
}

Node *op_extent(Builder *builder, Size size) {
  if (!is_symbolic(size)) return op_integer(builder, size);
  return build_node(builder, OP_EXTENT, INFERRED, ATTRIBUTES(.size = size), 0, NULL);
}
