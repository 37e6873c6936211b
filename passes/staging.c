// Lays out a product's operands for a GPU, which copies them to shared memory in chunks of 16 bytes without
// looking.
//
// So an operand must be in memory, in the product's precision, with its fastest axis widened to whole chunks:
// that is a stage node, which fusion lets the value's own kernel store. Views and masks that leave the
// fastest axis alone stay outside the stage and become the chunks' addresses, so a convolution's windows are
// never stored, and the forward and backward products share one stage.
//
// Where that would leave sectors of 32 bytes half empty, a stage is transposed: the windows of one channel
// are stored tap by tap, and narrow heads one after another.
//
// The dot's `axes` then name each operand's fastest axis: a row or a term of the left, a column or a term of
// the right, and the same term if both are terms.
#include "passes/staging.h"

#include <string.h>

#include "ir/equation.h"
#include "ir/ops.h"
#include "ir/schedule.h"

enum { ENOUGH_BLOCKS = 128, BLOCK_EDGE = 64, FEWEST_TERMS_IN_A_PART = 512, SECTOR_CHUNKS = 2 };
#define LEAST_FILLED_SHARE 0.9

static int fastest_axis(const Node *value) {
  int axis = value->type.rank - 1;
  while (axis > 0 && size_of(value, axis) == 1) axis--;
  return axis;
}

static bool is_fastest(const Node *value, int axis) { return axis >= fastest_axis(value); }

static bool varies_along(const Node *value, int axis) {
  if (value->op == OP_IOTA) return value->attributes.axis == axis;
  if (value->op == OP_BROADCAST) return contains(value->attributes.axes, axis);
  bool varies = !is_splat(value) && !has_trait(value, ELEMENTWISE);
  for (int index = 0; !varies && index < value->operands.count; index++)
    varies = varies_along(operand(value, index), axis);
  return varies;
}

// The axis of a view's operand that `axis` runs along unchanged, or -1.
static int axis_beneath(const Node *view, int axis) {
  if (view->op == OP_TRANSPOSE) return (int)view->attributes.axes.items[axis];
  if (view->op != OP_GATHER && view->op != OP_RESHAPE) return -1;
  if (view->op == OP_GATHER && varies_along(operand(view, 1), axis)) return -1;
  if (view->op == OP_RESHAPE && view->attributes.count > 1) return -1;
  int64_t first = view->attributes.axis, source_run = view->op == OP_GATHER ? 1 : view->attributes.count;
  int beneath = axis - view->type.rank + operand(view, 0)->type.rank;
  return axis < first ? axis : beneath >= first + source_run ? beneath : -1;
}

static Node *with_operand(Builder *builder, const Node *node, int index, Node *value) {
  Node **operands =
      arena_copy(builder->module->arena, node->operands.items, sizeof(Node *) * (size_t)node->operands.count);
  operands[index] = value;
  return build_node(builder, node->op, node->type, node->attributes, node->operands.count, operands);
}

static Node *stage(Builder *builder, Node *value, int axis, int64_t multiple, Precision precision) {
  Attributes layout = {
      .axis = axis, .count = multiple, .mantissa = precision == PRECISION_BF16 ? precision : 0};
  return BUILD(builder, OP_STAGE, INFERRED, layout, value);
}

// A rounded product is stored as it is; any other rounding is the stage's own.
static Node *without_rounding(Node *value, Precision precision) {
  bool is_needless = value->op == OP_ROUND && precision == PRECISION_BF16 && operand(value, 0)->op != OP_DOT;
  return is_needless ? without_rounding(operand(value, 0), precision) : value;
}

static bool masks_whole_rows(const Node *value, int axis) {
  return value->op == OP_SELECT && is_splat_of(operand(value, 2), 0) &&
         !varies_along(operand(value, 0), axis);
}

Node *stage_beneath_views(Builder *builder, Node *value, int axis, Precision precision) {
  value = without_rounding(value, precision);
  if (masks_whole_rows(value, axis))
    return with_operand(builder, value, 1, stage_beneath_views(builder, operand(value, 1), axis, precision));
  int beneath = axis_beneath(value, axis);
  if (beneath >= 0 && is_fastest(operand(value, 0), beneath))
    return with_operand(builder, value, 0,
                        stage_beneath_views(builder, operand(value, 0), beneath, precision));
  int64_t multiple = stage_multiple(precision, size_of(value, axis));
  if (value->op == OP_RESHAPE && operand(value, 0)->type.rank > 0 && size_of(value, axis) % multiple == 0)
    return with_operand(builder, value, 0, stage(builder, operand(value, 0), 0, 1, precision));
  return stage(builder, value, axis, multiple, precision);
}

Node *stage_heads(Builder *builder, Node *value, Precision precision) {
  int last = value->type.rank - 1;
  Size size = size_of(value, last), chunk = chunk_elements(precision), width = round_up(size, chunk);
  if (size % (SECTOR_CHUNKS * chunk) == 0) return stage_beneath_views(builder, value, last, precision);
  // With the frames of a head side by side, two rows share the sector that neither fills.
  Integers swap = last == 3 ? INTEGERS(0, 2, 1, 3) : INTEGERS(1, 0, 2);
  value = op_transpose(builder, without_rounding(value, precision), swap);
  // The zeros come as whole pieces, so that the pieces can be copied as vectors.
  Size piece = size & -size;
  value = op_reshape(builder, value, last, 1, INTEGERS(size / piece, piece));
  value = stage(builder, op_pad(builder, value, last, 0, width / piece), 0, 1, precision);
  value = op_reshape(builder, value, last, 2, INTEGERS(width));
  return op_transpose(builder, op_slice(builder, value, last, 0, size), swap);
}

bool reads_a_stage(const Node *value) {
  if (value->op == OP_SELECT) return reads_a_stage(operand(value, 1));
  return value->op == OP_STAGE || (has_trait(value, VIEW) && reads_a_stage(operand(value, 0)));
}

static bool is_term(const MatrixProduct *product, char letter) {
  return axis_of_letter(product->result, letter) < 0;
}

static void move_axis_last(Builder *builder, MatrixProduct *product, int side, char letter) {
  const char *letters = product->letters[side];
  int moved = axis_of_letter(letters, letter);
  Integers order = {0};
  for (int axis = 0; letters[axis] != '\0'; axis++)
    if (axis != moved) append_integer(&order, axis);
  append_integer(&order, moved);
  if (letters[moved + 1] != '\0')
    product->operands[side] = op_transpose(builder, product->operands[side], order);
  product->letters[side] =
      format_string(builder->module->arena, "%.*s%s%c", moved, letters, letters + moved + 1, letter);
}

// ---- Short windows

// A stage whose axes lie in memory in this order.
static Node *stage_transposed(Builder *builder, Node *value, Integers order, int64_t multiple,
                              Precision precision) {
  Integers inverse = order;
  for (int place = 0; place < order.count; place++) inverse.items[order.items[place]] = place;
  Node *staged = stage(builder, op_transpose(builder, value, order), order.count - 1, multiple, precision);
  return op_transpose(builder, staged, inverse);
}

// With `axis` fastest. If there are `taps`, all the windows are stored, each tap's as one dense run.
// Otherwise the views that leave `axis` alone stay views.
static Node *stage_by_taps(Builder *builder, Node *value, int axis, Integers taps, Precision precision) {
  value = without_rounding(value, precision);
  if (masks_whole_rows(value, axis))
    return with_operand(builder, value, 1, stage_by_taps(builder, operand(value, 1), axis, taps, precision));
  int beneath = taps.count == 0 ? axis_beneath(value, axis) : -1;
  if (beneath >= 0)
    return with_operand(builder, value, 0,
                        stage_by_taps(builder, operand(value, 0), beneath, taps, precision));
  Integers order = taps;
  for (int other = 0; other < value->type.rank; other++)
    if (other != axis && !contains(taps, other)) append_integer(&order, other);
  append_integer(&order, axis);
  int64_t multiple =
      taps.count > 0 ? chunk_elements(precision) : stage_multiple(precision, size_of(value, axis));
  return stage_transposed(builder, value, order, multiple, precision);
}

static bool is_gathered_along(Node *value, int axis, Precision precision) {
  value = without_rounding(value, precision);
  if (masks_whole_rows(value, axis)) return is_gathered_along(operand(value, 1), axis, precision);
  int beneath = axis_beneath(value, axis);
  return beneath >= 0 ? is_gathered_along(operand(value, 0), beneath, precision) : value->op == OP_GATHER;
}

static double filled_share(Precision precision, Size size) {
  return (double)size / (double)round_up(size, stage_multiple(precision, size));
}

// A convolution of one channel would have a few taps in each chunk. Its chunks run along the windows'
// positions instead. Returns that axis, or -1 if the left operand is no such thing and is left as it was.
static int stage_short_windows(Builder *builder, MatrixProduct *product) {
  Node *windows = product->operands[0];
  const char *letters = product->letters[0];
  int tap = fastest_axis(windows), position = tap - 1;
  double share = filled_share(product->precision, size_of(windows, tap));
  if (position < 0 || share >= LEAST_FILLED_SHARE || !is_gathered_along(windows, tap, product->precision) ||
      filled_share(product->precision, size_of(windows, position)) <= share)
    return -1;
  Integers taps = {0};
  int64_t tap_count = 1;
  for (int axis = 0; letters[axis] != '\0'; axis++) {
    if (!is_term(product, letters[axis]) && axis_of_letter(product->letters[1], letters[axis]) >= 0)
      return -1;
    if (is_term(product, letters[axis]) != is_term(product, letters[tap])) continue;
    append_integer(&taps, axis);
    tap_count *= size_of(windows, axis);
  }
  // All the windows are worth storing if they are no larger than the convolution's output.
  char column = product->result[strlen(product->result) - 1];
  bool are_few = tap_count <= size_of(product->operands[1], axis_of_letter(product->letters[1], column));
  if (contains(taps, position)) return -1;
  product->operands[0] =
      stage_by_taps(builder, windows, position, are_few ? taps : NO_INTEGERS, product->precision);
  return position;
}

// ---- Products

// `left_axis` is the left operand's, if that is settled.
static Integers choose_fastest_axes(Builder *builder, MatrixProduct *product, int left_axis) {
  char column = product->result[strlen(product->result) - 1], fastest[2];
  for (int side = 0; side < 2; side++)
    fastest[side] = product->letters[side][fastest_axis(product->operands[side])];
  if (left_axis >= 0) fastest[0] = product->letters[0][left_axis];
  if (!is_term(product, fastest[0]) && axis_of_letter(product->letters[1], fastest[0]) >= 0) {
    for (const char *letter = product->letters[0]; *letter != '\0'; letter++)
      if (is_term(product, *letter)) fastest[0] = *letter;
    move_axis_last(builder, product, 0, fastest[0]);
  }
  bool terms_agree =
      is_term(product, fastest[1]) && (!is_term(product, fastest[0]) || fastest[0] == fastest[1]);
  if (fastest[1] != column && !terms_agree) move_axis_last(builder, product, 1, fastest[1] = column);
  return INTEGERS(axis_of_letter(product->letters[0], fastest[0]),
                  axis_of_letter(product->letters[1], fastest[1]));
}

// A small result of many terms, such as a weight's gradient, would leave most of the GPU idle. Parts of the
// sum are then made side by side, along a new first axis, and added in order.
static bool split_terms(Builder *builder, MatrixProduct *product, Integers *fastest) {
  const char *left = product->letters[0];
  int64_t rows = 1, terms = 1, blocks = 1;
  for (int axis = 0; left[axis] != '\0'; axis++) {
    if (is_term(product, left[axis]))
      terms *= size_of(product->operands[0], axis);
    else if (axis_of_letter(product->letters[1], left[axis]) < 0)
      rows *= size_of(product->operands[0], axis);
  }
  for (int axis = 0; product->letters[1][axis] != '\0'; axis++) {
    int place = axis_of_letter(product->result, product->letters[1][axis]);
    Size size = size_of(product->operands[1], axis);
    if (place >= 0) blocks *= product->result[place + 1] == '\0' ? ceil_divide(size, BLOCK_EDGE) : size;
  }
  int64_t most_parts = smaller(ceil_divide(ENOUGH_BLOCKS, blocks * ceil_divide(rows, BLOCK_EDGE)),
                               terms / FEWEST_TERMS_IN_A_PART),
          parts = 1;
  char letter = 0;
  for (int axis = 0; left[axis] != '\0'; axis++) {
    if (!is_term(product, left[axis]) || axis == fastest->items[0] ||
        left[axis] == product->letters[1][fastest->items[1]])
      continue;
    for (int64_t divisor = parts + 1; divisor <= most_parts; divisor++) {
      if (size_of(product->operands[0], axis) % divisor != 0) continue;
      parts = divisor;
      letter = left[axis];
    }
  }
  if (parts == 1 || strlen(left) == MAX_RANK || strlen(product->letters[1]) == MAX_RANK ||
      strlen(product->result) == MAX_RANK)
    return false;
  char part = 'z';
  while (strchr(left, part) != NULL || strchr(product->letters[1], part) != NULL) part--;
  for (int side = 0; side < 2; side++) {
    const char *letters = product->letters[side];
    int axis = axis_of_letter(letters, letter);
    Node *value = product->operands[side];
    product->operands[side] =
        op_reshape(builder, value, axis, 1, INTEGERS(parts, size_of(value, axis) / parts));
    product->letters[side] =
        format_string(builder->module->arena, "%.*s%c%s", axis, letters, part, letters + axis);
    fastest->items[side] += fastest->items[side] > axis;
  }
  product->result = format_string(builder->module->arena, "%c%s", part, product->result);
  return true;
}

Node *build_staged_product(Builder *builder, MatrixProduct product) {
  int left_axis = stage_short_windows(builder, &product);
  Integers fastest = choose_fastest_axes(builder, &product, left_axis);
  for (int side = left_axis >= 0; side < 2; side++)
    product.operands[side] =
        stage_beneath_views(builder, product.operands[side], (int)fastest.items[side], product.precision);
  bool is_split = split_terms(builder, &product, &fastest);
  const char *equation =
      write_equation(builder->module->arena, product.letters[0], product.letters[1], product.result);
  Node *dot = build_node(builder, OP_DOT, INFERRED,
                         ATTRIBUTES(.equation = equation, .axes = fastest, .mantissa = product.precision), 2,
                         product.operands);
  return is_split ? op_reduce_sum(builder, dot, INTEGERS(0)) : dot;
}
