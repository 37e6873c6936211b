// The op that runs a transducer's joint, and what its decomposition and its gradient share.
//
// A row's lattice has a cell for each frame and each step, a step being a count of tokens so far. It is cut
// into tiles. A *line* is the tiles of one row that have the same steps, in the order of their frames. Each
// pass wants one run of tiles from each line: it lists them, and a loop takes a group of them in each round.
// So nothing as wide as the joint exists for more than a group, and the rounds follow the cells that count.
#pragma once

#include "ir/ops.h"

// The operands of joint_scores, all dense. The first two are its *sides*.
enum {
  JOINT_ENCODED,       // [batch, frames, width]
  JOINT_PREDICTED,     // [batch, steps, width]
  JOINT_LABELS,        // [batch, steps]: the next label.
  JOINT_FRAME_COUNTS,  // [batch]
  JOINT_STEP_COUNTS,   // [batch]
  JOINT_OPERANDS,
  JOINT_SIDES = 2,
};

// Its result is [scores, batch, frames, steps], and 0 past the counts: two logits, and the log-sum-exp of
// all.
enum { SCORE_BLANK, SCORE_LABEL, SCORE_NORM, SCORE_COUNT };

// Takes the body and attributes of a transducer_loss. A tile has at most `strides` frames and steps, and a
// group about `count` tiles. The gradient keeps the logits of the first rounds: at most `chunk`, and at most
// half. Without a count, the op gets what suits a processor and keeps none.
Node *op_joint_scores(Builder *builder, const Node *loss, Node *const operands[JOINT_OPERANDS]);
// Gives those attributes to each joint_scores that has none.
void choose_joint_tiles(Module *module, bool is_for_gpu, bool has_memory_to_spare);
// [batch, frames, steps], from joint_scores or its cotangent.
Node *one_score(Builder *builder, Node *scores, int score);

// For both ops. The body's arguments are [tiles, frames, steps, width], over symbols that no bucket binds.
Type joint_argument(Module *module, const Node *node, int side);
bool check_joint(Module *module, const Node *node);

// The pairs are for frames and for steps.
typedef struct {
  const Node *scores;
  Type cells;  // i32 [batch, frames, steps]
  Type lines;  // i32 [batch, blocks of steps]
  Size tile[JOINT_SIDES], blocks[JOINT_SIDES];
  Size group, most_rounds, kept_rounds;
} JointTiling;

JointTiling tiling_of(Module *module, const Node *scores);
// Whether each cell is within its row's counts.
Node *real_cells(Builder *builder, const JointTiling *tiling);
// An operand [batch, frames or steps, ...] as [batch * blocks, frames or steps of a tile, ...], and back.
Node *cut_into_blocks(Builder *builder, const JointTiling *tiling, Node *value, int side);
Node *join_blocks(Builder *builder, const JointTiling *tiling, Node *blocks, int side);
// How many tiles it takes to cover so many frames or steps.
Node *count_tiles(Builder *builder, const JointTiling *tiling, Node *lengths, int side);

typedef struct {
  Node *rounds;
  Node *line_starts;          // For each line, where in the list its run begins.
  Node *blocks[JOINT_SIDES];  // [most rounds, group]: of cut_into_blocks, and -1 past the list's end.
} TileList;

// From each line, the `counts` tiles from number `firsts` on.
TileList list_tiles(Builder *builder, const JointTiling *tiling, Node *firsts, Node *counts);
// [most rounds, group, frames, steps]: the listed cells' places in the flattened lattice, or -1.
Node *listed_cells(Builder *builder, const JointTiling *tiling, const TileList *list);

// An unfinished scan over a list, with the joint in its body.
typedef struct {
  Node *loop;
  Builder body;
  Node *blocks[JOINT_SIDES];  // [group]
  Node *sides[JOINT_SIDES];   // [group, frames or steps, width]
  Node *labels;               // [group, frames, steps]
  NodeList joint;             // The nodes from the sides to the logits.
  Node *logits;               // [group, frames, steps, classes]
} TileLoop;

TileLoop begin_tile_loop(Builder *builder, const JointTiling *tiling, const TileList *list);

// What the forward pass can leave for the backward one.
typedef struct {
  Node *logits;       // [kept rounds * group, frames, steps, classes]: of the first tiles in its list.
  Node *line_starts;  // Of that list.
} KeptLogits;

// The decomposition of joint_scores. `kept` may be NULL.
Node *score_real_cells(Builder *builder, const JointTiling *tiling, KeptLogits *kept);
