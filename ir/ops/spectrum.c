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

static Node *squared_component(Builder *builder, Node *frames, int64_t points, int64_t bins,
                               double (*wave)(double)) {
  int64_t samples = size_of(frames, frames->type.rank - 1);
  float *basis = NEW_ARRAY(builder->module->arena, float, samples *bins);
  for (int64_t sample = 0; sample < samples; sample++)
    for (int64_t bin = 0; bin < bins; bin++)
      basis[sample * bins + bin] = (float)wave(2 * M_PI * (double)(sample * bin % points) / (double)points);
  Node *component = op_matmul(builder, frames, op_table_of(builder, TENSOR(F32, samples, bins), basis));
  return op_multiply(builder, component, component);
}

// The plain DFT, as two products. It takes any number of points.
Node *decompose_power_spectrum(Builder *builder, Node *node) {
  int last = node->type.rank - 1;
  int64_t points = node->attributes.count;
  Node *frames =
      op_slice(builder, operand(node, 0), last, 0, smaller(points, size_of(operand(node, 0), last)));
  Node *real = squared_component(builder, frames, points, size_of(node, last), cos);
  return op_add(builder, real, squared_component(builder, frames, points, size_of(node, last), sin));
}
