#include "tests/support/random_graph.h"

#include <math.h>

#include "ir/rewrite.h"
#include "tests/support/op_cases.h"

enum { MOST_ELEMENTS = 5000, MOST_LARGE_ELEMENTS = 60000, MOST_AXES = 5, MOST_NESTING = 2 };

typedef struct {
  Node *value;
  int growth;  // The steps since a value that lay in [-1, 1].
  bool is_used;
} Item;

typedef struct {
  Sketch *sketch;
  Builder *builder;
  LIST(Item) items;  // The f32 values in sight.
  int growth;        // The most among the current step's operands.
  int nesting;
  bool has_gradients;
  bool is_large;  // Enough for kernels to be cut into blocks and shared among threads.
} Generator;

// Returns NULL if it does not suit `value`.
typedef Node *Move(Generator *generator, Sketch *sketch, Builder *builder, Node *value);
#define MOVE(name)                                                                                        \
  static Node *name(Generator *generator __attribute__((unused)), Sketch *sketch __attribute__((unused)), \
                    Builder *builder, Node *value)

// ---- Shapes

static int64_t awkward_size(const Generator *generator) {
  Sketch *sketch = generator->sketch;
  if (generator->is_large && !one_in(sketch, 3))
    return RANDOM_ITEM(sketch, 32, 47, 63, 64, 65, 97, 130, 257, 330);

  return RANDOM_ITEM(sketch, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 33);
}

static int64_t largest_size(const Sketch *sketch, Size size) {
  return size_in_bucket(sketch, size, SKETCH_BUCKETS - 1);
}

static int64_t largest_count(const Sketch *sketch, const Type *type) {
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++) count *= largest_size(sketch, type->axes[axis].size);
  return count;
}

static bool fits(const Generator *generator, const Type *type) {
  return type->rank <= MOST_AXES && largest_count(generator->sketch, type) <=
                                        (generator->is_large ? MOST_LARGE_ELEMENTS : MOST_ELEMENTS);
}

static int any_axis(Sketch *sketch, const Node *value) {
  return random_integer(sketch, 0, value->type.rank - 1);
}

static bool has_rows(const Node *value) { return axes_padded_by_row(&value->type).count > 0; }

static Node *without_rows(Builder *builder, Node *value) {
  return op_fill_padding(builder, value, axes_padded_by_row(&value->type), 0);
}

// Ready to be cut, joined or reshaped along `axis`.
static Node *dense_along(Builder *builder, Node *value, int axis) {
  return op_fill_padding(builder, axis == 0 ? without_rows(builder, value) : value, INTEGERS(axis), 0.25);
}

static Integers shuffled(Sketch *sketch, Integers list, int fixed) {
  for (int index = list.count - 1; index > fixed; index--) {
    int other = random_integer(sketch, fixed, index);
    int64_t item = list.items[index];
    list.items[index] = list.items[other];
    list.items[other] = item;
  }
  return list;
}

// ---- Operands

static Node *use(Generator *generator, int index) {
  Item *item = &generator->items.items[index];
  item->is_used = true;
  generator->growth = (int)larger(generator->growth, item->growth);
  return item->value;
}

// Keeps some of the padding that an input can have.
static Type input_type(Sketch *sketch, Type type) {
  for (int axis = 0; axis < type.rank; axis++) {
    const Node *lengths = type.axes[axis].lengths;
    if (lengths != NULL && (lengths->op != OP_PARAMETER || one_in(sketch, 3))) type.axes[axis].lengths = NULL;
  }
  return type;
}

static Node *fresh(Generator *generator, Type type) {
  Sketch *sketch = generator->sketch;
  if (is_static(&type) && one_in(sketch, 3))
    return real_variable(sketch, generator->builder, with_element(without_padding(type), F32));
  return real_input(sketch, input_type(sketch, type));
}

static bool has_padding_of(const Type *type, const Type *other) {
  for (int axis = 0; axis < type->rank; axis++)
    if (other->axes[axis].lengths != NULL &&
        !same_lengths(type->axes[axis].lengths, other->axes[axis].lengths))
      return false;
  return true;
}

// A value with `type`'s sizes and no other padding: an earlier one, a new one, or the broadcast of a new one.
static Node *partner(Generator *generator, Type type) {
  Sketch *sketch = generator->sketch;
  for (int index = generator->items.count - 1; index >= 0; index--) {
    const Type *other = &generator->items.items[index].value->type;
    if (same_sizes(other, &type) && has_padding_of(&type, other) && one_in(sketch, 2))
      return use(generator, index);
  }
  if (one_in(sketch, 2)) return fresh(generator, type);
  Type part = SCALAR(F32);
  Integers kept = {0};
  for (int axis = 0; axis < type.rank; axis++) {
    if (one_in(sketch, 2)) continue;
    append_integer(&kept, axis);
    part = insert_axis(part, part.rank, DENSE(type.axes[axis].size));
  }
  return op_broadcast(generator->builder, fresh(generator, part), without_padding(type), kept);
}

static Node *indices_into(Sketch *sketch, Type type, Size size) {
  return input_between(sketch, with_element(input_type(sketch, type), I32), -1,
                       (double)largest_size(sketch, size));
}

static Node *condition(Generator *generator, Type type) {
  Sketch *sketch = generator->sketch;
  Builder *builder = generator->builder;
  if (one_in(sketch, 4)) {
    Node *left = op_unary(builder, OP_NOT, condition(generator, type));
    Node *right = condition(generator, type);
    return op_binary(builder, RANDOM_ITEM(sketch, OP_AND, OP_OR), left, right);
  }
  if (type.rank == 0 || one_in(sketch, 2))
    return op_with_number(builder, OP_LESS, real_input(sketch, input_type(sketch, type)), 0);
  Node *number = op_iota(builder, type, random_integer(sketch, 0, type.rank - 1));
  Opcode op =
      RANDOM_ITEM(sketch, OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_REMAINDER, OP_HASH, OP_MINIMUM);
  number = op_with_number(builder, op, number, random_integer(sketch, 1, 4));
  Node *other = op_iota(builder, type, random_integer(sketch, 0, type.rank - 1));
  return op_binary(builder, RANDOM_ITEM(sketch, OP_LESS, OP_LESS_EQUAL, OP_EQUAL), number, other);
}

// ---- Elementwise moves

static Node *above_one(Builder *builder, Node *value) {
  return op_offset(builder, op_multiply(builder, value, value), 1);
}

MOVE(unary) {
  Opcode op = RANDOM_ITEM(sketch, OP_NEGATE, OP_ABS, OP_EXP, OP_LOG, OP_SQRT, OP_RSQRT, OP_TANH, OP_SIGMOID,
                          OP_SIN, OP_COS);
  if (op == OP_EXP) value = op_unary(builder, OP_SIN, value);
  if (op == OP_ABS)
    value = op_offset(builder, value, random_real(sketch, -0.5, 0.5));  // Not the kink at a pad's 0.
  return op_unary(builder, op,
                  op == OP_LOG || op == OP_SQRT || op == OP_RSQRT ? above_one(builder, value) : value);
}

MOVE(binary) {
  Opcode op = RANDOM_ITEM(sketch, OP_ADD, OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_MULTIPLY, OP_DIVIDE,
                          OP_MAXIMUM, OP_MINIMUM);
  Node *other = partner(generator, value->type);
  if (op == OP_DIVIDE) return op_divide(builder, value, above_one(builder, other));
  if (op == OP_MAXIMUM || op == OP_MINIMUM) other = op_offset(builder, other, random_real(sketch, -0.5, 0.5));
  return one_in(sketch, 2) ? op_binary(builder, op, value, other) : op_binary(builder, op, other, value);
}

MOVE(with_constant) {
  Opcode op = RANDOM_ITEM(sketch, OP_ADD, OP_SUBTRACT, OP_MULTIPLY);
  Node *constant = op_constant(builder, without_padding(value->type), 0.5 * random_integer(sketch, -2, 3));
  return one_in(sketch, 2) ? op_binary(builder, op, value, constant)
                           : op_binary(builder, op, constant, value);
}

MOVE(choose) {
  Node *mask = condition(generator, value->type);
  return op_select(builder, mask, value, partner(generator, value->type));
}

MOVE(drop_out) { return op_dropout(builder, input_between(sketch, SCALAR(I32), 0, 1000), value, 0.25); }

// ---- Padding and views

MOVE(repad) {
  if (value->type.rank == 0) return NULL;
  int axis = any_axis(sketch, value);
  if (value->type.axes[axis].lengths != NULL)
    return op_fill_padding(builder, value, INTEGERS(axis), random_integer(sketch, -1, 1));
  bool is_by_row = axis > 0 && one_in(sketch, 2);
  Size size = size_of(value, axis);
  Axis padded =
      is_by_row ? ragged_axis(sketch, DENSE(size_of(value, 0)), size, 0) : padded_axis(sketch, size, 1);
  return op_mark_axis(builder, value, axis, padded.lengths);
}

MOVE(transpose) {
  if (value->type.rank < 2) return NULL;
  if (one_in(sketch, 3)) value = without_rows(builder, value);
  return op_transpose(builder, value, shuffled(sketch, integer_range(0, value->type.rank), has_rows(value)));
}

MOVE(broadcast) {
  int axis = random_integer(sketch, has_rows(value), value->type.rank);
  return op_broadcast_along(builder, value, insert_axis(value->type, axis, DENSE(awkward_size(generator))),
                            INTEGERS(axis));
}

MOVE(reshape) {
  if (value->type.rank == 0) return op_reshape(builder, value, 0, 0, INTEGERS(1));
  int first = any_axis(sketch, value),
      count = random_integer(sketch, 1, smaller(2, value->type.rank - first));
  int64_t elements = 1;
  for (int axis = first; axis < first + count; axis++) {
    if (is_symbolic(size_of(value, axis))) return NULL;
    elements *= size_of(value, axis);
    value = dense_along(builder, value, axis);
  }
  int64_t factor = random_integer(sketch, 1, 8);
  while (elements % factor != 0) factor--;
  return op_reshape(
      builder, value, first, count,
      count == 2 && one_in(sketch, 2) ? INTEGERS(elements) : INTEGERS(factor, elements / factor));
}

MOVE(slice_or_pad) {
  if (value->type.rank == 0) return NULL;
  int axis = any_axis(sketch, value), before = random_integer(sketch, 0, 3),
      change = before + random_integer(sketch, 0, 3);
  bool shrinks = size_in_bucket(sketch, size_of(value, axis), 0) > change && !one_in(sketch, 3);
  Size size = size_formula(&sketch->module->sizes, size_of(value, axis), 1, shrinks ? -change : change, 1);
  return (shrinks ? op_slice : op_pad)(builder, dense_along(builder, value, axis), axis, before, size);
}

MOVE(concatenate) {
  if (value->type.rank == 0) return NULL;
  int axis = any_axis(sketch, value);
  if (is_symbolic(size_of(value, axis))) return NULL;
  Node *pieces[3] = {dense_along(builder, value, axis)};
  Type type = pieces[0]->type;
  pieces[2] = partner(generator, type);
  type.axes[axis].size = awkward_size(generator);
  pieces[1] = partner(generator, type);
  return op_concatenate(builder, pieces, random_integer(sketch, 2, 3), axis);
}

// ---- Indexing

MOVE(gather) {
  if (value->type.rank == 0) return NULL;
  int axis = any_axis(sketch, value);
  Type type = remove_axis(axis == 0 ? without_padding(value->type) : value->type, axis);
  for (int count = random_integer(sketch, 0, 2); count > 0; count--)
    type = insert_axis(type, axis, DENSE(random_integer(sketch, 1, 9)));
  return op_gather(builder, value, axis, indices_into(sketch, type, size_of(value, axis)));
}

MOVE(scatter) {
  if (value->type.rank == 0) return NULL;
  int axis = any_axis(sketch, value), count = random_integer(sketch, 1, smaller(2, value->type.rank - axis));
  int64_t size = awkward_size(generator);
  generator->growth = INT8_MAX;
  return op_scatter(builder, op_scale(builder, value, 0.25), axis, count,
                    indices_into(sketch, value->type, size), size);
}

MOVE(displace) {
  if (value->type.rank == 0) return NULL;
  int axis = any_axis(sketch, value);
  Axis own = value->type.axes[axis];
  Node *start = input_between(
      sketch, axis > 0 && one_in(sketch, 2) ? TENSOR(I32, size_of(value, 0)) : SCALAR(I32), -1, 3);
  Type update = without_padding(value->type);
  switch (random_integer(sketch, 0, 4)) {
    case 0: return op_reverse(builder, value, axis);
    case 1: return op_shift(builder, value, axis, random_integer(sketch, -2, 2), own);
    case 2: return op_dynamic_slice(builder, value, axis, start, random_integer(sketch, 1, 9));
    case 3:
      update.axes[axis].size = 2;
      return op_dynamic_update(builder, value, axis, start, fresh(generator, update));
    default: return op_windows(builder, value, axis, derive_axis(builder, own, 1, 1, 2), 3, 2, 1, start);
  }
}

// ---- Reductions and products

// So that a sum of `terms` values of either sign stays near 1.
static Node *tamed(Generator *generator, Node *sum, int64_t terms) {
  generator->growth = INT8_MAX;
  return op_scale(generator->builder, sum, 1 / sqrt((double)larger(terms, 1)));
}

static Integers some_axes(Sketch *sketch, const Node *value) {
  Integers axes = {0};
  int certain = one_in(sketch, 2) ? value->type.rank - 1 : any_axis(sketch, value);
  for (int axis = 0; axis < value->type.rank; axis++)
    if (axis == certain || one_in(sketch, 4)) append_integer(&axes, axis);
  return axes;
}

// Half of the time it comes back to its operand, as in a normalization.
MOVE(reduce) {
  if (value->type.rank == 0) return NULL;
  Integers axes = some_axes(sketch, value);
  Node *result = NULL;
  switch (random_integer(sketch, 0, 2)) {
    case 0: result = op_reduce_mean(builder, value, axes); break;
    case 1:
      // The noise keeps values that are equal but for rounding from sharing a gradient in f64 alone.
      value = op_add(builder, value, real_input(sketch, without_padding(value->type)));
      result = op_with_number(builder, OP_MAXIMUM, op_reduce_max(builder, value, axes), -2.125);
      break;
    default:
      result = op_reduce_sum(builder, value, axes);
      result = tamed(generator, result,
                     largest_count(sketch, &value->type) / larger(1, largest_count(sketch, &result->type)));
  }
  if (one_in(sketch, 2)) return result;
  return op_subtract(builder, value, op_broadcast_along(builder, result, value->type, axes));
}

MOVE(softmax) {
  if (value->type.rank == 0) return NULL;
  int axis = any_axis(sketch, value);
  if (one_in(sketch, 2)) return op_softmax(builder, value, axis);
  return op_with_number(builder, OP_MAXIMUM, op_log_sum_exp(builder, value, axis),
                        -2.125);  // Of nothing, it is -inf.
}

MOVE(matmul) {
  int last = value->type.rank - 1;
  if (last < 0) return NULL;
  Node *weights = partner(generator, TENSOR(F32, size_of(value, last), awkward_size(generator)));
  return tamed(generator, op_matmul(builder, value, weights), largest_size(sketch, size_of(value, last)));
}

static const char *spell(Arena *arena, Integers letters) {
  char *word = NEW_ARRAY(arena, char, MAX_RANK + 1);
  for (int index = 0; index < letters.count; index++) word[index] = (char)('a' + letters.items[index]);
  return word;
}

// Each of the value's axes is summed, shared or its own, and the other operand may have one of its own.
MOVE(dot) {
  Integers own = integer_range(0, value->type.rank), other = {0}, result = {0};
  int64_t terms = 1;
  for (int axis = 0; axis < own.count; axis++) {
    int kind = random_integer(sketch, 0, 2);
    if (kind != 0) append_integer(&other, axis);
    if (kind != 1) append_integer(&result, axis);
    if (kind == 1) terms *= largest_size(sketch, size_of(value, axis));
  }
  if (!one_in(sketch, 4)) {
    append_integer(&other, own.count);
    append_integer(&result, own.count);
  }
  other = shuffled(sketch, other, one_in(sketch, 2));
  result = shuffled(sketch, result, has_rows(value));
  Type type = SCALAR(F32), axes = insert_axis(value->type, own.count, DENSE(awkward_size(generator)));
  for (int axis = 0; axis < other.count; axis++) {
    Axis next = axes.axes[other.items[axis]];
    type = insert_axis(type, axis, is_padded_by_row(next) && other.items[0] != 0 ? DENSE(next.size) : next);
  }
  if (!fits(generator, &type)) return NULL;
  Node *operands[] = {value, partner(generator, type)};
  const char *letters[] = {spell(sketch->arena, own), spell(sketch->arena, other)};
  int first = one_in(sketch, 3);
  const char *equation = format_string(sketch->arena, "%s,%s->%s", letters[first], letters[!first],
                                       spell(sketch->arena, result));
  return tamed(generator, op_dot(builder, equation, operands[first], operands[!first]), terms);
}

// ---- Whole ops

static bool has_channels(const Node *value, int fewest_axes, int most_axes) {
  int rank = value->type.rank;
  return rank >= fewest_axes && rank <= most_axes && !is_symbolic(size_of(value, rank - 1)) &&
         size_of(value, rank - 1) > 0 && value->type.axes[rank - 1].lengths == NULL;
}

MOVE(convolve) {
  if (!has_channels(value, 3, 4)) return NULL;
  Integers sizes = {0}, strides = {0}, dilations = {0};
  int64_t terms = 1;
  for (int axis = 1; axis < value->type.rank - 1; axis++) {
    append_integer(&sizes, random_integer(sketch, 1, 4));
    append_integer(&strides, RANDOM_ITEM(sketch, 1, 1, 2, 3));
    append_integer(&dilations, strides.items[axis - 1] == 1 ? random_integer(sketch, 1, 2) : 1);
    terms *= sizes.items[axis - 1];
  }
  append_integer(&sizes, size_of(value, value->type.rank - 1));
  if (one_in(sketch, 2)) {
    terms *= sizes.items[sizes.count - 1];
    append_integer(&sizes, awkward_size(generator));
  }
  Node *kernel = fresh(generator, dense_tensor(F32, sizes));
  return tamed(generator,
               op_convolution(builder, value, kernel, strides, dilations, random_integer(sketch, 0, 2)),
               terms);
}

MOVE(attend) {
  if (!has_channels(value, 3, 3) || size_in_bucket(sketch, size_of(value, 1), 0) == 0 ||
      largest_size(sketch, size_of(value, 1)) > 33)
    return NULL;
  int heads = size_of(value, 2) % 2 == 0 ? 2 : 1;
  Attention options = {.query = op_reshape(builder, value, 2, 1, INTEGERS(heads, size_of(value, 2) / heads))};
  Type type = options.query->type;
  options.key = partner(generator, type);
  options.value = partner(generator, type);
  options.causal = one_in(sketch, 3);
  options.chunk = RANDOM_ITEM(sketch, 0, 0, 2, 3);
  options.history = random_integer(sketch, -1, 3);
  if (one_in(sketch, 2)) {
    options.position_query = partner(generator, type);
    options.positions =
        fresh(generator, TENSOR(F32, size_formula(&sketch->module->sizes, size_of(value, 1), 2, -1, 1), heads,
                                type.axes[3].size));
  }
  return op_attention(builder, &options);
}

MOVE(spectrum) {
  if (!has_channels(value, 1, 4)) return NULL;
  int points = random_integer(sketch, 4, 16);
  return tamed(generator, op_power_spectrum(builder, value, points, points / 2 + 1),
               (int64_t)points * points * points);
}

MOVE(lattice) {
  if (!has_channels(value, 3, 3) || size_of(value, 2) < 2 || generator->nesting > 0 ||
      size_in_bucket(sketch, size_of(value, 1), 0) == 0)
    return NULL;
  Axis rows = DENSE(size_of(value, 0)), tokens = ragged_axis(sketch, rows, 2, 0);
  Node *labels = input_between(sketch, SHAPED(I32, rows, tokens), 1, (double)size_of(value, 2) - 1),
       *losses = NULL;
  if (one_in(sketch, 2)) {
    losses = op_ctc_loss(builder, value, labels);
  } else {
    Node *predicted = fresh(generator, TENSOR(F32, rows.size, 3, size_of(value, 2)));
    Node *weights = fresh(generator, TENSOR(F32, size_of(value, 2), size_of(value, 2)));
    losses = op_transducer_loss(builder, value, predicted, labels, additive_joint, weights);
  }
  // A row with too few frames has a huge loss.
  return op_scale(builder, op_with_number(builder, OP_MINIMUM, losses, 200), 0.01);
}

// ---- Control flow

static void take_steps(Generator *generator, int count);

// A few steps in a body, from `first` on, whose results are then folded into one value of first's type.
static Node *fill_body(Generator *generator, Builder *body, Node *first, Node *second) {
  Generator inner = *generator;
  inner.builder = body;
  inner.nesting++;
  inner.items = (__typeof__(inner.items)){0};
  Arena *arena = generator->sketch->arena;
  for (int index = 0; index < generator->items.count; index++)
    APPEND(arena, inner.items,
           (Item){generator->items.items[index].value, generator->items.items[index].growth, true});
  if (second != NULL) APPEND(arena, inner.items, (Item){second, 1, false});
  APPEND(arena, inner.items, (Item){first, 1, false});
  take_steps(&inner, random_integer(generator->sketch, 1, 4));

  Node *sum = op_constant(body, first->type, 0);
  for (int index = generator->items.count; index < inner.items.count; index++) {
    if (inner.items.items[index].is_used) continue;
    Node *part = inner.items.items[index].value;
    if (same_sizes(&part->type, &first->type))
      part = op_match_padding(body, part, first->type);
    else
      part = op_reduce_mean(body, part, integer_range(0, part->type.rank));
    sum = op_add(body, sum, part);
  }
  return op_unary(body, OP_TANH, op_scale(body, sum, 0.75));
}

MOVE(scan) {
  if (value->type.rank == 0 || generator->nesting >= MOST_NESTING) return NULL;
  int axis = any_axis(sketch, value);
  if (largest_size(sketch, size_of(value, axis)) > 13) return NULL;
  Integers order = INTEGERS(axis);
  for (int other = 0; other < value->type.rank; other++)
    if (other != axis) append_integer(&order, other);
  Node *sequence = op_transpose(builder, without_rows(builder, value), order);
  Axis rounds = sequence->type.axes[0];
  if (rounds.lengths == NULL && one_in(sketch, 3)) rounds = padded_axis(sketch, rounds.size, 0);
  Type type = remove_axis(sequence->type, 0);
  Node *first = op_mark_padding(builder, partner(generator, type), type);

  Node *loop = begin_scan(builder, rounds.size, rounds.lengths);
  loop->attributes.reverse = one_in(sketch, 3);
  loop->attributes.recompute = one_in(sketch, 4);
  Builder body = builder_in_body(builder, loop, 0);
  Node *carry = add_carry(builder, loop, first);
  Node *next = fill_body(generator, &body, carry, add_slice(builder, loop, sequence));
  Node *last = set_next(loop, carry, next),
       *stack = add_stack(builder, loop, one_in(sketch, 4) ? carry : next);
  finish_node(builder, loop);
  switch (random_integer(sketch, 0, 2)) {
    case 0: return last;
    case 1: return stack;
    default: return op_add(builder, stack, last);
  }
}

MOVE(repeat) {
  if (generator->has_gradients || generator->nesting >= MOST_NESTING) return NULL;
  Node *limit = input_between(sketch, SCALAR(I32), 0, 4);
  Node *loop = begin_while(builder, 3);
  Builder body = builder_in_body(builder, loop, 0);
  Node *goes_on = add_carry(builder, loop, op_convert(builder, limit, BOOL)),
       *carry = add_carry(builder, loop, value);
  set_next(loop, goes_on, op_binary(&body, OP_LESS, op_offset(&body, loop_index(loop), 1), limit));
  Node *last = set_next(loop, carry, fill_body(generator, &body, carry, NULL));
  finish_node(builder, loop);
  return last;
}

MOVE(branch) {
  if (generator->nesting >= MOST_NESTING) return NULL;
  Node *cond = begin_cond(builder, condition(generator, SCALAR(BOOL))), *values[2], *result = NULL;
  for (int index = 0; index < 2; index++) {
    Builder body = builder_in_body(builder, cond, index);
    values[index] = one_in(sketch, 4) ? value : fill_body(generator, &body, value, NULL);
  }
  finish_cond(builder, cond, 1, &values[0], &values[1], &result);
  return result;
}

// Gives a variable a new value. Those who have read it keep the old one.
MOVE(assign) {
  if (generator->nesting > 0 || !is_static(&value->type)) return NULL;
  Node *variable = real_variable(sketch, builder, without_padding(value->type));
  Node *next = op_zero_padding(builder, value);
  if (one_in(sketch, 2))
    next = op_add(builder, next, value->type.rank > 0 ? op_reverse(builder, variable, 0) : variable);
  op_assign(builder, variable->attributes.name, next);
  return op_multiply(builder, value, variable);
}

// ---- The graph

static const struct {
  Move *move;
  int weight;
} moves[] = {{unary, 8},       {binary, 12},   {with_constant, 3}, {choose, 4},   {drop_out, 1},
             {repad, 3},       {transpose, 5}, {broadcast, 2},     {reshape, 4},  {slice_or_pad, 4},
             {concatenate, 3}, {gather, 2},    {scatter, 2},       {displace, 4}, {reduce, 7},
             {softmax, 2},     {matmul, 5},    {dot, 5},           {convolve, 3}, {attend, 2},
             {spectrum, 1},    {lattice, 1},   {scan, 5},          {repeat, 2},   {branch, 2},
             {assign, 2}};

static Move *any_move(Sketch *sketch) {
  int total = 0, index = 0;
  for (int move = 0; move < COUNT_OF(moves); move++) total += moves[move].weight;
  for (int left = random_integer(sketch, 0, total - 1); left >= moves[index].weight; index++)
    left -= moves[index].weight;
  return moves[index].move;
}

static void take_steps(Generator *generator, int count) {
  Sketch *sketch = generator->sketch;
  while (count > 0 && !sketch->module->failed) {
    int last = generator->items.count - 1;
    int index = one_in(sketch, 3) ? random_integer(sketch, larger(0, last - 4), last) : last;
    generator->growth = generator->items.items[index].growth;
    Node *result =
        any_move(sketch)(generator, sketch, generator->builder, generator->items.items[index].value);
    if (result == NULL || !fits(generator, &result->type)) continue;
    generator->items.items[index].is_used = true;
    Item item = {result, generator->growth + 1, false};
    if (item.growth > 3) item = (Item){op_unary(generator->builder, OP_TANH, result), 0, false};
    APPEND(sketch->arena, generator->items, item);
    count--;
  }
}

static Type first_type(const Generator *generator) {
  Sketch *sketch = generator->sketch;
  Size batch = random_integer(sketch, 1, 5), frames = awkward_size(generator);
  Axis rows = one_in(sketch, 3) ? DENSE(batch) : padded_axis(sketch, batch, 1);
  if (one_in(sketch, 3)) frames = symbolic_size(sketch, frames / 2 + 1, frames + 1);
  Axis time = one_in(sketch, 4) ? DENSE(frames) : ragged_axis(sketch, rows, frames, 1);
  Type type = SHAPED(F32, rows, time, DENSE(awkward_size(generator)));
  return fits(generator, &type) ? type : SHAPED(F32, rows, time, DENSE(9));
}

static bool is_assigned(const Sketch *sketch, const Node *variable) {
  FOR_EACH_NODE (node, sketch->builder.region) {
    if (node->op == OP_ASSIGN && same_string(node->attributes.name, variable->attributes.name)) return true;
  }
  return false;
}

static void descend(Sketch *sketch, Node *loss) {
  Builder *builder = &sketch->builder;
  Node **gradients = output_gradients(sketch, loss);
  for (int index = 0; index < sketch->inputs.count; index++) {
    Node *variable = sketch->inputs.items[index].node;
    if (variable->op == OP_VARIABLE && gradients[index] != NULL && !is_assigned(sketch, variable))
      op_assign(builder, variable->attributes.name,
                op_subtract(builder, variable, op_scale(builder, gradients[index], 0.125)));
  }
}

Sketch *random_sketch(uint64_t seed, bool has_gradients) {
  Sketch *sketch = sketch_create(seed);
  Builder *builder = &sketch->builder;
  Generator generator = {.sketch = sketch, .builder = builder, .has_gradients = has_gradients};
  // Among so many elements, some maximum would choose differently in f32, and so would its gradient.
  generator.is_large = !has_gradients && one_in(sketch, 3);
  APPEND(sketch->arena, generator.items, (Item){.value = real_input(sketch, first_type(&generator))});
  take_steps(&generator, random_integer(sketch, 2, has_gradients ? 9 : 16));

  Node *loss = op_real(builder, 0);
  for (int index = 0; index < generator.items.count; index++) {
    const Item *item = &generator.items.items[index];
    if (item->is_used && !one_in(sketch, 6)) continue;
    op_output(builder, format_string(sketch->arena, "y%d", index), item->value);
    if (has_gradients) loss = op_add(builder, loss, weighted_sum(sketch, item->value));
  }
  if (has_gradients) descend(sketch, loss);
  remove_dead_code(sketch->module);                            // What came out too large.
  sketch->memory_budget = has_gradients && one_in(sketch, 2);  // One byte recomputes all that can be.
  return sketch;
}
