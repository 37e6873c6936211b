#include "models/training/adafactor.h"

static Node *updates_so_far(Builder *builder, Node *step) {
  return op_convert(builder, op_offset(builder, step, 1), F32);
}

Node *adafactor_rate(Builder *builder, const AdafactorSpec *spec, Node *rate, Node *step) {
  if (!spec->relative_step) return rate;
  return op_binary(builder, OP_MINIMUM, rate, op_unary(builder, OP_RSQRT, updates_so_far(builder, step)));
}

static Node *root_mean_square(Builder *builder, Node *value) {
  return op_unary(
      builder, OP_SQRT,
      op_reduce_mean(builder, op_multiply(builder, value, value), integer_range(0, value->type.rank)));
}

// The average remembers more and more. Its first sample replaces it, so it has no bias to correct.
static Node *average_in_slot(Update *update, const char *kind, Weight weight, Node *sample, Node *finite) {
  Builder *builder = &update->builder;
  Node *logarithm = op_unary(builder, OP_LOG, updates_so_far(builder, update->step));
  Node *share =
      op_unary(builder, OP_EXP, op_scale(builder, logarithm, update->spec->optimizer.adafactor.beta_2_decay));
  weight.type = sample->type;
  Node *average = optimizer_slot(builder, kind, &weight);
  Node *kept = op_multiply(builder, average, op_subtract(builder, op_real(builder, 1), share));
  return assign_if(builder, finite, average, op_add(builder, kept, op_multiply(builder, sample, share)));
}

// Each matrix in the last two axes keeps its second moments by row and by column, and no others.
static Node *normalized_gradient(Update *update, const Weight *weight, Node *gradient, Node *finite) {
  Builder *builder = &update->builder;
  Node *squares = op_offset(builder, op_multiply(builder, gradient, gradient),
                            update->spec->optimizer.adafactor.epsilon_1);
  if (weight->type.rank < 2)
    return op_multiply(
        builder, gradient,
        op_unary(builder, OP_RSQRT, average_in_slot(update, "second_moment", *weight, squares, finite)));
  Integers rows = INTEGERS(weight->type.rank - 2), columns = INTEGERS(weight->type.rank - 1);
  Node *by_row =
      average_in_slot(update, "row_moment", *weight, op_reduce_mean(builder, squares, columns), finite);
  Node *by_column =
      average_in_slot(update, "column_moment", *weight, op_reduce_mean(builder, squares, rows), finite);
  Node *overall = op_broadcast_along(builder, op_reduce_mean(builder, by_row, rows), by_row->type, rows);
  Node *row_factors = op_unary(builder, OP_RSQRT, op_divide(builder, by_row, overall));
  gradient = op_multiply(builder, gradient, op_broadcast_along(builder, row_factors, weight->type, columns));
  return op_multiply(builder, gradient,
                     op_broadcast_along(builder, op_unary(builder, OP_RSQRT, by_column), weight->type, rows));
}

Node *adafactor_change(Update *update, const Weight *weight, Node *gradient, Node *finite) {
  const AdafactorSpec *spec = &update->spec->optimizer.adafactor;
  Builder *builder = &update->builder;
  Node *scale =
      op_with_number(builder, OP_MAXIMUM, root_mean_square(builder, weight->variable), spec->epsilon_2);
  Node *direction = normalized_gradient(update, weight, gradient, finite);
  Node *excess =
      op_with_number(builder, OP_MAXIMUM,
                     op_scale(builder, root_mean_square(builder, direction), 1 / spec->clip_threshold), 1);
  return op_multiply(builder, direction,
                     op_divide(builder, op_multiply(builder, scale, update->step_size), excess));
}
