// Where new nodes go. ir/ops.h has the functions that make them.
//
// Errors are sticky: the first bad call is reported and sets `module->failed`, and from then on calls return
// placeholders, so callers check once, at the end. Never pass two builder calls as arguments of one call: C
// leaves their order open.
#pragma once

#include "ir/graph.h"

// A plain value: copy it to work in another place or scope.
typedef struct {
  Module *module;
  Region *region;
  Node *before;  // NULL for the region's end.
  const char *scope;
  Location location;
} Builder;

Builder builder_at_end(Module *module, Region *region);
// New nodes inherit `node`'s scope and location.
Builder builder_before(Module *module, Node *node);
Builder builder_in_body(const Builder *builder, Node *node, int body_index);
// "encoder" within "" is "encoder"; "dense" within that is "encoder/dense".
Builder builder_in_scope(const Builder *builder, const char *name);

// Makes a node in the builder's scope, without checking or placing it...
Node *begin_node(Builder *builder, Opcode op, Type type, Attributes attributes);
// ...and does both.
Node *finish_node(Builder *builder, Node *node);
Node *build_node(Builder *builder, Opcode op, Type type, Attributes attributes, int count,
                 Node *const *operands);
#define BUILD(builder, op, type, attributes, ...) \
  build_node(builder, op, type, attributes, COUNT_OF(((Node *[]){__VA_ARGS__})), (Node *[]){__VA_ARGS__})
#define ATTRIBUTES(...) ((Attributes){__VA_ARGS__})
#define NO_ATTRIBUTES ((Attributes){0})
#define INFERRED SCALAR(F32)

// Reports "in <scope>: <message>" unless an error came before, and returns false or a placeholder.
bool node_error(Module *module, const Node *node, const char *format, ...) PRINTF_LIKE(3);
Node *builder_error(Builder *builder, const char *format, ...) PRINTF_LIKE(2);
Node *placeholder(Builder *builder);
const char *type_of(Module *module, const Node *node);  // For messages.
