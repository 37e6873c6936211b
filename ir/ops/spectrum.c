// The power spectrum of frames.
#include <math.h>

#include "ir/ops/rules.h"

bool infer_power_spectrum(Module *module, Node *node) {
  Type type = operand(node, 0)->type;
  int last = type.rank - 1;
  if (!expect_operand(module, node, 0, F32, node->type.rank) || !expect_axis(module, node, last, type.rank))
    return false;
  if (is_symbolic(type.axes[last].size) || type.axes[last].lengths != NULL)
    return node_error(module, node, "power_spectrum needs dense frames of a constant size, not %s",
                      type_of(module, operand(node, 0)));
  Size bins = size_of(node, last);
  if (node->attributes.count < 1 || bins < 1 || bins > node->attributes.count / 2 + 1)
    return node_error(module, node, "power_spectrum has at most count / 2 + 1 bins");
  type.axes[last].size = bins;
  node->type = type;
  return true;
}

Node *op_power_spectrum(Builder *builder, Node *frames, int64_t points, int64_t bins) {
  if (!has_axis(builder, frames, 0)) return placeholder(builder);
  Type type = frames->type;
  type.axes[type.rank - 1].size = bins;
  return BUILD(builder, OP_POWER_SPECTRUM, type, ATTRIBUTES(.count = points), frames);
}

// `samples` of which `folded` has the first half, each with its mirror image.
static Node *squared_component(Builder *builder, Node *folded, int64_t samples, int64_t points, int64_t bins,
                               double (*wave)(double)) {
  int64_t half = size_of(folded, folded->type.rank - 1);
  float *basis = NEW_ARRAY(builder->module->arena, float, half *bins);
  for (int64_t sample = 0; sample < half; sample++) {
    int64_t twice_distance = samples - 1 - 2 * sample;
    double share = twice_distance == 0 ? 0.5 : 1;  // The middle is its own image.
    for (int64_t bin = 0; bin < bins; bin++)
      basis[sample * bins + bin] =
          (float)(share * wave(M_PI * (double)(twice_distance * bin % (2 * points)) / (double)points));
  }
  Node *component = op_matmul(builder, folded, op_table_of(builder, TENSOR(F32, half, bins), basis));
  return op_multiply(builder, component, component);
}

// The plain DFT, as two products. It takes any number of points. Power is the same wherever time starts, and
// about the frame's middle cosines are even and sines odd, so each product needs only half the terms.
Node *decompose_power_spectrum(Builder *builder, Node *node) {
  int last = node->type.rank - 1;
  Node *frames = operand(node, 0);
  int64_t points = node->attributes.count, samples = smaller(points, size_of(frames, last));
  Node *front = op_slice(builder, frames, last, 0, ceil_divide(samples, 2));
  Node *images = op_subtract(builder, op_integer(builder, samples - 1), op_iota(builder, front->type, last));
  Node *back = op_mark_padding(builder, op_gather(builder, frames, last, images), front->type);
  Node *even = op_add(builder, front, back), *odd = op_subtract(builder, front, back);
  Node *real = squared_component(builder, even, samples, points, size_of(node, last), cos);
  return op_add(builder, real, squared_component(builder, odd, samples, points, size_of(node, last), sin));
}
