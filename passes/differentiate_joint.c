// The gradient of a transducer's joint (ir/joint_tiles.h).
//
// A cell's cotangents are in proportion to its occupancy: the share of all paths, by probability, that pass
// through it. Far from the likely alignments that is next to nothing, so the joint runs again only on the
// tiles that matter. The saved normalisers give the softmax without a reduction.
#include "ir/joint_tiles.h"
#include "passes/tape.h"

// Half of f32's spacing at 1. Every path visits every frame, so a frame's occupancies sum to at least 1.
static const double LEAST_OCCUPANCY = 0x1p-24;
// As a normaliser, it makes every probability 0.
static const double UNREACHED = 1e30;

// A row's heaviest cell is one that all paths visit. A cell that is not finite matters, so that it shows.
static Node *cells_that_matter(Builder *builder, const JointTiling *tiling, Node *cotangent) {
  Node *is_real = real_cells(builder, tiling);
  Node *weight = op_reduce_sum(builder, op_unary(builder, OP_ABS, cotangent), INTEGERS(0));
  weight = op_select_or(builder, is_real, weight, 0);
  Node *least = op_scale(builder, op_reduce_max(builder, weight, INTEGERS(1, 2)), LEAST_OCCUPANCY);
  Node *is_light = op_binary(builder, OP_LESS, weight, op_broadcast_rows(builder, least, weight->type));
  return op_unary(builder, OP_NOT,
                  op_binary(builder, OP_OR, is_light, op_with_number(builder, OP_EQUAL, weight, 0)));
}

// For each line, the greatest of `values` among its cells that matter, or 0.
static Node *greatest_in_lines(Builder *builder, const JointTiling *tiling, Node *matters, Node *values) {
  Node *by_step = op_reduce_max(builder, op_select_or(builder, matters, values, 0), INTEGERS(1));
  Node *by_line =
      op_reduce_max(builder, cut_into_blocks(builder, tiling, by_step, JOINT_PREDICTED), INTEGERS(1));
  return op_reshape(builder, by_line, 0, 1, INTEGERS(tiling->lines.axes[0].size, tiling->lines.axes[1].size));
}

// From each line's first tile that matters to its last.
static TileList list_tiles_that_matter(Builder *builder, const JointTiling *tiling, Node *matters) {
  Node *frame = op_iota(builder, tiling->cells, 1), *frames = op_extent(builder, tiling->cells.axes[1].size);
  Node *ends = greatest_in_lines(builder, tiling, matters, op_offset(builder, frame, 1));
  Node *firsts = greatest_in_lines(builder, tiling, matters, op_subtract(builder, frames, frame));
  firsts = op_subtract(builder, frames, firsts);
  firsts = op_divide(builder, firsts, op_extent(builder, tiling->tile[JOINT_ENCODED]));
  Node *counts = op_subtract(builder, count_tiles(builder, tiling, ends, JOINT_ENCODED), firsts);
  return list_tiles(builder, tiling, firsts, op_with_number(builder, OP_MAXIMUM, counts, 0));
}

// Gives each round its cells' `values`, spread along the classes, with `otherwise` where they do not matter.
typedef struct {
  Builder *outside;
  TileLoop *tiles;
  Node *cells, *matters;  // Both as listed.
} Feeder;

static Node *feed(const Feeder *feeder, Node *scores, int score, double otherwise) {
  Builder *outside = feeder->outside;
  TileLoop *tiles = feeder->tiles;
  Node *all = op_flatten(outside, scores);
  Node *first = op_extent(outside, size_of(all, 0));
  first = op_scale(outside, op_with_number(outside, OP_DIVIDE, first, SCORE_COUNT), score);
  Node *listed = op_gather(outside, all, 0, op_add(outside, feeder->cells, first));
  Node *slice = add_slice(outside, tiles->loop, op_select_or(outside, feeder->matters, listed, otherwise));
  return op_broadcast_along(&tiles->body, slice, tiles->logits->type, INTEGERS(3));
}

static Node *cotangent_of_logits(const Feeder *feeder, Node *scores, Node *cotangent) {
  Builder *body = &feeder->tiles->body;
  Node *logits = feeder->tiles->logits, *classes = op_iota(body, logits->type, 3);
  Node *sum = op_unary(body, OP_EXP, op_subtract(body, logits, feed(feeder, scores, SCORE_NORM, UNREACHED)));
  sum = op_multiply(body, sum, feed(feeder, cotangent, SCORE_NORM, 0));
  Node *picked[] = {[SCORE_BLANK] = op_integer(body, 0), [SCORE_LABEL] = NULL};
  picked[SCORE_LABEL] = op_broadcast_along(body, feeder->tiles->labels, logits->type, INTEGERS(3));
  for (int score = 0; score < COUNT_OF(picked); score++) {
    Node *is_picked = op_binary(body, OP_EQUAL, classes, picked[score]);
    sum = op_add(body, sum, op_select_or(body, is_picked, feed(feeder, cotangent, score, 0), 0));
  }
  return sum;
}

void backpropagate_joint(Tape *tape, Node *scores) {
  Builder *builder = tape->builder;
  JointTiling tiling = tiling_of(builder->module, scores);
  Node *cotangent = cotangent_of(tape, scores), *matters = cells_that_matter(builder, &tiling, cotangent);
  TileList list = list_tiles_that_matter(builder, &tiling, matters);
  TileLoop tiles = begin_tile_loop(builder, &tiling, &list);
  Feeder feeder = {builder, &tiles, listed_cells(builder, &tiling, &list), NULL};
  feeder.matters = op_gather(builder, op_flatten(builder, matters), 0, feeder.cells);
  Node *seed = cotangent_of_logits(&feeder, scores, cotangent);

  Tape inner = tape_create(&tiles.body, tape->active);
  for (int side = 0; side < JOINT_SIDES; side++)
    if (is_active(tape, operand(scores, side))) activate(&inner, tiles.sides[side]);
  backpropagate(&inner, tiles.joint, 1, &tiles.logits, &seed);

  tiles.body.scope = scores->scope;
  NodeList captures = active_captures(tape, scores);
  Node **to_captures = sum_over_rounds(builder, tiles.loop, &inner, captures), *to_sides[JOINT_SIDES] = {0};
  for (int side = 0; side < JOINT_SIDES; side++) {
    Node *share = cotangent_of(&inner, tiles.sides[side]);
    if (share == NULL) continue;
    Type whole = operand(tiles.sides[side], 0)->type;
    Node *total = add_carry(builder, tiles.loop, op_constant(builder, whole, 0));
    to_sides[side] = set_next(tiles.loop, total, op_add_rows(&tiles.body, total, tiles.blocks[side], share));
  }
  finish_node(builder, tiles.loop);
  for (int side = 0; side < JOINT_SIDES; side++)
    if (to_sides[side] != NULL)
      add_cotangent(tape, operand(scores, side), join_blocks(builder, &tiling, to_sides[side], side));
  for (int index = 0; index < captures.count; index++)
    add_cotangent(tape, captures.items[index], to_captures[index]);
}
