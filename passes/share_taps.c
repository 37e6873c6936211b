// Makes two neighbouring outputs of a subsampling convolution, 3 taps with stride 2 along the frequency axis,
// with five products in place of six. The two windows share an input, and so they can share its product:
//
//   y0 = (w0 + w2) x2 + w0 (x0 - x2) + w1 x1
//   y1 = (w0 + w2) x2 + w2 (x4 - x2) + w1 x3
//
// Each product is a convolution along time, and gradients follow by differentiation.
//
// Expects: gradients not yet expanded.
#include "ir/convolution.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { TAPS = 3, STRIDE = 2, PAIR_STEP = 2 * STRIDE };
// With fewer, the differences cost more than they save, or the spare output of an odd count does.
enum { FEWEST_CHANNELS = 64, FEWEST_OUTPUTS = 10 };

// Input number `place` of every pair of windows, from [batch, time, pairs + 1, PAIR_STEP, channels].
static Node *input_of_pairs(Builder *builder, Node *blocks, int place) {
  Node *input =
      op_slice(builder, blocks, FREQUENCY_AXIS, place / PAIR_STEP, size_of(blocks, FREQUENCY_AXIS) - 1);
  input = op_slice(builder, input, FREQUENCY_AXIS + 1, place % PAIR_STEP, 1);
  return op_reshape(builder, input, FREQUENCY_AXIS + 1, 1, NO_INTEGERS);
}

static Node *along_time(Builder *builder, const Node *node, Node *input, Node *kernel) {
  const Attributes *attributes = &node->attributes;
  return op_convolution(builder, input, kernel, INTEGERS(attributes->strides.items[0], 1),
                        INTEGERS(attributes->dilations.items[0], 1), attributes->alignment);
}

static Node *convolve_pairs(Builder *builder, Node *node) {
  int64_t count = size_of(node, FREQUENCY_AXIS), pairs = ceil_divide(count, 2);
  Node *blocks = op_pad(builder, operand(node, 0), FREQUENCY_AXIS, zeros_before_frequencies(node),
                        PAIR_STEP * (pairs + 1));
  blocks = op_reshape(builder, blocks, FREQUENCY_AXIS, 1, INTEGERS(pairs + 1, PAIR_STEP));
  Node *weights[TAPS], *outputs[2], *middle = input_of_pairs(builder, blocks, STRIDE);
  for (int tap = 0; tap < TAPS; tap++) weights[tap] = op_slice(builder, operand(node, 1), 1, tap, 1);
  Node *differences[2];
  for (int side = 0; side < 2; side++)
    differences[side] = op_subtract(builder, input_of_pairs(builder, blocks, PAIR_STEP * side), middle);
  Node *shared = along_time(builder, node, middle, op_add(builder, weights[0], weights[2]));
  for (int side = 0; side < 2; side++) {
    Node *sum =
        op_add(builder, shared, along_time(builder, node, differences[side], weights[side == 0 ? 0 : 2]));
    Node *centre = input_of_pairs(builder, blocks, 1 + STRIDE * side);
    sum = op_add(builder, sum, along_time(builder, node, centre, weights[1]));
    outputs[side] = op_reshape(builder, sum, FREQUENCY_AXIS + 1, 0, INTEGERS(1));
  }
  Node *output = op_concatenate(builder, outputs, 2, FREQUENCY_AXIS + 1);
  output = op_reshape(builder, output, FREQUENCY_AXIS, 2, INTEGERS(2 * pairs));
  return op_mark_padding(builder, op_slice(builder, output, FREQUENCY_AXIS, 0, count), node->type);
}

static Node *share_in_convolution(Builder *builder, Node *node, void *context) {
  (void)context;
  if (!convolves_fixed_frequencies(node)) return NULL;
  const Node *kernel = operand(node, 1);
  bool pays = size_of(kernel, 1) == TAPS && node->attributes.strides.items[1] == STRIDE &&
              smaller(size_of(kernel, 2), size_of(kernel, 3)) >= FEWEST_CHANNELS &&
              size_of(node, FREQUENCY_AXIS) >= FEWEST_OUTPUTS;
  return pays ? convolve_pairs(builder, node) : NULL;
}

void share_taps(Module *module, const PassOptions *options) {
  if (trades_products_for_sums(options)) rewrite_module(module, share_in_convolution, NULL);
}
