// Attention in the form that kernels compute tile by tile, without ever storing the scores.
//
// Both ops are dense. They ignore the frames at or past each row's length, and give zeros there. Their
// `causal`, `chunk`, `history` and `value` are attention's (ir/ops.h), and their `mantissa` is a dot's.
//
// tiled_attention gives [batch, frames, heads, head size + a few]. The extra columns all hold the
// log-sum-exp of the query's scores, through which no gradient flows.
//
// attention_gradient gives the gradients of the operands that its `axis`, an AttentionIndex, runs along, side
// by side in the last axis. Those of the positions are [batch, 2 frames - 1, heads, head size]: one for each
// row. So every element of a result is one sum over a line of the scores, which one block can own.
//
// A CPU's task has a whole head, so it takes BY_ALL: those three results side by side, the last of them as
// two heads, for the offsets below `frames` and for the rest.
#pragma once

#include "ir/builder.h"

typedef enum { BY_QUERY, BY_KEY, BY_OFFSET, BY_ALL } AttentionIndex;

// In the order of the operands. Those up to the cotangent are the factors of products.
typedef enum {
  TILED_QUERY,
  TILED_KEY,
  TILED_VALUE,
  TILED_POSITION_QUERY,  // These two are optional together.
  TILED_POSITIONS,
  TILED_COTANGENT,     // Like the query. These three are the gradient's alone.
  TILED_LOG_SUMS,      // [batch, heads, frames]
  TILED_EXPECTATIONS,  // Likewise: the cotangent's product with the attended value.
  TILED_DROPOUT_BITS,  // Optional, i32 [batch, heads, frames]: the random bits before the key's index.
  TILED_LENGTHS,       // i32 [batch]
  TILED_ROLES
} TiledRole;

enum { TILED_FACTORS = TILED_COTANGENT + 1 };

// -1 or NULL if the node has no such operand.
int tiled_position(const Node *node, TiledRole role);
Node *tiled_operand(const Node *node, TiledRole role);
AttentionIndex index_of_factor(TiledRole role);
// Which head of the result by all is the factor's gradient.
int part_of_all_gradients(const Node *node, TiledRole factor);
// The value of a static gradient by one index, from the one by all.
Node *take_from_all_gradients(Builder *builder, Node *gradient);
// What dropout multiplies the weights that it keeps by.
double tiled_dropout_gain(const Node *node);

// The shared memory that a block may count on: before sm_80, and from then on.
enum { SMALL_BLOCK_BYTES = 48 * 1024, LARGE_BLOCK_BYTES = 99 * 1024 };
// Of a head's columns, a warp has registers for the sums of this many.
enum { MOST_WARP_WIDTH = 128 };

// The head size as a tile holds it: in whole steps of a product's terms, which two warps can share if they
// must.
int64_t tiled_width(Size head_size, Precision precision);

// Whether a GPU's smallest tiles of an attention node's heads fit in `block_bytes`.
bool fits_a_block(const Node *attention, Precision precision, int64_t block_bytes);

// The value of an attention node, from a tiled one.
Node *tile_attention(Builder *builder, Node *attention, Precision precision);

// Twice the multiplications in a static node's products, with no regard to windows or lengths.
int64_t tiled_attention_flops(const Node *node);
