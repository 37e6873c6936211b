// The CTC (Graves et al. 2006) and transducer (Graves 2012) losses. Each decomposes into a scan that sums the
// paths through a lattice, in logs; its gradient is the backward recursion.
#include "ir/joint_tiles.h"
#include "ir/ops/rules.h"

// The log of a probability of zero. It is finite so that differences and gradients stay finite too.
static const double IMPOSSIBLE = -1e30;

static Node *log_add(Builder *builder, int count, Node *const *terms) {
  Node *peak = terms[0];
  for (int index = 1; index < count; index++) peak = op_binary(builder, OP_MAXIMUM, peak, terms[index]);
  peak = op_unary(builder, OP_STOP_GRADIENT, peak);
  Node *sum = NULL;
  for (int index = 0; index < count; index++) {
    Node *share = op_unary(builder, OP_EXP, op_subtract(builder, terms[index], peak));
    sum = sum == NULL ? share : op_add(builder, sum, share);
  }
  return op_add(builder, peak, op_unary(builder, OP_LOG, sum));
}

// The length of each row along `axis`, and 0 for filler rows.
static Node *row_lengths(Builder *builder, const Node *value, int axis, Axis rows) {
  Node *lengths =
      op_broadcast_rows(builder, op_lengths(builder, value->type.axes[axis]), TENSOR(I32, rows.size));
  return op_zero_padding(builder, op_mark_axis(builder, lengths, 0, rows.lengths));
}

// [batch, states]: certain for state 0.
static Node *starting_paths(Builder *builder, Type states) {
  Node *is_start = op_with_number(builder, OP_EQUAL, op_iota(builder, states, 1), 0);
  return op_select_or(builder, is_start, op_constant(builder, states, 0), IMPOSSIBLE);
}

static Node *from_earlier_state(Builder *builder, Node *paths, int64_t distance) {
  Node *state = op_iota(builder, paths->type, 1);
  Node *exists = op_binary(builder, OP_LESS_EQUAL, op_integer(builder, distance), state);
  return op_select_or(builder, exists, op_shift(builder, paths, 1, distance, paths->type.axes[1]),
                      IMPOSSIBLE);
}

// Scans `rounds` steps for each row. The caller's body gives `next` to end_lattice.
typedef struct {
  Node *loop, *paths, *rounds;
  Builder body;
} Lattice;

static Lattice begin_lattice(Builder *builder, Size bound, Node *rounds, Type states) {
  Lattice lattice = {.loop = begin_scan(builder, bound, op_reduce_max(builder, rounds, INTEGERS(0))),
                     .rounds = rounds};
  lattice.paths = add_carry(builder, lattice.loop, starting_paths(builder, states));
  lattice.body = builder_in_body(builder, lattice.loop, 0);
  return lattice;
}

static Node *end_lattice(Builder *builder, Lattice *lattice, Node *next) {
  Node *rounds = op_broadcast_rows(&lattice->body, lattice->rounds, next->type);
  Node *goes_on = op_binary(&lattice->body, OP_LESS, loop_index(lattice->loop), rounds);
  Node *last =
      set_next(lattice->loop, lattice->paths, op_select(&lattice->body, goes_on, next, lattice->paths));
  finish_node(builder, lattice->loop);
  return last;
}

static bool infer_row_losses(Module *module, Node *node) {
  int labels = node->operands.count - 1;
  if (!expect_operand(module, node, labels, I32, 2)) return false;
  node->type = remove_axis(with_element(operand(node, labels)->type, F32), 1);
  for (int index = 0; index < labels; index++) {
    if (!expect_operand(module, node, index, F32, 3) ||
        !merge_axis(module, node, &node->type.axes[0], operand(node, index)->type.axes[0]))
      return false;
    if (operand(node, index)->type.axes[2].lengths != NULL)
      return node_error(module, node, "the last axis of %s must be dense",
                        type_of(module, operand(node, index)));
  }
  return true;
}

// Operand `index`, with zeros in its padding and in filler rows.
static Node *dense_operand(Builder *builder, const Node *node, int index) {
  return op_zero_padding(builder, op_mark_axis(builder, operand(node, index), 0, node->type.axes[0].lengths));
}

bool infer_ctc_loss(Module *module, Node *node) { return infer_row_losses(module, node); }

Node *op_ctc_loss(Builder *builder, Node *logits, Node *labels) {
  return BUILD(builder, OP_CTC_LOSS, INFERRED, NO_ATTRIBUTES, logits, labels);
}

Node *decompose_ctc_loss(Builder *builder, Node *node) {
  Axis rows = node->type.axes[0];
  Node *logits = dense_operand(builder, node, 0), *labels = dense_operand(builder, node, 1);
  Type states = TENSOR(F32, rows.size, size_formula(&builder->module->sizes, size_of(labels, 1), 2, 1, 1));

  // The states are blank, label 0, blank, label 1, ... A path may skip the blank between different labels.
  Node *state = op_iota(builder, states, 1);
  Node *is_label = op_with_number(builder, OP_EQUAL, op_with_number(builder, OP_REMAINDER, state, 2), 1);
  Node *token = op_select_or(builder, is_label, op_with_number(builder, OP_DIVIDE, state, 2), -1);
  Node *classes = op_gather(builder, labels, 1, token);
  Node *repeats = op_binary(builder, OP_EQUAL, classes, op_shift(builder, classes, 1, 2, states.axes[1]));
  Node *may_skip = op_binary(builder, OP_AND, is_label, op_unary(builder, OP_NOT, repeats));

  Type cells = insert_axis(states, 1, logits->type.axes[1]);
  Node *picked = op_gather(builder, logits, 2, op_broadcast_along(builder, classes, cells, INTEGERS(1)));
  Node *norm = op_broadcast_along(builder, op_log_sum_exp(builder, logits, 2), cells, INTEGERS(2));
  Node *by_frame = op_transpose(builder, op_subtract(builder, picked, norm), INTEGERS(1, 0, 2));

  Lattice lattice =
      begin_lattice(builder, size_of(logits, 1), row_lengths(builder, operand(node, 0), 1, rows), states);
  Builder *body = &lattice.body;
  Node *ways[3] = {lattice.paths, from_earlier_state(body, lattice.paths, 1)};
  ways[2] = op_select_or(body, may_skip, from_earlier_state(body, lattice.paths, 2), IMPOSSIBLE);
  Node *arrived = log_add(body, 3, ways);
  Node *paths =
      end_lattice(builder, &lattice, op_add(body, arrived, add_slice(builder, lattice.loop, by_frame)));

  Node *last_state = op_scale(builder, row_lengths(builder, operand(node, 1), 1, rows), 2);
  Node *endings[2] = {op_gather(builder, paths, 1, last_state)};
  endings[1] = op_gather(builder, from_earlier_state(builder, paths, 1), 1, last_state);
  return op_mark_padding(builder, op_unary(builder, OP_NEGATE, log_add(builder, 2, endings)), node->type);
}

bool infer_transducer_loss(Module *module, Node *node) {
  if (!infer_row_losses(module, node)) return false;
  if (size_of(operand(node, 1), 1) != size_formula(&module->sizes, size_of(operand(node, 2), 1), 1, 1, 1))
    return node_error(module, node, "the predictions %s must be one longer than the labels %s",
                      type_of(module, operand(node, 1)), type_of(module, operand(node, 2)));
  return check_joint(module, node);
}

Node *op_transducer_loss(Builder *builder, Node *encoded, Node *predicted, Node *labels, Joint *joint,
                         const void *context) {
  Module *module = builder->module;
  Node *node = begin_node(builder, OP_TRANSDUCER_LOSS, INFERRED, NO_ATTRIBUTES);
  Node *operands[] = {encoded, predicted, labels};
  for (int index = 0; index < COUNT_OF(operands); index++)
    APPEND(module->arena, node->operands, operands[index]);
  Region *body = add_body(module, node);
  for (int index = 0; index < 2; index++) add_argument(module, body, joint_argument(module, node, index));
  Builder inside = builder_in_body(builder, node, 0);
  APPEND(module->arena, body->yields,
         joint(&inside, body->arguments.items[0], body->arguments.items[1], context));
  return finish_node(builder, node);
}

// The log probabilities [batch, frames, tokens + 1] of blank and of the next label.
static void score_moves(Builder *builder, Node *node, Node *frame_counts, Node *token_counts,
                        Node *moves[2]) {
  Node *operands[JOINT_OPERANDS] = {[JOINT_FRAME_COUNTS] = frame_counts};
  for (int index = JOINT_ENCODED; index <= JOINT_LABELS; index++)
    operands[index] = dense_operand(builder, node, index);
  operands[JOINT_LABELS] = op_pad(builder, operands[JOINT_LABELS], 1, 0, size_of(operand(node, 1), 1));
  operands[JOINT_STEP_COUNTS] = op_offset(builder, token_counts, 1);
  Node *scores = op_joint_scores(builder, node, operands);
  Node *norm = one_score(builder, scores, SCORE_NORM);
  for (int move = SCORE_BLANK; move <= SCORE_LABEL; move++)
    moves[move] = op_subtract(builder, one_score(builder, scores, move), norm);
}

// [diagonals, batch, tokens + 1]: the cell (t, u) is on diagonal t + u. No move starts outside a row's
// frames.
static Node *by_diagonal(Builder *builder, Node *moves, Node *frame_counts, Size diagonals) {
  Type skewed = moves->type;
  skewed.axes[1].size = diagonals;
  Node *diagonal = op_iota(builder, skewed, 1);
  Node *frame = op_subtract(builder, diagonal, op_iota(builder, skewed, 2));
  Node *inverse = op_iota(builder, moves->type, 1);
  inverse = op_add(builder, inverse, op_iota(builder, moves->type, 2));
  Node *has_begun = op_binary(builder, OP_LESS_EQUAL, op_integer(builder, 0), frame);
  Node *goes_on = op_binary(builder, OP_LESS, frame, op_broadcast_rows(builder, frame_counts, skewed));
  Node *is_real = op_binary(builder, OP_AND, has_begun, goes_on);
  return op_transpose(
      builder, op_select_or(builder, is_real, op_permute(builder, moves, 1, frame, inverse), IMPOSSIBLE),
      INTEGERS(1, 0, 2));
}

// Cells on one diagonal depend only on the one before. A path ends at (frames, tokens), after its last blank.
Node *decompose_transducer_loss(Builder *builder, Node *node) {
  Axis rows = node->type.axes[0];
  Node *frame_counts = row_lengths(builder, operand(node, 0), 1, rows);
  Node *token_counts = row_lengths(builder, operand(node, 2), 1, rows);
  Node *moves[2];
  score_moves(builder, node, frame_counts, token_counts, moves);
  Size diagonals =
      size_sum(&builder->module->sizes, size_of(operand(node, 0), 1), size_of(operand(node, 2), 1));
  for (int move = 0; move < 2; move++)
    moves[move] = by_diagonal(builder, moves[move], frame_counts, diagonals);

  Type states = TENSOR(F32, rows.size, size_of(operand(node, 1), 1));
  Lattice lattice = begin_lattice(builder, diagonals, op_add(builder, frame_counts, token_counts), states);
  Node *ways[2];
  for (int move = 0; move < 2; move++)
    ways[move] = op_add(&lattice.body, lattice.paths, add_slice(builder, lattice.loop, moves[move]));
  ways[1] = from_earlier_state(&lattice.body, ways[1], 1);
  Node *paths = end_lattice(builder, &lattice, log_add(&lattice.body, 2, ways));
  return op_mark_padding(builder, op_unary(builder, OP_NEGATE, op_gather(builder, paths, 1, token_counts)),
                         node->type);
}
