// The GPU's half of the choose_layouts pass.
#pragma once

#include "ir/builder.h"

// A matrix product whose result's last axis is its right operand's alone.
typedef struct {
  Node *operands[2];
  const char *letters[2], *result;
  Precision precision;
} MatrixProduct;

Node *build_staged_product(Builder *builder, MatrixProduct product);
// The same value, from memory that holds it in whole chunks along `axis`.
Node *stage_beneath_views(Builder *builder, Node *value, int axis, Precision precision);

// The same [batch,] frames, heads, size. Its rows are in whole chunks, which end in zeros if need be.
Node *stage_heads(Builder *builder, Node *value, Precision precision);

// A stage, or a view or mask of one. A kernel turns it into an address, so it must never be stored itself.
bool reads_a_stage(const Node *value);
