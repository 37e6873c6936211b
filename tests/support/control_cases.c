// The op cases with loops and conditions.
#include "tests/support/op_cases.h"

static Node *time_major(Builder *builder, Node *input) {
  return op_transpose(builder, op_fill_padding(builder, input, INTEGERS(1), 0), INTEGERS(1, 0, 2));
}

// An RNN, in each mix of reversed, stopped at the longest row, and recomputed.
static Node *recurrence(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 5);
  Axis rows = input->type.axes[0], frames = input->type.axes[1];
  Node *projection = real_input(sketch, TENSOR(F32, 5, 7)), *feedback = real_input(sketch, TENSOR(F32, 7, 7));
  Node *bias = real_input(sketch, TENSOR(F32, 7));
  Node *loop = begin_scan(builder, frames.size,
                          variant & 2 ? op_reduce_max(builder, frames.lengths, INTEGERS(0)) : NULL);
  loop->attributes.reverse = variant & 1;
  loop->attributes.recompute = variant & 4;
  Builder body = builder_in_body(builder, loop, 0);
  Node *state = add_carry(builder, loop, real_input(sketch, SHAPED(F32, rows, DENSE(7))));
  Node *fresh = op_matmul(&body, add_slice(builder, loop, time_major(builder, input)), projection);
  Node *next = op_add(&body, fresh, op_matmul(&body, state, feedback));
  next = op_unary(&body, OP_TANH, op_add(&body, next, bias));
  Node *goes_on =
      op_binary(&body, OP_LESS, loop_index(loop), op_broadcast_rows(&body, frames.lengths, next->type));
  next = op_select(&body, goes_on, next, state);
  Node *last = set_next(loop, state, next), *stack = add_stack(builder, loop, next);
  finish_node(builder, loop);
  Node *states = op_mark_axis(builder, op_transpose(builder, stack, INTEGERS(1, 0, 2)), 1, frames.lengths);
  return op_add(builder, states, op_broadcast_along(builder, last, states->type, INTEGERS(1)));
}

// Carries that swap, stay as they are or take a slice, and stacks of arguments and of outer values: none of
// them is computed, so a loop that works in place must copy them with care.
static Node *idle_carries(Sketch *sketch, Builder *builder, int variant) {
  Type type = TENSOR(F32, 9);
  Node *outer = real_input(sketch, type);
  Node *loop = begin_scan(builder, 5, variant == 0 ? NULL : GIVEN(sketch, SCALAR(I32), 3 * (variant - 1)));
  Node *slice = add_slice(builder, loop, real_input(sketch, TENSOR(F32, 5, 9)));
  Node *carries[5], *results[8];
  for (int index = 0; index < 5; index++)
    carries[index] = add_carry(builder, loop, index < 3 ? real_input(sketch, type) : outer);
  Node *nexts[] = {carries[1], carries[0], carries[2], slice, outer}, *items[] = {carries[0], slice, outer};
  for (int index = 0; index < 5; index++) results[index] = set_next(loop, carries[index], nexts[index]);
  for (int index = 0; index < 3; index++) results[5 + index] = add_stack(builder, loop, items[index]);
  finish_node(builder, loop);
  Node *total = op_real(builder, 0);
  for (int index = 0; index < COUNT_OF(results); index++)
    total = op_add(builder, total, weighted_sum(sketch, results[index]));
  return total;
}

// The loop runs on past its sequence's length, where the slices are zeros.
static Node *short_sequence(Sketch *sketch, Builder *builder, int variant) {
  Node *sequence = real_input(sketch, SHAPED(F32, batch_axis(sketch), DENSE(5)));
  Node *weights = real_input(sketch, TENSOR(F32, 5, 5));
  Node *loop = begin_scan(builder, 4, NULL);
  loop->attributes.reverse = variant;
  Builder body = builder_in_body(builder, loop, 0);
  Node *state = add_carry(builder, loop, real_input(sketch, TENSOR(F32, 5)));
  Node *slice = add_slice(builder, loop, sequence);
  Node *next = op_add(&body, state, op_matmul(&body, slice, weights));
  Node *last = set_next(loop, state, op_unary(&body, OP_COS, op_add(&body, next, slice)));
  finish_node(builder, loop);
  return last;
}

// An LSTM's way: gates are slices of one product, and the stack is of joined pieces.
static Node *gates(Sketch *sketch, Builder *builder, int variant) {
  Node *weights = real_input(sketch, TENSOR(F32, 5, 15));
  Node *loop = begin_scan(builder, 4, variant == 0 ? NULL : GIVEN(sketch, SCALAR(I32), 3));
  Builder body = builder_in_body(builder, loop, 0);
  Node *hidden = add_carry(builder, loop, real_input(sketch, TENSOR(F32, 3, 5)));
  Node *cell = add_carry(builder, loop, op_constant(builder, hidden->type, 0));
  Node *fresh = add_slice(builder, loop, real_input(sketch, TENSOR(F32, 4, 3, 15)));
  Node *sums = op_add(&body, fresh, op_matmul(&body, hidden, weights)), *gate[3];
  for (int index = 0; index < 3; index++)
    gate[index] = op_unary(&body, OP_SIGMOID, op_slice(&body, sums, 1, (int64_t)5 * index, 5));
  Node *next_cell = op_add(&body, op_multiply(&body, cell, gate[0]), gate[1]);
  Node *next_hidden = op_multiply(&body, gate[2], op_unary(&body, OP_TANH, next_cell));
  set_next(loop, cell, next_cell);
  set_next(loop, hidden, next_hidden);
  Node *stack = add_stack(builder, loop, op_concatenate(&body, (Node *[]){next_hidden, cell}, 2, 1));
  finish_node(builder, loop);
  return stack;
}

// The inner loop runs as many rounds as the outer one's index, in one variant.
static Node *nested_scans(Sketch *sketch, Builder *builder, int variant) {
  Node *weights = input_between(sketch, TENSOR(F32, 6, 6), -0.125, 0.125);  // Larger ones make it chaotic.
  Node *outer = begin_scan(builder, 4, variant == 2 ? GIVEN(sketch, SCALAR(I32), 3) : NULL);
  outer->attributes.recompute = variant == 3;
  Builder middle = builder_in_body(builder, outer, 0);
  Node *total = add_carry(builder, outer, real_input(sketch, TENSOR(F32, 2, 6)));
  Node *block = add_slice(builder, outer, real_input(sketch, TENSOR(F32, 4, 3, 2, 6)));

  Node *inner = begin_scan(&middle, 3, variant == 1 ? loop_index(outer) : NULL);
  inner->attributes.reverse = variant == 2;
  Builder body = builder_in_body(&middle, inner, 0);
  Node *state = add_carry(&middle, inner, total);
  Node *next = op_matmul(&body, op_multiply(&body, state, total), weights);
  next = op_unary(&body, OP_SIN, op_add(&body, next, add_slice(&middle, inner, block)));
  Node *last = set_next(inner, state, next), *states = add_stack(&middle, inner, next);
  finish_node(&middle, inner);

  Node *result = set_next(outer, total, op_add(&middle, last, op_reduce_sum(&middle, states, INTEGERS(0))));
  Node *stack = add_stack(builder, outer, op_zero_padding(&middle, states));
  finish_node(builder, outer);
  return op_add(builder, stack, result);
}

static Node *branches(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 5), *weights = real_input(sketch, TENSOR(F32, 5, 5));
  Node *cond = begin_cond(builder, GIVEN(sketch, SCALAR(BOOL), variant));
  Builder if_true = builder_in_body(builder, cond, 0), if_false = builder_in_body(builder, cond, 1);
  Node *firsts[] = {op_unary(&if_true, OP_TANH, op_matmul(&if_true, input, weights)), weights};
  Node *seconds[] = {input, op_unary(&if_false, OP_EXP, weights)}, *results[2];
  finish_cond(builder, cond, 2, firsts, seconds, results);
  return op_matmul(builder, results[0], results[1]);
}

// The branches' frames have other bounds and other lengths.
static Node *unequal_branches(Sketch *sketch, Builder *builder, int variant) {
  Axis rows = batch_axis(sketch);
  Node *longer = real_input(sketch, SHAPED(F32, rows, ragged_axis(sketch, rows, 9, 1), DENSE(3)));
  Node *shorter = real_input(sketch, SHAPED(F32, rows, padded_axis(sketch, 4, 1), DENSE(3)));
  Node *cond = begin_cond(builder, GIVEN(sketch, SCALAR(BOOL), variant)), *result = NULL;
  Builder if_true = builder_in_body(builder, cond, 0);
  finish_cond(builder, cond, 1, (Node *[]){op_unary(&if_true, OP_SIN, longer)}, &shorter, &result);
  return op_softmax(builder, result, 1);
}

static Node *cond_in_scan(Sketch *sketch, Builder *builder, int variant) {
  Node *weights = real_input(sketch, TENSOR(F32, 5, 5));
  Node *loop = begin_scan(builder, 5, NULL);
  loop->attributes.reverse = variant;
  Builder body = builder_in_body(builder, loop, 0);
  Node *state = add_carry(builder, loop, real_input(sketch, TENSOR(F32, 3, 5))), *next = NULL;
  Node *is_odd = op_convert(&body, op_with_number(&body, OP_REMAINDER, loop_index(loop), 2), BOOL);
  Node *cond = begin_cond(&body, is_odd);
  Builder if_true = builder_in_body(&body, cond, 0);
  finish_cond(&body, cond, 1, (Node *[]){op_unary(&if_true, OP_TANH, op_matmul(&if_true, state, weights))},
              &state, &next);
  Node *last = set_next(loop, state, next);
  finish_node(builder, loop);
  return last;
}

static Node *scan_in_cond(Sketch *sketch, Builder *builder, int variant) {
  Node *first = real_input(sketch, TENSOR(F32, 7)), *factors = real_input(sketch, TENSOR(F32, 4, 7)),
       *result = NULL;
  Node *cond = begin_cond(builder, GIVEN(sketch, SCALAR(BOOL), variant));
  Builder if_true = builder_in_body(builder, cond, 0);
  Node *loop = begin_scan(&if_true, 4, NULL);
  Builder body = builder_in_body(&if_true, loop, 0);
  Node *state = add_carry(&if_true, loop, first);
  Node *last = set_next(
      loop, state, op_unary(&body, OP_COS, op_multiply(&body, state, add_slice(&if_true, loop, factors))));
  finish_node(&if_true, loop);
  finish_cond(builder, cond, 1, &last, &first, &result);
  return result;
}

// It stops at once, by its condition, or at its bound. No gradient passes through it.
static Node *counting(Sketch *sketch, Builder *builder, int variant) {
  Node *limit = GIVEN(sketch, SCALAR(I32), 4 * variant);
  Node *loop = begin_while(builder, 6);
  Builder body = builder_in_body(builder, loop, 0);
  Node *goes_on = add_carry(builder, loop, op_binary(builder, OP_LESS, op_integer(builder, 0), limit));
  Node *counts = add_carry(builder, loop, input_between(sketch, TENSOR(I32, 11), 0, 5));
  set_next(loop, goes_on, op_binary(&body, OP_LESS, op_offset(&body, loop_index(loop), 1), limit));
  Node *last = set_next(loop, counts, op_add(&body, op_reverse(&body, counts, 0), loop_index(loop)));
  finish_node(builder, loop);
  return op_multiply(builder, op_convert(builder, last, F32), real_input(sketch, TENSOR(F32, 11)));
}

static const OpCase cases[] = {
    {"recurrence", recurrence, 8},
    {"idle_carries", idle_carries, 3},
    {"nested_scans", nested_scans, 4},
    {"cond", branches, 2},
    {"unequal_branches", unequal_branches, 2},
    {"cond_in_scan", cond_in_scan, 2},
    {"scan_in_cond", scan_in_cond, 2},
    {"while", counting, 3},
    {"short_sequence", short_sequence, 2},
    {"gates", gates, 2},
};

const OpCases control_op_cases = {cases, COUNT_OF(cases)};
