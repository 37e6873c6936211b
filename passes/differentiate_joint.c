// The gradient of a transducer's joint (ir/joint_tiles.h).
//
// A cell's cotangents are in proportion to its occupancy: the share of all paths, by probability, that pass
// through it. Far from the likely alignments that is next to nothing, so the joint runs again only on the
// tiles that matter. The saved normalisers give the softmax without a reduction, and a round whose logits the
// forward pass kept skips their product too.
#include "ir/joint_tiles.h"
#include "ir/rewrite.h"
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

// What a round knows of its cells. Each is [group, frames, steps].
typedef struct {
  Node *labels, *norms, *cotangents[SCORE_COUNT];
} Cells;

static Cells slice_cells(Builder *builder, const JointTiling *tiling, const TileList *list,
                         const TileLoop *tiles, Node *scores, Node *cotangent, Node *matters) {
  Cells cells = {.labels = tiles->labels};
  Node *places = listed_cells(builder, tiling, list), *all_cells = op_flatten(builder, matters);
  matters = op_gather(builder, all_cells, 0, places);
  Node *count = op_extent(builder, size_of(all_cells, 0));
  for (int score = 0; score < SCORE_COUNT; score++, places = op_add(builder, places, count)) {
    Node *listed = op_gather(builder, op_flatten(builder, cotangent), 0, places);
    cells.cotangents[score] = add_slice(builder, tiles->loop, op_select_or(builder, matters, listed, 0));
    if (score != SCORE_NORM) continue;
    listed = op_gather(builder, op_flatten(builder, scores), 0, places);
    cells.norms = add_slice(builder, tiles->loop, op_select_or(builder, matters, listed, UNREACHED));
  }
  return cells;
}

static Node *along_classes(Builder *builder, Node *cells, const Node *logits) {
  return op_broadcast_along(builder, cells, logits->type, INTEGERS(3));
}

static Node *cotangent_of_logits(Builder *builder, const Cells *cells, Node *logits) {
  Node *sum =
      op_unary(builder, OP_EXP, op_subtract(builder, logits, along_classes(builder, cells->norms, logits)));
  sum = op_multiply(builder, sum, along_classes(builder, cells->cotangents[SCORE_NORM], logits));
  Node *classes = op_iota(builder, logits->type, 3);
  for (int score = SCORE_BLANK; score <= SCORE_LABEL; score++) {
    Node *picked =
        score == SCORE_BLANK ? op_integer(builder, 0) : along_classes(builder, cells->labels, logits);
    Node *is_picked = op_binary(builder, OP_EQUAL, classes, picked);
    Node *share = along_classes(builder, cells->cotangents[score], logits);
    sum = op_add(builder, sum, op_select_or(builder, is_picked, share, 0));
  }
  return sum;
}

// Both passes list their tiles in one order, so it is the first rounds whose logits were all kept.
static Node *cotangent_where_kept(Builder *builder, const JointTiling *tiling, const TileList *list,
                                  TileLoop *tiles, const Cells *cells, KeptLogits kept) {
  Node *places = op_take(builder, op_flatten(builder, kept.line_starts), list->blocks[JOINT_PREDICTED]);
  Node *line_length = op_extent(builder, tiling->blocks[JOINT_ENCODED]);
  places =
      op_add(builder, places, op_binary(builder, OP_REMAINDER, list->blocks[JOINT_ENCODED], line_length));
  Node *last = op_reduce_max(builder, places, INTEGERS(1));
  Node *is_kept = op_binary(builder, OP_LESS, last, op_extent(builder, size_of(kept.logits, 0)));
  Node *cond = begin_cond(&tiles->body, add_slice(builder, tiles->loop, is_kept)), *results[2],
       *result = NULL;

  Builder loading = builder_in_body(&tiles->body, cond, 0),
          computing = builder_in_body(&tiles->body, cond, 1);
  results[0] = cotangent_of_logits(&loading, cells,
                                   op_take(&loading, kept.logits, add_slice(builder, tiles->loop, places)));
  NodeMap copies = {.arena = builder->module->arena};
  for (int index = 0; index < tiles->joint.count; index++)
    copy_node(&computing, tiles->joint.items[index], &copies);
  results[1] = cotangent_of_logits(&computing, cells, copy_of(&copies, tiles->logits));
  finish_cond(&tiles->body, cond, 1, &results[0], &results[1], &result);
  return result;
}

// Expands the forward op now, since only its gradient has a use for its logits.
static KeptLogits keep_logits(Module *module, const JointTiling *tiling, Node *scores) {
  KeptLogits kept = {0};
  Builder forward = builder_before(module, scores);
  scores->replacement = score_real_cells(&forward, tiling, &kept);
  return kept;
}

void backpropagate_joint(Tape *tape, Node *scores) {
  Builder *builder = tape->builder;
  JointTiling tiling = tiling_of(builder->module, scores);
  Node *cotangent = cotangent_of(tape, scores), *matters = cells_that_matter(builder, &tiling, cotangent);
  TileList list = list_tiles_that_matter(builder, &tiling, matters);
  TileLoop tiles = begin_tile_loop(builder, &tiling, &list);
  Cells cells = slice_cells(builder, &tiling, &list, &tiles, scores, cotangent, matters);
  Node *seed = tiling.kept_rounds == 0 ? cotangent_of_logits(&tiles.body, &cells, tiles.logits)
                                       : cotangent_where_kept(builder, &tiling, &list, &tiles, &cells,
                                                              keep_logits(builder->module, &tiling, scores));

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
