// What the decompositions of attention and of its tiled form share.
#pragma once

#include "ir/ops/rules.h"

enum { QUERY_AXIS = 2, KEY_AXIS = 3 };  // Of the scores, [batch, heads, queries, keys].

Attention attention_of(const Node *node);
Node *rounding_dot(Builder *builder, Precision precision, const char *equation, Node *left, Node *right);
// Scaled, with -inf outside the window.
Node *attention_scores(Builder *builder, const Attention *attention, Precision precision);
// From [batch, heads, queries, offsets] to the scores' shape, or back.
Node *shear_scores(Builder *builder, Node *value, bool to_keys);
// For a node that has the query's type.
bool check_heads(Module *module, const Node *node);
bool check_positions(Module *module, const Node *node, const Node *positions);
