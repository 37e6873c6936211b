// The plain and composed ops, on small examples whose results can be checked by eye.
#include <math.h>

#include "tests/support/runs.h"
#include "tests/support/suite.h"

#define PAD NAN

// Rows of three and two elements, and a filler row.
static Node *three_rows(Sketch *sketch) {
  Axis rows = {3, GIVEN(sketch, SCALAR(I32), 2)}, columns = {4, GIVEN(sketch, TENSOR(I32, 3), 3, 2, 0)};
  return GIVEN(sketch, SHAPED(F32, rows, columns), -1, -5, -3, PAD, -4, -2, PAD, PAD, PAD, PAD, PAD, PAD);
}

static void reductions_see_real_elements_only(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *value = three_rows(sketch);
  op_output(builder, "row_sums", op_reduce_sum(builder, value, INTEGERS(1)));
  op_output(builder, "column_sums", op_reduce_sum(builder, value, INTEGERS(0)));
  op_output(builder, "row_peaks", op_reduce_max(builder, value, INTEGERS(1)));
  op_output(builder, "column_peaks", op_reduce_max(builder, value, INTEGERS(0)));
  op_output(builder, "least", op_reduce_min(builder, value, INTEGERS(0, 1)));
  op_output(builder, "row_means", op_reduce_mean(builder, value, INTEGERS(1)));
  op_output(builder, "column_means", op_reduce_mean(builder, value, INTEGERS(0)));
  op_output(builder, "mean", op_reduce_mean(builder, value, INTEGERS(0, 1)));
  op_output(builder, "log_sums", op_log_sum_exp(builder, value, 1));
  op_output(builder, "softmax", op_softmax(builder, value, 1));
  op_output(builder, "squares", op_dot(builder, "bt,bt->t", value, value));
  op_output(builder, "weighted",
            op_dot(builder, "bt,t->b", value, GIVEN(sketch, TENSOR(F32, 4), 1, 10, 100, 1000)));
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "row_sums", -9, -6, PAD);
  EXPECT_OUTPUT(&run, "column_sums", -5, -7, -3, 0);
  EXPECT_OUTPUT(&run, "row_peaks", -1, -2, PAD);
  EXPECT_OUTPUT(&run, "column_peaks", -1, -2, -3, -INFINITY);
  EXPECT_OUTPUT(&run, "least", -5);
  EXPECT_OUTPUT(&run, "row_means", -3, -3, PAD);
  EXPECT_OUTPUT(&run, "column_means", -2.5, -3.5, -3, 0);
  EXPECT_OUTPUT(&run, "mean", -3);
  double first = exp(-1) + exp(-5) + exp(-3), second = exp(-4) + exp(-2);
  EXPECT_OUTPUT(&run, "log_sums", log(first), log(second), PAD);
  EXPECT_OUTPUT(&run, "softmax", exp(-1) / first, exp(-5) / first, exp(-3) / first, PAD, exp(-4) / second,
                exp(-2) / second, PAD, PAD, PAD, PAD, PAD, PAD);
  EXPECT_OUTPUT(&run, "squares", 17, 29, 9, 0);
  EXPECT_OUTPUT(&run, "weighted", -351, -24, PAD);
  sketch_destroy(sketch);
}

static void views_move_elements(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *matrix = GIVEN(sketch, TENSOR(F32, 2, 3), 1, 2, 3, 4, 5, 6),
       *column = op_slice(builder, matrix, 1, 1, 1);
  op_output(builder, "transposed", op_transpose(builder, matrix, INTEGERS(1, 0)));
  op_output(builder, "column", column);
  op_output(builder, "padded", op_pad(builder, column, 1, 2, 4));
  op_output(builder, "joined", op_concatenate(builder, (Node *[]){column, matrix}, 2, 1));
  op_output(builder, "spread",
            op_broadcast(builder, op_reshape(builder, column, 0, 2, INTEGERS(2)), matrix->type, INTEGERS(0)));
  op_output(builder, "product", op_dot(builder, "ik,jk->ji", matrix, op_slice(builder, matrix, 0, 1, 1)));
  op_output(builder, "filled", op_fill_padding(builder, three_rows(sketch), INTEGERS(1), 9));
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "transposed", 1, 4, 2, 5, 3, 6);
  EXPECT_OUTPUT(&run, "column", 2, 5);
  EXPECT_OUTPUT(&run, "padded", 0, 0, 2, 0, 0, 0, 5, 0);
  EXPECT_OUTPUT(&run, "joined", 2, 1, 2, 3, 5, 4, 5, 6);
  EXPECT_OUTPUT(&run, "spread", 2, 2, 2, 5, 5, 5);
  EXPECT_OUTPUT(&run, "product", 32, 77);
  EXPECT_OUTPUT(&run, "filled", -1, -5, -3, 9, -4, -2, 9, 9, PAD, PAD, PAD, PAD);
  sketch_destroy(sketch);
}

static void indices_follow_each_rows_length(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *value = three_rows(sketch), *starts = GIVEN(sketch, TENSOR(I32, 3), 2, -1, 0);
  Axis columns = value->type.axes[1];
  op_output(builder, "reversed", op_reverse(builder, value, 1));
  op_output(builder, "shifted", op_shift(builder, value, 1, 1, derive_axis(builder, columns, 1, 1, 1)));
  op_output(builder, "sliced", op_dynamic_slice(builder, value, 1, starts, 2));
  op_output(builder, "updated",
            op_dynamic_update(builder, value, 1, starts, GIVEN(sketch, TENSOR(F32, 3, 2), 1, 2, 3, 4, 5, 6)));
  op_output(
      builder, "windows",
      op_windows(builder, value, 1, derive_axis(builder, columns, 1, 1, 2), 2, 2, 1, op_integer(builder, 1)));
  Node *indices = GIVEN(sketch, TENSOR(I32, 3, 4), 2, -1, 2, 3, 2, 1, 4, 0, 0, 0, 0, 0);
  op_output(builder, "gathered", op_gather(builder, value, 1, indices));
  op_output(builder, "scattered", op_scatter(builder, value, 1, 1, indices, 3));
  op_output(builder, "histogram", op_scatter(builder, value, 0, 2, indices, 3));
  Node *table = GIVEN(sketch, TENSOR(F32, 2, 2), 1, 2, 3, 4);
  op_output(builder, "taken", op_take(builder, table, GIVEN(sketch, TENSOR(I32, 4), 1, -1, 2, 0)));
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "reversed", -3, -5, -1, PAD, -2, -4, PAD, PAD, PAD, PAD, PAD, PAD);
  EXPECT_OUTPUT(&run, "shifted", 0, -1, -5, -3, PAD, 0, -4, -2, PAD, PAD, PAD, PAD, PAD, PAD, PAD);
  EXPECT_OUTPUT(&run, "sliced", -3, 0, 0, -4, PAD, PAD);
  EXPECT_OUTPUT(&run, "updated", -1, -5, 1, PAD, 4, -2, PAD, PAD, PAD, PAD, PAD, PAD);
  EXPECT_OUTPUT(&run, "windows", 0, -1, -5, -3, 0, -4, PAD, PAD, PAD, PAD, PAD, PAD);
  EXPECT_OUTPUT(&run, "gathered", -3, 0, -3, 0, 0, -2, 0, -4, PAD, PAD, PAD, PAD);
  EXPECT_OUTPUT(&run, "scattered", 0, 0, -4, 0, -2, -4, PAD, PAD, PAD);
  EXPECT_OUTPUT(&run, "histogram", 0, -2, -8);
  EXPECT_OUTPUT(&run, "taken", 3, 4, 0, 0, 0, 0, 1, 2);
  sketch_destroy(sketch);
}

static void ranking_prefers_the_first_of_equals(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *scores = GIVEN(sketch, TENSOR(F32, 2, 4), 1, 7, 7, 3, -INFINITY, -INFINITY, 2, -INFINITY);
  op_output(builder, "best", op_argmax(builder, scores, 1));
  op_output(builder, "ranked", op_top_k(builder, scores, 4));
  op_output(builder, "ragged_best", op_argmax(builder, three_rows(sketch), 1));
  op_output(builder, "ragged_ranked", op_top_k(builder, three_rows(sketch), 2));
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "best", 1, 2);
  EXPECT_OUTPUT(&run, "ranked", 1, 2, 3, 0, 2, 0, 1, 3);
  EXPECT_OUTPUT(&run, "ragged_best", 0, 1, PAD);
  EXPECT_OUTPUT(&run, "ragged_ranked", 0, 2, 1, 0, PAD, PAD);
  sketch_destroy(sketch);
}

static void integers_wrap_and_never_trap(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Node *left = GIVEN(sketch, TENSOR(I32, 5), -7, 7, INT32_MIN, INT32_MAX, -1),
       *right = GIVEN(sketch, TENSOR(I32, 5), 2, 0, -1, 1, 60);
  Opcode ops[] = {OP_ADD, OP_DIVIDE, OP_REMAINDER, OP_SHIFT_RIGHT};
  for (int index = 0; index < COUNT_OF(ops); index++)
    op_output(builder, op_name(ops[index]), op_binary(builder, ops[index], left, right));
  op_output(builder, "convert",
            op_convert(builder, GIVEN(sketch, TENSOR(F32, 5), -1.75, 1.75, NAN, INFINITY, -1e20), I32));
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "add", -5, 7, INT32_MAX, INT32_MIN, 59);
  EXPECT_OUTPUT(&run, "divide", -3, 0, 0, INT32_MAX, 0);
  EXPECT_OUTPUT(&run, "remainder", -1, 0, 0, 0, -1);
  EXPECT_OUTPUT(&run, "shift_right", 0x3ffffffe, 7, 1, 0x3fffffff, 15);
  EXPECT_OUTPUT(&run, "convert", -1, 1, 0, 0x1p30, -0x1p30);
  sketch_destroy(sketch);
}

// Appends each digit to a number, so that the result shows the order of the rounds.
static void scan_digits(Sketch *sketch, const char *name, Node *rounds, bool reverse) {
  Builder *builder = &sketch->builder;
  Node *loop = begin_scan(builder, 4, rounds);
  loop->attributes.reverse = reverse;
  Builder body = builder_in_body(builder, loop, 0);
  Node *number = add_carry(builder, loop, op_integer(builder, 9));
  Node *digit = add_slice(builder, loop, GIVEN(sketch, TENSOR(I32, 4), 1, 2, 3, 4));
  Node *next = op_add(&body, op_scale(&body, number, 10), digit);
  Node *last = set_next(loop, number, next), *stack = add_stack(builder, loop, next);
  finish_node(builder, loop);
  op_output(builder, name, last);
  op_output(builder, format_string(sketch->arena, "%s_stack", name), stack);
}

static void scans_run_their_rounds_in_order(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  scan_digits(sketch, "all", NULL, false);
  scan_digits(sketch, "back", GIVEN(sketch, SCALAR(I32), 3), true);
  scan_digits(sketch, "none", GIVEN(sketch, SCALAR(I32), -2), false);
  scan_digits(sketch, "too_many", GIVEN(sketch, SCALAR(I32), 6), true);
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "all_stack", 91, 912, 9123, 91234);
  EXPECT_OUTPUT(&run, "back", 9321);
  EXPECT_OUTPUT(&run, "back_stack", 9321, 932, 93, PAD);
  EXPECT_OUTPUT(&run, "none", 9);
  EXPECT_OUTPUT(&run, "too_many", 94321);
  sketch_destroy(sketch);
}

static void while_stops_at_its_condition_or_bound(void **state) {
  (void)state;
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  for (int bound = 2; bound <= 9; bound += 7) {
    Node *loop = begin_while(builder, bound);
    Builder body = builder_in_body(builder, loop, 0);
    Node *goes_on = add_carry(builder, loop, op_constant(builder, SCALAR(BOOL), 1));
    Node *power = add_carry(builder, loop, op_integer(builder, 1)), *next = op_scale(&body, power, 2);
    set_next(loop, goes_on, op_with_number(&body, OP_LESS, next, 20));
    Node *last = set_next(loop, power, next);
    finish_node(builder, loop);
    op_output(builder, bound == 2 ? "bounded" : "free", last);
  }
  Evaluation run = evaluate_sketch(sketch);
  EXPECT_OUTPUT(&run, "bounded", 4);
  EXPECT_OUTPUT(&run, "free", 32);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, reductions_see_real_elements_only);
  ADD_TEST(&suite, views_move_elements);
  ADD_TEST(&suite, indices_follow_each_rows_length);
  ADD_TEST(&suite, ranking_prefers_the_first_of_equals);
  ADD_TEST(&suite, integers_wrap_and_never_trap);
  ADD_TEST(&suite, scans_run_their_rounds_in_order);
  ADD_TEST(&suite, while_stops_at_its_condition_or_bound);
  return run_suite(&suite, argument_count, arguments);
}
