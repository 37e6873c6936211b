#include "models/audio/span_masks.h"

#include <math.h>

#include "models/audio/augmentation.h"

enum { TIME_AXIS = 1, FEATURE_AXIS = 2 };

// [batch]: as many spans as would cover the share if none overlapped, rounded at random, and as fit.
static Node *count_spans(Builder *builder, Node *key, Node *lengths, SpanSpec spec) {
  Node *expected = op_scale(builder, lengths, spec.share / spec.length);
  Node *count =
      op_unary(builder, OP_FLOOR, op_add(builder, expected, op_random(builder, key, lengths->type)));
  count = op_with_number(builder, OP_MAXIMUM, count, spec.least_count);
  Node *most = op_unary(builder, OP_FLOOR, op_with_number(builder, OP_DIVIDE, lengths, spec.length));
  return op_binary(builder, OP_MINIMUM, count, most);
}

static Size most_spans(Builder *builder, Size size, SpanSpec spec) {
  int64_t spacing = (int64_t)fmin(floor(spec.length / spec.share), INT32_MAX);
  return size_formula(&builder->module->sizes, size, 1, spacing * larger(1, spec.least_count), spacing);
}

static Node *mask_along(Builder *builder, Node *key, Node *input, int axis, Node *fill, SpanSpec spec) {
  if (spec.share == 0 || builder->module->failed) return input;
  Size batch = size_of(input, 0), size = size_of(input, axis);
  Type spans = TENSOR(F32, batch, most_spans(builder, size, spec));
  Node *lengths = op_convert(builder, op_lengths(builder, input->type.axes[axis]), F32);
  lengths = op_broadcast_rows(builder, lengths, TENSOR(F32, batch));
  Node *counts = op_broadcast_rows(builder, count_spans(builder, key, lengths, spec), spans);
  Node *is_drawn = op_binary(builder, OP_LESS, op_convert(builder, op_iota(builder, spans, 1), F32), counts);
  Node *places = op_broadcast_rows(builder, op_offset(builder, lengths, 1 - spec.length), spans);
  Node *starts = op_unary(builder, OP_FLOOR, op_multiply(builder, op_random(builder, key, spans), places));
  Node *widths = op_select_or(builder, is_drawn, op_real(builder, spec.length), 0);
  Node *masked = covered_by_spans(builder, size, starts, widths);
  masked = op_broadcast(builder, masked, with_element(without_padding(input->type), BOOL), INTEGERS(0, axis));
  return op_select(builder, masked, fill != NULL ? fill : op_real(builder, 0), input);
}

Node *mask_time_and_features(const Layer *layer, Node *input, Node *time_fill, const SpanMasksSpec *spec) {
  if (!is_training(layer)) return input;
  Builder builder = layer->builder;
  Node *key = layer->network->row_key;
  input = mask_along(&builder, key, input, TIME_AXIS, time_fill, spec->time);
  return mask_along(&builder, key, input, FEATURE_AXIS, NULL, spec->features);
}
