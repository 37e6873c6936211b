// The plainest code for each op. Nothing here reads an element that is not real into one that is.
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/equation.h"
#include "ir/interpreter_value.h"
#include "ir/op_table.h"
#include "ir/ops.h"

static int64_t size_along(const Value *value, int axis) { return value->type.axes[axis].size; }

// The product of the sizes of the axes [begin, end).
static int64_t span(const Value *value, int begin, int end) {
  int64_t count = 1;
  for (int axis = begin; axis < end; axis++) count *= size_along(value, axis);
  return count;
}

static double add_elements(Element element, double left, double right) {
  return element == F32 ? left + right : (int32_t)((uint32_t)(int64_t)left + (uint32_t)(int64_t)right);
}

static void evaluate_constant(const Node *node, Value *result) {
  const Attributes *attributes = &node->attributes;
  for (int64_t at = 0; at < result->count; at++)
    result->elements[at] = attributes->data != NULL ? attributes->data[at] : attributes->value;
}

static void evaluate_iota(int axis, Value *result) {
  int64_t size = size_along(result, axis), inner = span(result, axis + 1, result->type.rank);
  for (int64_t at = 0; at < result->count;)
    for (int64_t index = 0; index < size; index++)
      for (int64_t end = at + inner; at < end; at++) result->elements[at] = (double)index;
}

// A call for each element takes several times as long as these, the commonest. False for any other op.
static bool evaluate_common(const Node *node, Value *const *operands, Value *result) {
  const double *left = operands[0]->elements, *right = operands[node->operands.count - 1]->elements;
  double *each = result->elements;
  int64_t count = result->count;
  if (node->op == OP_SELECT)
    for (int64_t at = 0; at < count; at++) each[at] = left[at] != 0 ? operands[1]->elements[at] : right[at];
  else if (node->op == OP_ADD && node->type.element == F32)
    for (int64_t at = 0; at < count; at++) each[at] = left[at] + right[at];
  else if (node->op == OP_MULTIPLY && node->type.element == F32)
    for (int64_t at = 0; at < count; at++) each[at] = left[at] * right[at];
  else if (node->op == OP_LESS)
    for (int64_t at = 0; at < count; at++) each[at] = left[at] < right[at];
  else
    return false;
  return true;
}

static void evaluate_each(const Node *node, Value *const *operands, Value *result) {
  if (evaluate_common(node, operands, result)) return;
  int count = node->operands.count;
  const double *left = operands[0]->elements, *right = operands[count - 1]->elements;
  assert(count <= 2);
  for (int64_t at = 0; at < result->count; at++)
    if (is_real(result, at))
      result->elements[at] = evaluate_elementwise(node, (double[]){left[at], right[at]});
}

static void evaluate_fill(const Node *node, const Value *source, Value *result) {
  Integers axes = node->attributes.axes;
  Walk walk = {.type = &result->type};
  for (int64_t at = 0; at < result->count; at++, advance(&walk)) {
    result->elements[at] = source->elements[at];
    for (int index = 0; index < axes.count; index++) {
      int axis = (int)axes.items[index];
      if (walk.index[axis] >= length_in_row(source, axis, walk.index[0]))
        result->elements[at] = node->attributes.value;
    }
  }
}

// A row at a time, since a walk's step costs more than an element's copy.
static void read_view(const Value *source, Walk walk, Value *result) {
  Type rows = result->type;
  int64_t width = rows.rank > 0 ? rows.axes[--rows.rank].size : 1, step = walk.strides.items[rows.rank];
  walk.type = &rows;
  for (int64_t at = 0; at < result->count; at += width, advance(&walk))
    for (int64_t column = 0; column < width; column++)
      result->elements[at + column] = source->elements[walk.offset + column * step];
}

static void evaluate_broadcast(Integers axes, const Value *source, Value *result) {
  Integers strides = dense_strides(&source->type);
  Walk walk = {.type = &result->type};
  for (int axis = 0; axis < axes.count; axis++) walk.strides.items[axes.items[axis]] = strides.items[axis];
  read_view(source, walk, result);
}

static void evaluate_transpose(Integers axes, const Value *source, Value *result) {
  Integers strides = dense_strides(&source->type);
  Walk walk = {.type = &result->type};
  for (int axis = 0; axis < axes.count; axis++) walk.strides.items[axis] = strides.items[axes.items[axis]];
  read_view(source, walk, result);
}

// Visits the place that `part` takes in `whole`.
static Walk walk_part(const Value *part, const Value *whole, Integers starts) {
  Walk walk = {.type = &part->type, .strides = dense_strides(&whole->type)};
  for (int axis = 0; axis < starts.count; axis++)
    walk.offset += starts.items[axis] * walk.strides.items[axis];
  return walk;
}

static void write_part(const Value *part, Integers starts, Value *whole) {
  Walk walk = walk_part(part, whole, starts);
  for (int64_t at = 0; at < part->count; at++, advance(&walk))
    whole->elements[walk.offset] = part->elements[at];
}

static void evaluate_concatenate(const Node *node, Value *const *operands, Value *result) {
  int axis = (int)node->attributes.axis;
  Integers starts = {.count = result->type.rank};
  for (int index = 0; index < node->operands.count; index++) {
    write_part(operands[index], starts, result);
    starts.items[axis] += size_along(operands[index], axis);
  }
}

// Where in `table` each element of `indices` points, or -1 if that is outside its real elements.
static int64_t *indexed_offsets(const Value *table, int axis, const Value *indices) {
  int64_t size = size_along(table, axis), inner = span(table, axis + 1, table->type.rank);
  int64_t line = span(indices, axis, indices->type.rank);
  int64_t *offsets = allocate_elements(indices->count, sizeof(int64_t));
  for (int64_t at = 0, outer = 0; at < indices->count; outer++)
    for (int64_t end = at + line; at < end;)
      for (int64_t column = 0; column < inner; column++, at++) {
        double index = indices->elements[at];
        bool is_inside = is_real(indices, at) && index >= 0 && index < (double)size;
        int64_t offset = is_inside ? (outer * size + (int64_t)index) * inner + column : -1;
        offsets[at] = is_inside && is_real(table, offset) ? offset : -1;
      }
  return offsets;
}

static void evaluate_gather(int axis, const Value *table, const Value *indices, Value *result) {
  int64_t *offsets = indexed_offsets(table, axis, indices);
  for (int64_t at = 0; at < result->count; at++)
    if (offsets[at] >= 0) result->elements[at] = table->elements[offsets[at]];
  free(offsets);
}

static void evaluate_scatter(int axis, const Value *updates, const Value *indices, Value *result) {
  int64_t *offsets = indexed_offsets(result, axis, indices);
  for (int64_t at = 0; at < updates->count; at++)
    if (offsets[at] >= 0 && is_real(updates, at))
      result->elements[offsets[at]] =
          add_elements(result->type.element, result->elements[offsets[at]], updates->elements[at]);
  free(offsets);
}

static void update_rows(const Value *indices, const Value *updates, bool clears, Value *result) {
  for (int64_t at = 0; at < updates->count; at++) {
    int64_t width = updates->count / indices->count;
    double row = indices->elements[at / width];
    if (row < 0 || row >= (double)result->type.axes[0].size) continue;
    double *element = &result->elements[(int64_t)row * width + at % width];
    *element = clears ? 0 : *element + updates->elements[at];
  }
}

static void evaluate_add_rows(const Node *node, const Value *table, const Value *indices,
                              const Value *updates, Value *result) {
  memcpy(result->elements, table->elements, (size_t)result->count * sizeof(double));
  if (node->attributes.clears) update_rows(indices, updates, true, result);
  update_rows(indices, updates, false, result);
}

static void evaluate_reduction(const Node *node, const Value *source, Value *result) {
  Element element = result->type.element;
  if (node->op == OP_REDUCE_MAX)
    for (int64_t at = 0; at < result->count; at++) result->elements[at] = lowest_value(element);
  Integers strides = dense_strides(&result->type);
  Walk walk = {.type = &source->type};
  for (int axis = 0, kept = 0; axis < source->type.rank; axis++)
    if (!contains(node->attributes.axes, axis)) walk.strides.items[axis] = strides.items[kept++];
  for (int64_t at = 0; at < source->count; at++, advance(&walk)) {
    if (!is_real(source, at)) continue;
    double *total = &result->elements[walk.offset], next = source->elements[at];
    if (node->op == OP_REDUCE_SUM)
      *total = add_elements(element, *total, next);
    else if (*total < next || isnan(next))  // A NaN must not hide: it may be padding that has leaked.
      *total = next;
  }
}

// ---- Products

// Some letters' sizes, and their strides in each operand.
typedef struct {
  Type type;
  Integers strides[2];
} LetterSpace;

// Of the `letters` of `value`, but for the `excluded` ones.
static LetterSpace letter_space(const Equation *equation, Value *const *operands, const Value *value,
                                const char *letters, const char *excluded) {
  LetterSpace space = {0};
  for (int axis = 0; letters[axis] != '\0'; axis++) {
    if (axis_of_letter(excluded, letters[axis]) >= 0) continue;
    space.type.axes[space.type.rank++].size = size_along(value, axis);
    for (int side = 0; side < 2; side++) {
      int place = axis_of_letter(equation->operands[side], letters[axis]);
      append_integer(&space.strides[side],
                     place >= 0 ? dense_strides(&operands[side]->type).items[place] : 0);
    }
  }
  return space;
}

static int64_t *list_offsets(const Type *type, Integers strides) {
  int64_t count = element_count(type), *offsets = allocate_elements(count, sizeof(int64_t));
  Walk walk = {.type = type, .strides = strides};
  for (int64_t at = 0; at < count; at++, advance(&walk)) offsets[at] = walk.offset;
  return offsets;
}

// With tf32 it is rounded as a GPU does it, ties away from zero. A bf16 product's operands are rounded
// already.
static double factor_of(const Node *dot, double value) {
  if (dot->attributes.mantissa != PRECISION_TF32 || !isfinite(value)) return value;
  union {
    float real;
    uint32_t bits;
  } word = {(float)value};
  word.bits = (word.bits + 0x1000) & ~0x1fffU;
  return word.real;
}

// An operand of a dot. The factors of the result's element in hand are at `start` plus each of the `steps`.
typedef struct {
  const Value *value;
  double *factors;  // Rounded once, not for each use.
  int64_t *steps;
  Walk start;
} Side;

static Side side_of(const Node *dot, const Value *value, int index, const LetterSpace *kept,
                    const LetterSpace *summed) {
  Side side = {value,
               allocate_elements(value->count, sizeof(double)),
               list_offsets(&summed->type, summed->strides[index]),
               {.type = &kept->type, .strides = kept->strides[index]}};
  for (int64_t at = 0; at < value->count; at++) side.factors[at] = factor_of(dot, value->elements[at]);
  return side;
}

static double sum_products(const Side *left, const Side *right, int64_t depth) {
  const double *lefts = left->factors + left->start.offset, *rights = right->factors + right->start.offset;
  double sum = 0;
  // Padding is NaN, so a sum that is a number has met none.
  int64_t done = 0;
  for (; done < depth; done++) {
    double next = sum + lefts[left->steps[done]] * rights[right->steps[done]];
    if (isnan(next)) break;
    sum = next;
  }
  for (int64_t step = done; step < depth; step++)
    if (is_real(left->value, left->start.offset + left->steps[step]) &&
        is_real(right->value, right->start.offset + right->steps[step]))
      sum += lefts[left->steps[step]] * rights[right->steps[step]];
  return sum;
}

static void evaluate_dot(const Node *dot, Value *const *operands, Value *result) {
  Equation equation = equation_of(dot);
  LetterSpace kept = letter_space(&equation, operands, result, equation.result, "");
  LetterSpace summed = letter_space(&equation, operands, operands[0], equation.operands[0], equation.result);
  Side sides[2] = {side_of(dot, operands[0], 0, &kept, &summed),
                   side_of(dot, operands[1], 1, &kept, &summed)};
  int64_t depth = element_count(&summed.type);
  for (int64_t at = 0; at < result->count; at++, advance(&sides[0].start), advance(&sides[1].start))
    if (is_real(result, at)) result->elements[at] = sum_products(&sides[0], &sides[1], depth);
  for (int side = 0; side < 2; side++) {
    free(sides[side].factors);
    free(sides[side].steps);
  }
}

// ---- Convolution

static int64_t zeros_in_front(const Node *node, int spatial_axis, int64_t taps, int64_t length) {
  int64_t stride = node->attributes.strides.items[spatial_axis];
  int64_t reach = (taps - 1) * node->attributes.dilations.items[spatial_axis];
  if (node->attributes.alignment == ALIGN_VALID) return 0;
  if (node->attributes.alignment == ALIGN_CAUSAL) return reach;
  return larger(0, (ceil_divide(length, stride) - 1) * stride + reach + 1 - length) / 2;
}

static bool has_groups(const Node *node) { return node->attributes.strides.count < node->type.rank - 2; }

// Where in `input` the channels under one tap begin, or -1 if they are outside its real elements.
static int64_t tap_offset(const Node *node, const Value *input, const Value *kernel, const int64_t *place,
                          const int64_t *tap) {
  int64_t row = place[0], offset = row;
  for (int axis = 0; axis < node->attributes.strides.count; axis++) {
    int64_t length = length_in_row(input, axis + 1, row);
    int64_t source = place[axis + 1] * node->attributes.strides.items[axis] +
                     tap[axis] * node->attributes.dilations.items[axis] -
                     zeros_in_front(node, axis, size_along(kernel, axis), length);
    if (source < 0 || source >= length) return -1;
    offset = offset * size_along(input, axis + 1) + source;
  }
  if (has_groups(node)) offset = offset * size_along(input, 2) + place[2];
  return offset * size_along(input, input->type.rank - 1);
}

static void evaluate_convolution(const Node *node, const Value *input, const Value *kernel, Value *result) {
  int spatial_rank = input->type.rank - 2;
  bool is_depthwise = kernel->type.rank == spatial_rank + 1;
  int64_t channels = size_along(input, spatial_rank + 1), filters = size_along(result, spatial_rank + 1);
  int64_t tap_count = span(kernel, 0, node->attributes.strides.count);
  Type places = remove_axis(result->type, spatial_rank + 1), taps = kernel->type;
  taps.rank = node->attributes.strides.count;

  Walk place = {.type = &places};
  for (int64_t at = 0; at < result->count; at += filters, advance(&place)) {
    if (!is_real(result, at)) continue;
    double *sums = &result->elements[at];
    Walk tap = {.type = &taps};
    for (int64_t tap_at = 0; tap_at < tap_count; tap_at++, advance(&tap)) {
      int64_t offset = tap_offset(node, input, kernel, place.index, tap.index);
      int64_t matrix = has_groups(node) ? tap_at * size_along(input, 2) + place.index[2] : tap_at;
      for (int64_t channel = 0; offset >= 0 && channel < channels; channel++) {
        double element = input->elements[offset + channel];
        int64_t weight = matrix * channels + channel;
        if (is_depthwise)
          sums[channel] += element * kernel->elements[weight];
        else
          for (int64_t filter = 0; filter < filters; filter++)
            sums[filter] += element * kernel->elements[weight * filters + filter];
      }
    }
  }
}

bool evaluate_op(const Node *node, Value *const *operands, Value *result) {
  const Attributes *attributes = &node->attributes;
  int axis = (int)attributes->axis;
  switch (node->op) {
    case OP_CONSTANT: evaluate_constant(node, result); return true;
    case OP_IOTA: evaluate_iota(axis, result); return true;
    case OP_ALL_REDUCE:  // The interpreter is the only replica.
    case OP_MARK_PADDING:
    case OP_RESHAPE:
    case OP_PACK:
      memcpy(result->elements, operands[0]->elements, (size_t)result->count * sizeof(double));
      return true;
    case OP_FILL_PADDING: evaluate_fill(node, operands[0], result); return true;
    case OP_BROADCAST: evaluate_broadcast(attributes->axes, operands[0], result); return true;
    case OP_TRANSPOSE: evaluate_transpose(attributes->axes, operands[0], result); return true;
    case OP_SLICE:
      read_view(operands[0], walk_part(result, operands[0], attributes->starts), result);
      return true;
    case OP_PAD: write_part(operands[0], attributes->starts, result); return true;
    case OP_CONCATENATE: evaluate_concatenate(node, operands, result); return true;
    case OP_GATHER: evaluate_gather(axis, operands[0], operands[1], result); return true;
    case OP_SCATTER: evaluate_scatter(axis, operands[0], operands[1], result); return true;
    case OP_ADD_ROWS: evaluate_add_rows(node, operands[0], operands[1], operands[2], result); return true;
    case OP_REDUCE_SUM:
    case OP_REDUCE_MAX: evaluate_reduction(node, operands[0], result); return true;
    case OP_DOT: evaluate_dot(node, operands, result); return true;
    case OP_CONVOLUTION: evaluate_convolution(node, operands[0], operands[1], result); return true;
    default:
      if (!has_trait(node, ELEMENTWISE)) return false;
      evaluate_each(node, operands, result);
      return true;
  }
}
