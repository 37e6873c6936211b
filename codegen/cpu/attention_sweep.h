// How a CPU walks one head of tiled attention (ir/tiled_attention.h), with all that it needs in scratch:
//
//   for each block of queries
//     for each block of the keys that they can see
//       for each tile of queries: score it, and use the scores while they are in the first cache
//
// Only a row's real frames are visited. A score's offset is its key less its query, so the scores seen with
// one more element to a row are laid out by offset: the position term and its gradients need no shearing.
#pragma once

#include "codegen/cpu/tile.h"
#include "ir/tiled_attention.h"

typedef struct {
  CpuKernel *cpu;
  const Node *node;
  int64_t frames, head_size;
  int64_t pitch;  // Of the scratch rows that hold a head.
  int64_t query_step, key_step;
  int64_t score_pitch;  // Rows of scores have a margin on both sides.
  Value batch_row, head, length;
  Span share;  // The task's frames, real or not.
  Span queries, keys, tile;
  // By role: a row for each query of the block, or for each key or offset.
  Value rows[TILED_FACTORS];
  Value turned[TILED_FACTORS];  // Those by key or offset as [panel, head size, panel width], where needed.
} HeadSweep;

// Opens the loop over the tasks, each of which takes one of a head's `pieces`, and loads its keys and
// offsets.
HeadSweep open_heads(CpuKernel *cpu, int64_t pieces);
void open_query_blocks(HeadSweep *sweep);
void open_key_blocks(HeadSweep *sweep);
void open_query_tiles(HeadSweep *sweep);

bool has_role(const HeadSweep *sweep, TiledRole role);
// Scratch for a row of a head at every index of the factor, or at every query of a block.
Value claim_rows(const HeadSweep *sweep, TiledRole factor);
Value claim_scores(const HeadSweep *sweep, int64_t queries);
Value head_row(const HeadSweep *sweep, Value rows, Value number);
void clear_rows(const HeadSweep *sweep, Value rows, Span span);
// A product's operand has the node's precision.
Value as_factor(const HeadSweep *sweep, Value value);

// cells[query, key] = the tile's rows of one factor times the block's rows of another, which is turned.
void multiply_by_keys(const HeadSweep *sweep, Value cells, TiledRole by_query, TiledRole by_key, bool adds);
// Likewise the scores, before scaling and masks.
void score_tile(const HeadSweep *sweep, Value scores);
// Adds the tile's cells times the rows of a factor by key or offset to the queries' rows of `sums`.
void sum_for_queries(const HeadSweep *sweep, Value sums, Value cells, TiledRole factor);
// Adds the block's cells times the rows of a factor by query to the keys' or offsets' rows of `sums`.
void sum_over_queries(const HeadSweep *sweep, Value sums, AttentionIndex index, Value cells,
                      TiledRole factor);

// The keys that a query sees, among all.
Span keys_seen(const HeadSweep *sweep, Value query);
