// Tools for changing a graph.
#pragma once

#include "ir/builder.h"

// Returns the node's replacement, or NULL to keep it. The builder places nodes just before it.
typedef Node *Rewrite(Builder *builder, Node *node, void *context);

// Calls `rewrite` on each node in order (on a node's bodies before the node), with its operands already
// redirected. New nodes are not visited. A rewrite may also set `replacement` on results and unlink the node.
// Returns whether it replaced any.
bool rewrite_region(Module *module, Region *region, Rewrite *rewrite, void *context);
bool rewrite_module(Module *module, Rewrite *rewrite, void *context);

// Follows every `replacement` in the region's operands, yields and types.
void redirect_uses(Module *module, Region *region);

// Copies a region's nodes to the builder's place. `copies` maps originals to what stands for them: the caller
// maps the arguments, and may map other nodes, which are then not copied. What is not mapped stands for
// itself.
void copy_nodes(Builder *builder, const Region *region, NodeMap *copies);
Node *copy_node(Builder *builder, const Node *node, NodeMap *copies);
Node *copy_of(const NodeMap *copies, Node *node);
Type copy_type(const NodeMap *copies, Type type);

// The values from outside that a node's bodies use as operands or yield, each once.
NodeList captured_values(Module *module, const Node *node);

// Removes what no effect depends on, down to single carries, slices and results.
void remove_dead_code(Module *module);

// Replaces each op that has a decomposition, but for those that `is_kept`, which may be NULL, accepts.
void decompose_ops(Module *module, bool (*is_kept)(const Node *node));
