#include "models/layers/convolutions.h"

#include <float.h>

#include "models/layers/layers.h"

static Alignment alignment_of(ConvPadding padding) {
  if (padding == PADDING_VALID) return ALIGN_VALID;
  return padding == PADDING_SAME ? ALIGN_SAME : ALIGN_CAUSAL;
}

// The kernel is the layer's variable `first_variable`, and the bias the next.
static Node *mix_channels(Layer *layer, int first_variable, Node *input, int64_t filters) {
  Node *kernel = layer_kernel(layer, first_variable, INTEGERS(1, width_of(input), filters));
  Node *bias = layer_bias(layer, first_variable + 1, INTEGERS(filters));
  return affine(&layer->builder, input, op_reshape(&layer->builder, kernel, 0, 1, NO_INTEGERS), bias);
}

Node *pointwise_convolution(const Layer *parent, const char *name, Node *input, int64_t filters) {
  Layer layer = sublayer(parent, name);
  return mix_channels(&layer, 0, input, filters);
}

Node *depthwise_convolution(Builder *builder, Node *input, Node *kernel, TimeWindow window) {
  kernel = op_reshape(builder, kernel, 1, 2, INTEGERS(width_of(input)));
  return op_convolution(builder, input, kernel, INTEGERS(window.stride), INTEGERS(window.dilation),
                        alignment_of(window.padding));
}

Node *separable_convolution(const Layer *parent, const char *name, Node *input, int64_t filters,
                            TimeWindow window) {
  Layer layer = sublayer(parent, name);
  Node *kernel = layer_kernel(&layer, 0, INTEGERS(window.taps, width_of(input), 1));
  return mix_channels(&layer, 1, depthwise_convolution(&layer.builder, input, kernel, window), filters);
}

static Node *convolution(Layer layer, Node *input, int64_t filters, Integers taps, Integers strides,
                         Integers dilations, ConvPadding padding) {
  Integers sizes = taps;
  append_integer(&sizes, width_of(input));
  append_integer(&sizes, filters);
  Node *kernel = layer_kernel(&layer, 0, sizes);
  Node *bias = layer_bias(&layer, 1, INTEGERS(filters));
  Node *output = op_convolution(&layer.builder, input, kernel, strides, dilations, alignment_of(padding));
  return op_add(&layer.builder, output, bias);
}

Node *time_convolution(const Layer *parent, const char *name, Node *input, int64_t filters,
                       TimeWindow window) {
  if (window.taps == 1 && window.stride == 1) return pointwise_convolution(parent, name, input, filters);
  return convolution(sublayer(parent, name), input, filters, INTEGERS(window.taps), INTEGERS(window.stride),
                     INTEGERS(window.dilation), window.padding);
}

Node *stage_convolution(const Layer *parent, const char *name, Node *input, const ConvStageSpec *stage) {
  Extent kernel = stage->kernel, stride = stage->stride;
  if (input->type.rank < 4)
    return time_convolution(parent, name, input, stage->filters,
                            (TimeWindow){kernel.time, stride.time, 1, stage->padding});
  return convolution(sublayer(parent, name), input, stage->filters, INTEGERS(kernel.time, kernel.frequency),
                     INTEGERS(stride.time, stride.frequency), INTEGERS(1, 1), stage->padding);
}

// How far a `same` window starts before the row, whose own length decides that.
static Node *overhang(Builder *builder, Axis axis, int taps, int stride) {
  if (taps <= 2) return op_integer(builder, 0);
  Node *last = op_offset(builder, op_lengths(builder, axis), stride - 1);
  Node *past_last_start = op_with_number(builder, OP_REMAINDER, last, stride);
  Node *total = op_subtract(builder, op_integer(builder, taps - 1), past_last_start);
  return op_with_number(builder, OP_DIVIDE, op_with_number(builder, OP_MAXIMUM, total, 0), 2);
}

// result[i] = input[i * stride + start], or the lowest number where that is outside the row. No element is
// read twice, so the gradient needs no scatter.
static Node *strided_elements(Builder *builder, Node *input, int axis, Axis positions, int stride,
                              Node *start) {
  Type source = without_padding(input->type), result = source;
  result.axes[axis] = positions;
  Node *indices = op_scale(builder, op_iota(builder, result, axis), stride);
  indices = op_add(builder, indices, op_broadcast_rows(builder, start, result));
  Node *offsets = op_iota(builder, source, axis);
  offsets = op_subtract(builder, offsets, op_broadcast_rows(builder, start, source));
  Node *is_read =
      op_with_number(builder, OP_EQUAL, op_with_number(builder, OP_REMAINDER, offsets, stride), 0);
  Node *inverse = op_select_or(builder, is_read, op_with_number(builder, OP_DIVIDE, offsets, stride), -1);
  Node *elements = op_permute(builder, input, axis, indices, inverse);
  Node *lengths = op_broadcast_rows(builder, op_lengths(builder, input->type.axes[axis]), result);
  Node *is_before_end = op_binary(builder, OP_LESS, indices, lengths);
  Node *is_after_start = op_binary(builder, OP_LESS_EQUAL, op_integer(builder, 0), indices);
  return op_select_or(builder, op_binary(builder, OP_AND, is_after_start, is_before_end), elements, -FLT_MAX);
}

static Node *pool_along(Builder *builder, Node *input, int axis, int taps, int stride) {
  if (builder->module->failed) return input;
  Axis positions = derive_axis(builder, input->type.axes[axis], 1, stride - 1, stride);
  Node *before = overhang(builder, input->type.axes[axis], taps, stride), *largest = NULL;
  for (int tap = 0; tap < taps; tap++) {
    Node *start = op_subtract(builder, op_integer(builder, tap), before);
    Node *elements = strided_elements(builder, input, axis, positions, stride, start);
    if (tap > 0)
      elements = op_select(builder, op_binary(builder, OP_LESS, largest, elements), elements, largest);
    largest = elements;
  }
  return largest;
}

// Frequency goes first, so that of equal elements the first in memory gets the gradient, as in TensorFlow.
Node *max_pool(Builder *builder, Node *input, Extent window, Extent stride) {
  Node *narrower = pool_along(builder, input, 2, window.frequency, stride.frequency);
  return pool_along(builder, narrower, 1, window.time, stride.time);
}
