#include "models/training/schedules.h"

#include <float.h>
#include <math.h>

Node *power_of(Builder *builder, double base, Node *exponent) {
  return op_unary(builder, OP_EXP, op_scale(builder, exponent, log(fmax(base, DBL_MIN))));
}

static Node *transformer_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  Node *warming = op_scale(builder, step, pow(spec->warmup_steps, -1.5));
  // At step 0 the warm-up's 0 is the smaller, so the root need not be infinite.
  Node *cooling = op_unary(builder, OP_RSQRT, op_with_number(builder, OP_MAXIMUM, step, 1));
  Node *rate =
      op_scale(builder, op_binary(builder, OP_MINIMUM, cooling, warming), spec->scale / sqrt(spec->dmodel));
  if (isfinite(spec->max_lr)) rate = op_with_number(builder, OP_MINIMUM, rate, spec->max_lr);
  return op_with_number(builder, OP_MAXIMUM, rate, spec->min_lr);
}

static Node *cyclic_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  Node *warming = op_scale(builder, step, pow(spec->warmup_steps, -1.5));
  Node *cooling = op_unary(builder, OP_RSQRT, op_with_number(builder, OP_MAXIMUM, step, 1));
  Node *base = op_binary(builder, OP_MINIMUM, op_scale(builder, cooling, 2), warming);
  base = op_with_number(builder, OP_MINIMUM, op_scale(builder, base, 1 / sqrt(spec->dmodel)), spec->max_lr);
  Node *cycles = op_scale(builder, step, 0.5 / spec->step_size);
  Node *phase = op_subtract(builder, cycles, op_unary(builder, OP_FLOOR, cycles));
  Node *wave = op_unary(builder, OP_ABS, op_offset(builder, op_scale(builder, phase, 2), -1));
  Node *rate = op_multiply(builder, base, op_offset(builder, wave, 0.5));
  return op_with_number(builder, OP_MINIMUM, op_binary(builder, OP_MINIMUM, rate, warming), spec->max_lr);
}

static Node *exponential_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  Node *periods = NULL;
  if (spec->staircase && spec->decay_steps == floor(spec->decay_steps) && spec->decay_steps <= INT32_MAX) {
    // A rounded quotient can fall just short of a whole number, and the stair would come a step late.
    periods = op_convert(builder, op_with_number(builder, OP_DIVIDE, step, spec->decay_steps), F32);
  } else {
    periods = op_with_number(builder, OP_DIVIDE, op_convert(builder, step, F32), spec->decay_steps);
    if (spec->staircase) periods = op_unary(builder, OP_FLOOR, periods);
  }
  return op_scale(builder, power_of(builder, spec->decay_rate, periods), spec->initial_learning_rate);
}

static Node *cosine_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  Node *progress = op_scale(builder, op_offset(builder, step, -spec->warmup_steps), 1 / spec->decay_steps);
  Node *wave =
      op_unary(builder, OP_COS, op_scale(builder, op_with_number(builder, OP_MINIMUM, progress, 1), M_PI));
  Node *share =
      op_offset(builder, op_scale(builder, op_offset(builder, wave, 1), (1 - spec->alpha) / 2), spec->alpha);
  Node *cooling = op_scale(builder, share, spec->warmup_target);
  if (spec->warmup_steps == 0) return cooling;
  double slope = (spec->warmup_target - spec->initial_learning_rate) / spec->warmup_steps;
  Node *warming = op_offset(builder, op_scale(builder, step, slope), spec->initial_learning_rate);
  return op_select(builder, op_with_number(builder, OP_LESS, step, spec->warmup_steps), warming, cooling);
}

static Node *polynomial_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  Node *span = op_real(builder, spec->decay_steps);
  if (spec->cycle) {
    // Half a step back, so that no rounding moves the step that ends a cycle into the next.
    Node *before = op_with_number(builder, OP_MAXIMUM, op_offset(builder, step, -0.5), 0);
    Node *finished = op_unary(builder, OP_FLOOR, op_scale(builder, before, 1 / spec->decay_steps));
    span = op_scale(builder, op_offset(builder, finished, 1), spec->decay_steps);
  }
  Node *left = op_divide(builder, op_subtract(builder, span, step), span);
  Node *logarithm = op_unary(builder, OP_LOG, op_with_number(builder, OP_MAXIMUM, left, FLT_MIN));
  Node *share = op_unary(builder, OP_EXP, op_scale(builder, logarithm, spec->power));
  share = op_select_or(builder, op_binary(builder, OP_LESS, step, span), share, 0);
  return op_offset(builder, op_scale(builder, share, spec->initial_learning_rate - spec->end_learning_rate),
                   spec->end_learning_rate);
}

static Node *linear_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  Node *share = op_real(builder, 1);
  if (isfinite(spec->total_steps)) {
    Node *left = op_subtract(builder, op_real(builder, spec->total_steps), step);
    share = op_scale(builder, op_with_number(builder, OP_MAXIMUM, left, 0),
                     1 / (spec->total_steps - spec->warmup_steps));
  }
  if (spec->warmup_steps > 0)
    share = op_binary(builder, OP_MINIMUM, share, op_scale(builder, step, 1 / spec->warmup_steps));
  return op_scale(builder, share, spec->warmup_target);
}

static Node *inverse_root_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  return op_scale(builder,
                  op_unary(builder, OP_RSQRT, op_with_number(builder, OP_MAXIMUM, step, spec->warmup_steps)),
                  spec->scale);
}

Node *scheduled_rate(Builder *builder, const ScheduleSpec *spec, Node *step) {
  switch (spec->type) {
    case SCHEDULE_TRANSFORMER: return transformer_rate(builder, spec, op_convert(builder, step, F32));
    case SCHEDULE_EXPONENTIAL: return exponential_rate(builder, spec, step);
    case SCHEDULE_COSINE: return cosine_rate(builder, spec, op_convert(builder, step, F32));
    case SCHEDULE_CYCLIC: return cyclic_rate(builder, spec, op_convert(builder, step, F32));
    case SCHEDULE_POLYNOMIAL: return polynomial_rate(builder, spec, op_convert(builder, step, F32));
    case SCHEDULE_LINEAR: return linear_rate(builder, spec, op_convert(builder, step, F32));
    case SCHEDULE_INVERSE_ROOT: return inverse_root_rate(builder, spec, op_convert(builder, step, F32));
    case SCHEDULE_CONSTANT: break;
  }
  return op_real(builder, spec->initial_learning_rate);
}
