// What a transducer's lattice needs of its joint, for each real cell. ir/joint_tiles.h describes the op, and
// passes/differentiate_joint.c has its gradient.
#include "ir/joint_tiles.h"
#include "ir/ops/rules.h"
#include "ir/rewrite.h"

Type joint_argument(Module *module, const Node *node, int side) {
  static const char *const symbols[] = {"joint_tiles", "joint_frames", "joint_steps"};
  Integers sizes = {0};
  for (int axis = 0; axis < COUNT_OF(symbols); axis++)
    append_integer(&sizes, size_symbol(&module->sizes, symbols[axis]));
  append_integer(&sizes, size_of(operand(node, side), 2));
  return dense_tensor(F32, sizes);
}

static bool has_tile_limits_or_none(const Attributes *attributes) {
  Integers tile = attributes->strides;
  if (attributes->count == 0) return tile.count == 0;
  return attributes->count > 0 && tile.count == JOINT_SIDES && tile.items[0] > 0 && tile.items[1] > 0;
}

bool check_joint(Module *module, const Node *node) {
  if (!has_tile_limits_or_none(&node->attributes))
    return node_error(module, node, "%s needs a positive count and two positive strides, or neither",
                      op_name(node->op));
  const Region *joint = node->bodies[0];
  bool fits = node->body_count == 1 && joint->arguments.count == JOINT_SIDES && joint->yields.count == 1;
  for (int side = 0; fits && side < JOINT_SIDES; side++) {
    Type wanted = joint_argument(module, node, side);
    fits = same_type(&joint->arguments.items[side]->type, &wanted);
  }
  Type logits = joint_argument(module, node, 0);
  if (fits) logits.axes[3].size = size_of(joint->yields.items[0], 3);
  if (!fits || !same_type(&joint->yields.items[0]->type, &logits))
    return node_error(
        module, node,
        "the joint must turn two values [joint_tiles, joint_frames, joint_steps, width] into logits");
  FOR_EACH_NODE (inner, joint)
    if (has_trait(inner, MANY_RESULTS))
      return node_error(module, inner, "a joint cannot hold %s", op_name(inner->op));
  return true;
}

bool infer_joint_scores(Module *module, Node *node) {
  const Node *encoded = operand(node, JOINT_ENCODED), *predicted = operand(node, JOINT_PREDICTED);
  Size batch = size_of(encoded, 0), frames = size_of(encoded, 1), steps = size_of(predicted, 1);
  Type wanted[JOINT_OPERANDS] = {TENSOR(F32, batch, frames, size_of(encoded, 2)),
                                 TENSOR(F32, batch, steps, size_of(predicted, 2)), TENSOR(I32, batch, steps),
                                 TENSOR(I32, batch), TENSOR(I32, batch)};
  for (int index = 0; index < JOINT_OPERANDS; index++)
    if (!expect_type(module, node, index, wanted[index])) return false;
  node->type = TENSOR(F32, SCORE_COUNT, batch, frames, steps);
  return check_joint(module, node);
}

Node *op_joint_scores(Builder *builder, const Node *loss, Node *const operands[JOINT_OPERANDS]) {
  Node *node = copy_node(builder, loss, &(NodeMap){.arena = builder->module->arena});
  unlink_node(node);
  node->op = OP_JOINT_SCORES;
  node->label = NULL;
  node->operands.count = 0;
  for (int index = 0; index < JOINT_OPERANDS; index++)
    APPEND(builder->module->arena, node->operands, operands[index]);
  return finish_node(builder, node);
}

Node *one_score(Builder *builder, Node *scores, int score) {
  return op_reshape(builder, op_slice(builder, scores, 0, score, 1), 0, 1, NO_INTEGERS);
}

static TileList list_real_tiles(Builder *builder, const JointTiling *tiling) {
  Node *counts[JOINT_SIDES];
  for (int side = 0; side < JOINT_SIDES; side++) {
    Node *tiles = count_tiles(builder, tiling, operand(tiling->scores, JOINT_FRAME_COUNTS + side), side);
    counts[side] = op_broadcast_rows(builder, tiles, tiling->lines);
  }
  Node *is_real = op_binary(builder, OP_LESS, op_iota(builder, tiling->lines, 1), counts[JOINT_PREDICTED]);
  Node *firsts = op_constant(builder, tiling->lines, 0);
  return list_tiles(builder, tiling, firsts, op_select_or(builder, is_real, counts[JOINT_ENCODED], 0));
}

// Where each real cell is among all the listed ones, or -1. A line's tiles lie end to end there.
static Node *places_in_list(Builder *builder, const JointTiling *tiling, const TileList *list) {
  Node *frames = op_extent(builder, tiling->tile[0]), *steps = op_extent(builder, tiling->tile[1]);
  Node *step = op_iota(builder, remove_axis(tiling->cells, 1), 1);
  Node *first = op_gather(builder, list->line_starts, 1, op_divide(builder, step, steps));
  first = op_multiply(builder, op_multiply(builder, first, frames), steps);
  first = op_add(builder, first, op_binary(builder, OP_REMAINDER, step, steps));
  Node *place = op_multiply(builder, op_iota(builder, tiling->cells, 1), steps);
  place = op_add(builder, place, op_broadcast_along(builder, first, tiling->cells, INTEGERS(1)));
  return op_select_or(builder, real_cells(builder, tiling), place, -1);
}

// Gives each score at those of `places` that are in the list, and 0 at the others. `logits` may be NULL.
static void score_list(Builder *builder, const JointTiling *tiling, const TileList *list, Node *places,
                       Node *scores[SCORE_COUNT], Node **logits) {
  TileLoop tiles = begin_tile_loop(builder, tiling, list);
  scores[SCORE_NORM] = op_log_sum_exp(&tiles.body, tiles.logits, 3);
  scores[SCORE_BLANK] =
      op_gather(&tiles.body, tiles.logits, 3, op_constant(&tiles.body, tiles.labels->type, 0));
  scores[SCORE_LABEL] = op_gather(&tiles.body, tiles.logits, 3, tiles.labels);
  for (int score = 0; score < SCORE_COUNT; score++)
    scores[score] = add_stack(builder, tiles.loop, scores[score]);
  if (logits != NULL) *logits = add_stack(builder, tiles.loop, tiles.logits);
  finish_node(builder, tiles.loop);
  // Nothing reads a round that did not run, so the stacks count as dense.
  if (logits != NULL) *logits = op_mark_axis(builder, *logits, 0, NULL);
  for (int score = 0; score < SCORE_COUNT; score++)
    scores[score] =
        op_gather(builder, op_flatten(builder, op_mark_axis(builder, scores[score], 0, NULL)), 0, places);
}

// Scores the rounds that are kept, and takes them off the front of `list` and out of `places`.
static KeptLogits score_kept_rounds(Builder *builder, const JointTiling *tiling, TileList *list,
                                    Node **places, Node *scores[SCORE_COUNT]) {
  SizeTable *sizes = &builder->module->sizes;
  Node *most_rounds = op_extent(builder, tiling->kept_rounds);
  TileList front = {.rounds = op_binary(builder, OP_MINIMUM, list->rounds, most_rounds)};
  list->rounds = op_subtract(builder, list->rounds, front.rounds);
  for (int side = 0; side < JOINT_SIDES; side++) {
    front.blocks[side] = op_slice(builder, list->blocks[side], 0, 0, tiling->kept_rounds);
    list->blocks[side] = op_dynamic_slice(builder, list->blocks[side], 0, most_rounds, tiling->most_rounds);
  }
  Node *logits = NULL;
  score_list(builder, tiling, &front, *places, scores, &logits);
  Size tiles = size_product(sizes, tiling->kept_rounds, tiling->group);
  Size cells = size_product(sizes, tiles, size_product(sizes, tiling->tile[0], tiling->tile[1]));
  *places = op_subtract(builder, *places, op_extent(builder, cells));
  return (KeptLogits){op_reshape(builder, logits, 0, 2, INTEGERS(tiles)), list->line_starts};
}

Node *score_real_cells(Builder *builder, const JointTiling *tiling, KeptLogits *kept) {
  TileList list = list_real_tiles(builder, tiling);
  Node *places = places_in_list(builder, tiling, &list), *earlier[SCORE_COUNT], *scores[SCORE_COUNT];
  if (kept != NULL) *kept = score_kept_rounds(builder, tiling, &list, &places, earlier);
  score_list(builder, tiling, &list, places, scores, NULL);
  for (int score = 0; score < SCORE_COUNT; score++) {
    if (kept != NULL) scores[score] = op_add(builder, earlier[score], scores[score]);
    scores[score] = op_reshape(builder, scores[score], 0, 0, INTEGERS(1));
  }
  return op_concatenate(builder, scores, SCORE_COUNT, 0);
}

Node *decompose_joint_scores(Builder *builder, Node *node) {
  JointTiling tiling = tiling_of(builder->module, node);
  return score_real_cells(builder, &tiling, NULL);
}
