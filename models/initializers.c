#include "models/initializers.h"

#include <inttypes.h>
#include <math.h>

FirstValue scaled_by_fans(InitializerType initializer, Integers sizes) {
  double field = 1;
  for (int axis = 0; axis < sizes.count - 2; axis++) field *= (double)sizes.items[axis];
  double fan_in = field * (double)sizes.items[sizes.count - 2];
  double fan_out = field * (double)sizes.items[sizes.count - 1];
  switch (initializer) {
    case INITIALIZER_GLOROT_UNIFORM: return (FirstValue){FIRST_UNIFORM, sqrt(6 / (fan_in + fan_out))};
    case INITIALIZER_GLOROT_NORMAL: return (FirstValue){FIRST_TRUNCATED_NORMAL, sqrt(2 / (fan_in + fan_out))};
    case INITIALIZER_HE_UNIFORM: return (FirstValue){FIRST_UNIFORM, sqrt(6 / fan_in)};
    case INITIALIZER_HE_NORMAL: return (FirstValue){FIRST_TRUNCATED_NORMAL, sqrt(2 / fan_in)};
    case INITIALIZER_LECUN_UNIFORM: return (FirstValue){FIRST_UNIFORM, sqrt(3 / fan_in)};
    case INITIALIZER_LECUN_NORMAL: break;
  }
  return (FirstValue){FIRST_TRUNCATED_NORMAL, sqrt(1 / fan_in)};
}

static Node *uniform(Builder *builder, Node *key, Type type, double limit) {
  return op_scale(builder, op_offset(builder, op_random(builder, key, type), -0.5), 2 * limit);
}

// Each element takes the last of four draws that lies inside the cut. Four in a million have none, and are 0.
static Node *truncated_normal(Builder *builder, Node *key, Type type, double stddev) {
  const double stddev_after_cut = 0.87962566103423978;
  Node *value = op_constant(builder, type, 0);
  for (int attempt = 0; attempt < 4; attempt++) {
    Node *draw = op_random_normal(builder, key, type);
    Node *is_inside = op_with_number(builder, OP_LESS, op_unary(builder, OP_ABS, draw), 2);
    value = op_select(builder, is_inside, draw, value);
  }
  return op_scale(builder, value, stddev / stddev_after_cut);
}

// 1 or -1 for each index of `axis`.
static Node *random_signs(Builder *builder, Node *key, Type type, int axis) {
  Node *draws = op_random(builder, key, TENSOR(F32, type.axes[axis].size));
  Node *is_positive = op_with_number(builder, OP_LESS, draws, 0.5);
  Node *signs = op_select_or(builder, is_positive, op_real(builder, 1), -1);
  return op_broadcast(builder, signs, type, INTEGERS(axis));
}

// Rows of the Hartley transform, cas(2 pi i j / n) / sqrt(n), are orthonormal, and unlike Keras's QR
// factorisation they are elementwise. One row is drawn from each run of n / rows, and rows and columns get
// random signs.
static Node *orthogonal(Builder *builder, Node *key, Type type) {
  enum { MOST_COLUMNS = 46340 };  // i * j must fit in an i32.
  int64_t rows = type.axes[0].size, columns = type.axes[1].size, run = columns / rows;
  if (columns > MOST_COLUMNS)
    return builder_error(builder, "a recurrent kernel has at most %d columns, but this one needs %" PRId64,
                         MOST_COLUMNS, columns);
  Node *run_start = op_scale(builder, op_iota(builder, TENSOR(I32, rows), 0), (double)run);
  Node *place_in_run = op_scale(builder, op_random(builder, key, TENSOR(F32, rows)), (double)run);
  Node *frequency = op_add(builder, run_start, op_convert(builder, place_in_run, I32));
  frequency = op_broadcast(builder, frequency, with_element(type, I32), INTEGERS(0));
  Node *phase = op_multiply(builder, frequency, op_iota(builder, frequency->type, 1));
  phase = op_with_number(builder, OP_REMAINDER, phase, (double)columns);
  Node *angle = op_scale(builder, op_convert(builder, phase, F32), 2 * M_PI / (double)columns);
  Node *cosine = op_unary(builder, OP_COS, angle);
  Node *matrix = op_add(builder, cosine, op_unary(builder, OP_SIN, angle));
  for (int axis = 0; axis < 2; axis++)
    matrix = op_multiply(builder, matrix, random_signs(builder, key, type, axis));
  return op_scale(builder, matrix, 1 / sqrt((double)columns));
}

static Node *lstm_bias(Builder *builder, Type type) {
  int64_t units = type.axes[0].size / 4;
  Node *gate =
      op_with_number(builder, OP_DIVIDE, op_iota(builder, with_element(type, I32), 0), (double)units);
  return op_convert(builder, op_with_number(builder, OP_EQUAL, gate, 1), F32);
}

static Node *sinusoids(Builder *builder, Type type) {
  int64_t half = ceil_divide(type.axes[1].size, 2);
  Node *channel = op_iota(builder, type, 1);
  Node *pair = op_convert(builder, op_with_number(builder, OP_REMAINDER, channel, (double)half), F32);
  Node *rate = op_unary(builder, OP_EXP, op_scale(builder, pair, log(1e-4) / (double)larger(1, half - 1)));
  Node *angle = op_multiply(builder, op_convert(builder, op_iota(builder, type, 0), F32), rate);
  Node *is_sine = op_with_number(builder, OP_LESS, channel, (double)half);
  Node *sine = op_unary(builder, OP_SIN, angle);
  return op_select(builder, is_sine, sine, op_unary(builder, OP_COS, angle));
}

Node *build_first_value(Builder *builder, Node *key, Type type, const void *context) {
  const FirstValue *first = context;
  switch (first->kind) {
    case FIRST_UNIFORM: return uniform(builder, key, type, first->scale);
    case FIRST_TRUNCATED_NORMAL: return truncated_normal(builder, key, type, first->scale);
    case FIRST_ORTHOGONAL: return orthogonal(builder, key, type);
    case FIRST_LSTM_BIAS: return lstm_bias(builder, type);
    case FIRST_SINUSOIDS: return sinusoids(builder, type);
    case FIRST_CONSTANT: break;
  }
  return op_constant(builder, type, first->scale);
}
