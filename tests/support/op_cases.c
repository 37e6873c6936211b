#include "tests/support/op_cases.h"

#include <ctype.h>

typedef struct {
  const OpCase *op_case;
  int variant;
} Variant;

void add_case_tests(Suite *suite, const char *name, CMUnitTestFunction test, OpCases cases) {
  for (const OpCase *op_case = cases.cases; op_case < cases.cases + cases.count; op_case++)
    for (int variant = 0; variant < op_case->variant_count; variant++)
      add_test(suite, format_string(suite->arena, "%s/%s/%d", name, op_case->name, variant), test,
               arena_copy(suite->arena, &(Variant){op_case, variant}, sizeof(Variant)));
}

void add_op_case_tests(Suite *suite, const char *name, CMUnitTestFunction test) {
  add_case_tests(suite, name, test, plain_op_cases);
  add_case_tests(suite, name, test, control_op_cases);
}

Sketch *sketch_of_case(const void *state) {
  const Variant *chosen = state;
  uint64_t seed = (uint64_t)chosen->variant;
  for (const char *letter = chosen->op_case->name; *letter != '\0'; letter++)
    seed = seed * 131 + (uint64_t)*letter;
  Sketch *sketch = sketch_create(seed);
  Node *value = chosen->op_case->build(sketch, &sketch->builder, chosen->variant);
  op_output(&sketch->builder, "value", value);
  output_gradients(sketch, weighted_sum(sketch, value));
  return sketch;
}

Node *ragged_input(Sketch *sketch, int64_t width) {
  Axis rows = batch_axis(sketch);
  Axis frames = ragged_axis(sketch, rows, one_in(sketch, 2) ? symbolic_size(sketch, 6, 11) : 11, 3);
  return real_input(sketch, SHAPED(F32, rows, frames, DENSE(width)));
}

static Axis axis_of(const Node *value, int axis) { return value->type.axes[axis]; }

// ---- Elementwise ops

static const Opcode unary_ops[] = {OP_NEGATE, OP_ABS,     OP_FLOOR, OP_EXP, OP_LOG,  OP_SQRT,   OP_RSQRT,
                                   OP_TANH,   OP_SIGMOID, OP_SIN,   OP_COS, OP_COPY, OP_CONVERT};
static const Opcode binary_ops[] = {OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_MAXIMUM, OP_MINIMUM};

static Node *unary(Sketch *sketch, Builder *builder, int variant) {
  Opcode op = unary_ops[variant];
  Node *input = op_scale(builder, ragged_input(sketch, 5), 2);
  bool needs_positive = op == OP_LOG || op == OP_SQRT || op == OP_RSQRT;
  return op_unary(builder, op, needs_positive ? op_offset(builder, input, 2.5) : input);
}

// The second operand is ragged too, dense, or a bias.
static Node *binary(Sketch *sketch, Builder *builder, int variant) {
  Node *left = ragged_input(sketch, 9);
  Type types[] = {left->type, without_padding(left->type), TENSOR(F32, 9)};
  Opcode op = binary_ops[variant / COUNT_OF(types)];
  Node *right = real_input(sketch, types[variant % COUNT_OF(types)]);
  return op_binary(builder, op, left, op == OP_DIVIDE ? op_offset(builder, right, 2) : right);
}

static Node *choice(Sketch *sketch, Builder *builder, int variant) {
  Node *left = ragged_input(sketch, 7), *right = real_input(sketch, without_padding(left->type));
  Node *is_less = op_binary(builder, OP_LESS, left, right);
  Node *is_small = op_with_number(builder, OP_LESS_EQUAL, right, 0.25);
  Node *condition =
      op_binary(builder, variant == 0 ? OP_AND : OP_OR, is_less, op_unary(builder, OP_NOT, is_small));
  return op_select(builder, condition, left, right);
}

// Integers over their whole range, zero and negative divisors included.
static Node *integers(Sketch *sketch, Builder *builder, int variant) {
  (void)variant;
  static const Opcode ops[] = {OP_ADD,     OP_SUBTRACT, OP_MULTIPLY,   OP_DIVIDE,
                               OP_MAXIMUM, OP_MINIMUM,  OP_REMAINDER,  OP_SHIFT_RIGHT,
                               OP_HASH,    OP_LESS,     OP_LESS_EQUAL, OP_EQUAL};
  Node *real = ragged_input(sketch, 13);
  Type type = with_element(real->type, I32);
  Node *wide = input_between(sketch, type, INT32_MIN, INT32_MAX),
       *narrow = input_between(sketch, type, -3, 40);
  for (int index = 0; index < COUNT_OF(ops); index++) {
    const char *name = op_name(ops[index]);
    op_output(builder, name, op_binary(builder, ops[index], wide, narrow));
    op_output(builder, format_string(sketch->arena, "%s_7", name),
              op_with_number(builder, ops[index], narrow, 7));
  }
  op_output(builder, "negate", op_unary(builder, OP_NEGATE, wide));
  op_output(builder, "sum", op_reduce_sum(builder, wide, INTEGERS(1)));
  op_output(builder, "peak", op_reduce_max(builder, wide, INTEGERS(0, 2)));
  op_output(builder, "truncated", op_convert(builder, op_scale(builder, real, 0x1p31), I32));
  op_output(builder, "is_nonzero", op_convert(builder, op_convert(builder, narrow, BOOL), I32));
  return op_multiply(builder, real, op_convert(builder, narrow, F32));
}

// ---- Padding and views

static Node *padding(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 3);
  switch (variant) {
    case 0: return op_fill_padding(builder, input, INTEGERS(1), 0.5);
    case 1: return op_fill_padding(builder, input, INTEGERS(0), -2);
    case 2: return op_zero_padding(builder, input);
    case 3: return op_mark_padding(builder, real_input(sketch, without_padding(input->type)), input->type);
    case 4: return op_mark_axis(builder, input, 1, derive_axis(builder, axis_of(input, 1), 1, 1, 2).lengths);
    default: return op_select_or(builder, op_sequence_mask(builder, input->type, 1), input, 1);
  }
}

static Node *view(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 12);
  switch (variant) {
    case 0: return op_broadcast_along(builder, input, insert_axis(input->type, 2, DENSE(3)), INTEGERS(2));
    case 1:
      return op_broadcast(builder, real_input(sketch, SHAPED(F32, axis_of(input, 0))), input->type,
                          INTEGERS(0));
    case 2: return op_transpose(builder, input, INTEGERS(0, 2, 1));
    case 3: return op_transpose(builder, op_fill_padding(builder, input, INTEGERS(1), 0), INTEGERS(1, 2, 0));
    case 4: return op_reshape(builder, input, 2, 1, INTEGERS(3, 1, 4));
    case 5:
      return op_reshape(
          builder,
          op_transpose(builder, op_reshape(builder, input, 2, 1, INTEGERS(3, 4)), INTEGERS(0, 1, 3, 2)), 2, 2,
          INTEGERS(12));
    case 6: return op_slice(builder, input, 2, 3, 7);
    case 7: return op_slice(builder, op_zero_padding(builder, input), 1, 2, 3);
    case 8: return op_pad(builder, input, 2, 2, 17);
    case 9: return op_pad(builder, op_zero_padding(builder, input), 0, 1, 6);
    default: {
      Node *other = real_input(sketch, SHAPED(F32, DENSE(4), DENSE(size_of(input, 1)), DENSE(5)));
      return op_concatenate(builder, (Node *[]){input, other, input}, 3, 2);
    }
  }
}

// ---- Indexing

static Node *stray_indices(Sketch *sketch, Type type, int size) {
  return input_between(sketch, with_element(type, I32), -2, size + 1);
}

static Node *gather(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 5);
  Axis rows = axis_of(input, 0), frames = axis_of(input, 1);
  switch (variant) {
    case 0: return op_gather(builder, input, 2, stray_indices(sketch, SHAPED(I32, rows, frames), 5));
    case 1:
      return op_gather(builder, input, 2, stray_indices(sketch, SHAPED(I32, rows, frames, DENSE(9)), 5));
    case 2: return op_gather(builder, input, 1, stray_indices(sketch, TENSOR(I32, 4, 2, 3, 5), 11));
    case 3: return op_gather(builder, input, 1, stray_indices(sketch, TENSOR(I32, 4, 5), 11));
    case 4: return op_gather(builder, input, 0, stray_indices(sketch, TENSOR(I32, 6, frames.size, 5), 4));
    default: {
      Node *table = real_input(sketch, TENSOR(F32, 6, 17));
      return op_take(builder, table, stray_indices(sketch, SHAPED(I32, rows, frames), 6));
    }
  }
}

static Node *scatter(Sketch *sketch, Builder *builder, int variant) {
  static const int axes[] = {2, 1, 0, 0, 1, 2}, counts[] = {1, 1, 2, 1, 2, 0};
  Node *updates = ragged_input(sketch, 5);
  Node *indices = stray_indices(sketch, variant % 2 == 0 ? updates->type : without_padding(updates->type), 3);
  return op_scatter(builder, updates, axes[variant], counts[variant], indices, 3);
}

// Alone, as a carry that is updated in place, as one that the body reads too, and in place of the old rows.
static Node *added_rows(Sketch *sketch, Builder *builder, int variant) {
  Type type = variant == 0 ? TENSOR(F32, 4) : TENSOR(F32, 4, 2, variant == 1 ? 19 : 8);
  Node *table = real_input(sketch, type), *indices = stray_indices(sketch, TENSOR(I32, 6), 4);
  type.axes[0].size = 6;
  Node *updates = real_input(sketch, type);
  if (variant == 4) return op_set_rows(builder, table, indices, updates);
  if (variant < 2) return op_add(builder, op_add_rows(builder, table, indices, updates), table);
  Node *loop = begin_scan(builder, 3, NULL), *carry = add_carry(builder, loop, table);
  Builder body = builder_in_body(builder, loop, 0);
  indices = op_subtract(&body, indices, loop_index(loop));
  if (variant == 3)
    updates = op_multiply(&body, updates, op_take(&body, carry, op_offset(&body, indices, 1)));
  Node *last = set_next(loop, carry, op_add_rows(&body, carry, indices, updates));
  finish_node(builder, loop);
  return last;
}

static Node *displacement(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 3);
  Axis frames = axis_of(input, 1);
  Node *start = input_between(sketch, variant % 2 == 0 ? SCALAR(I32) : TENSOR(I32, 4), -1, 4);
  switch (variant) {
    case 0:
    case 1:
    case 2: return op_reverse(builder, input, variant);
    case 3: return op_shift(builder, input, 1, 1, derive_axis(builder, frames, 1, 1, 1));
    case 4:
    case 5: return op_dynamic_slice(builder, input, 1, start, 4);
    case 6:
    case 7: return op_dynamic_update(builder, input, 1, start, real_input(sketch, TENSOR(F32, 4, 2, 3)));
    default: return op_windows(builder, input, 1, derive_axis(builder, frames, 1, 1, 2), 3, 2, 1, start);
  }
}

// ---- Reductions and products

static Integers subset_of_three(int bits) {
  Integers axes = {0};
  for (int axis = 0; axis < 3; axis++)
    if (bits >> axis & 1) append_integer(&axes, axis);
  return axes;
}

static Node *sum(Sketch *sketch, Builder *builder, int variant) {
  return op_reduce_sum(builder, ragged_input(sketch, 19), subset_of_three(1 + variant));
}

static Node *mean(Sketch *sketch, Builder *builder, int variant) {
  return op_reduce_mean(builder, ragged_input(sketch, 6), subset_of_three(1 + variant));
}

// Every element is negative, so that padding of 0 would win. Frames that no row has give -inf.
static Node *maximum(Sketch *sketch, Builder *builder, int variant) {
  Node *negative = op_offset(builder, ragged_input(sketch, 10), -2);
  return op_with_number(builder, OP_MAXIMUM, op_reduce_max(builder, negative, subset_of_three(1 + variant)),
                        -5);
}

static Node *normalization(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 21);
  if (variant < 2) return op_softmax(builder, input, 1 + variant);
  if (variant < 4) return op_log_sum_exp(builder, input, variant - 1);
  Integers axes = variant == 4 ? INTEGERS(2) : INTEGERS(0, 1);  // Layer norm, and batch norm.
  Node *centre = op_broadcast_along(builder, op_reduce_mean(builder, input, axes), input->type, axes);
  Node *centred = op_subtract(builder, input, centre);
  Node *variance = op_reduce_mean(builder, op_multiply(builder, centred, centred), axes);
  Node *gain = op_unary(builder, OP_RSQRT, op_offset(builder, variance, 1e-3));
  return op_multiply(builder, centred, op_broadcast_along(builder, gain, input->type, axes));
}

static Node *ranking(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 9);
  Node *indices = variant == 0 ? op_top_k(builder, input, 3) : op_argmax(builder, input, variant);
  op_output(builder, "indices", indices);
  return op_gather(builder, input, variant == 0 ? 2 : variant, indices);
}

// A capital stands for a ragged operand's b or t; in a dense operand they are in lower case.
static const char *const equations[] = {"BTd,df->btf",  "BTd,fd->btf",  "BTd,BTf->df",  "BTd,btf->fd",
                                        "BTd,BTf->bdf", "BTd,BUd->btu", "BTd,tf->bfd",  "BTd,d->bt",
                                        "BTd,BTd->",    "BTd,BTd->btd", "BTd,Bdf->btf", "BTd,bf->tdf",
                                        "df,BTd->btf",  "d,f->df",      ",BTd->btd",    "BTd,BTf->tdf"};

static Node *dot(Sketch *sketch, Builder *builder, int variant) {
  Axis rows = batch_axis(sketch),
       by_letter[128] = {['B'] = rows, ['b'] = DENSE(4), ['d'] = DENSE(7), ['f'] = DENSE(19)};
  by_letter['T'] = ragged_axis(sketch, rows, one_in(sketch, 2) ? symbolic_size(sketch, 5, 9) : 9, 1);
  by_letter['t'] = DENSE(by_letter['T'].size);
  by_letter['U'] = ragged_axis(sketch, rows, 5, 0);
  char *equation = format_string(sketch->arena, "%s", equations[variant]), *letter = equation;
  Node *operands[2];
  for (int side = 0; side < 2; side++, letter++) {
    Type type = SCALAR(F32);
    for (; isalpha(*letter); letter++) {
      type = insert_axis(type, type.rank, by_letter[(int)*letter]);
      *letter = (char)tolower(*letter);
    }
    operands[side] = real_input(sketch, type);
  }
  return op_dot(builder, equation, operands[0], operands[1]);
}

// Each alignment, with a filters axis and without, plain, strided and dilated, in one and two dimensions.
static Node *convolution(Sketch *sketch, Builder *builder, int variant) {
  Alignment alignment = (Alignment)(variant % 3);
  int spacing = variant / 3 % 3, spatial_count = 1 + variant / 18;
  Node *input = ragged_input(sketch, spatial_count == 1 ? 3 : 14);
  if (spatial_count == 2) input = op_reshape(builder, input, 2, 1, INTEGERS(7, 2));
  Integers sizes = {0}, strides = {0}, dilations = {0};
  for (int axis = 0; axis < spatial_count; axis++) {
    append_integer(&sizes, random_integer(sketch, 2, spacing == 2 ? 3 : 5));
    append_integer(&strides, spacing == 1 ? random_integer(sketch, 2 - axis, 3) : 1);
    append_integer(&dilations, spacing == 2 ? 2 : 1);
  }
  append_integer(&sizes, size_of(input, spatial_count + 1));
  if (variant / 9 % 2 == 0) append_integer(&sizes, 5);
  return op_convolution(builder, input, real_input(sketch, dense_tensor(F32, sizes)), strides, dilations,
                        alignment);
}

static Node *grouped_convolution(Sketch *sketch, Builder *builder, int variant) {
  Node *input = op_reshape(builder, ragged_input(sketch, 6), 2, 1, INTEGERS(3, 2));
  return op_convolution(builder, input, real_input(sketch, TENSOR(F32, 3, 3, 2, 5)), INTEGERS(1 + variant),
                        INTEGERS(2 - variant), variant == 0 ? ALIGN_CAUSAL : ALIGN_SAME);
}

// ---- Whole ops

static Node *random_key(Sketch *sketch) { return input_between(sketch, SCALAR(I32), -1000, 1000); }

// On one replica this is the identity, but its values must still reach their bundles and come back.
static Node *replica_sums(Sketch *sketch, Builder *builder, int variant) {
  Node *input = real_input(sketch, TENSOR(F32, 5, 7));
  Node *other = variant == 0
                    ? op_unary(builder, OP_TANH, input)
                    : op_dropout(builder, input_between(sketch, TENSOR(I32, 2), 0, 1000), input, 0.25);
  Node *first = op_all_reduce(builder, op_reduce_sum(builder, other, INTEGERS(0)));
  return op_multiply(builder, op_all_reduce(builder, variant == 0 ? input : other), first);
}

static Node *noise(Sketch *sketch, Builder *builder, int variant) {
  Node *input = ragged_input(sketch, 9), *key = random_key(sketch);
  if (variant == 0) return op_dropout(builder, key, input, 0.25);
  return op_multiply(builder, input,
                     (variant == 1 ? op_random : op_random_normal)(builder, key, input->type));
}

static Node *spectrum(Sketch *sketch, Builder *builder, int variant) {
  static const int points[] = {16, 10, 7};
  return op_power_spectrum(builder, ragged_input(sketch, 10), points[variant], points[variant] / 2 + 1);
}

static Node *attention(Sketch *sketch, Builder *builder, int variant) {
  Type type = insert_axis(ragged_input(sketch, 2)->type, 3, DENSE(5));
  Attention options = {.causal = variant == 2 || variant == 5,
                       .chunk = variant >= 3 ? 3 : 0,
                       .history = variant == 3 ? -1 : 2};
  options.query = real_input(sketch, type);
  options.key = real_input(sketch, type);
  options.value = real_input(sketch, type);
  if (variant % 2 == 1) {
    options.position_query = real_input(sketch, type);
    options.positions = real_input(
        sketch, TENSOR(F32, size_formula(&sketch->module->sizes, type.axes[1].size, 2, -1, 1), 2, 5));
  }
  if (variant >= 4) {
    options.dropout_key = random_key(sketch);
    options.dropout_rate = 0.25;
  }
  return op_attention(builder, &options);
}

static Node *ctc(Sketch *sketch, Builder *builder, int variant) {
  Axis rows = batch_axis(sketch);
  Axis frames = ragged_axis(sketch, rows, variant == 0 ? 9 : symbolic_size(sketch, 7, 10), 5);
  Axis tokens = ragged_axis(sketch, rows, variant == 0 ? 3 : symbolic_size(sketch, 2, 3), 0);
  Node *logits = input_between(sketch, SHAPED(F32, rows, frames, DENSE(4)), -2, 2);
  return op_ctc_loss(builder, logits, input_between(sketch, SHAPED(I32, rows, tokens), 1, 3));
}

Node *additive_joint(Builder *builder, Node *encoded, Node *predicted, const void *weights) {
  return op_matmul(builder, op_unary(builder, OP_TANH, op_add(builder, encoded, predicted)), (Node *)weights);
}

static Node *transducer(Sketch *sketch, Builder *builder, int variant) {
  Node *encoded = ragged_input(sketch, 6);
  Axis rows = axis_of(encoded, 0),
       tokens = ragged_axis(sketch, rows, variant == 0 ? 4 : symbolic_size(sketch, 2, 3), 0);
  Axis steps = derive_axis(builder, tokens, 1, 1, 1);
  Node *predicted = op_mark_padding(builder, real_input(sketch, TENSOR(F32, 4, steps.size, 6)),
                                    SHAPED(F32, rows, steps, DENSE(6)));
  Node *labels = input_between(sketch, SHAPED(I32, rows, tokens), 1, 4);
  return op_transducer_loss(builder, encoded, predicted, labels, additive_joint,
                            real_input(sketch, TENSOR(F32, 6, 5)));
}

static const OpCase cases[] = {
    {"unary", unary, COUNT_OF(unary_ops)},
    {"binary", binary, 3 * COUNT_OF(binary_ops)},
    {"select", choice, 2},
    {"integers", integers, 1},
    {"padding", padding, 6},
    {"view", view, 11},
    {"gather", gather, 6},
    {"scatter", scatter, 6},
    {"add_rows", added_rows, 5},
    {"displacement", displacement, 10},
    {"sum", sum, 7},
    {"mean", mean, 7},
    {"maximum", maximum, 7},
    {"normalization", normalization, 6},
    {"ranking", ranking, 3},
    {"dot", dot, COUNT_OF(equations)},
    {"convolution", convolution, 36},
    {"grouped_convolution", grouped_convolution, 2},
    {"all_reduce", replica_sums, 2},
    {"random", noise, 3},
    {"power_spectrum", spectrum, 3},
    {"attention", attention, 6},
    {"ctc_loss", ctc, 2},
    {"transducer_loss", transducer, 2},
};

const OpCases plain_op_cases = {cases, COUNT_OF(cases)};
