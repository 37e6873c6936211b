// Does a long convolution along the frequency axis as products of Fourier coefficients.
//
// The axis is split into the phases of its stride, which makes each a convolution with stride 1, and that
// becomes a circular one. Its transform uses the odd multiples of half the fundamental, so all coefficients
// are complex and none needs a case of its own. A complex product is a real matrix of 2 by 2. So what remains
// is a convolution along time, with a group for each coefficient. Frames never mix, and gradients follow by
// differentiation.
//
// Expects: gradients not yet expanded.
#include <math.h>

#include "ir/convolution.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { PARTS = 2 };  // The real part and the imaginary one.
// The transforms are products too, and with fewer columns than this they are slow ones.
enum { FEWEST_CHANNELS = 8, LEAST_SAVING = 2 };
// The kernel's coefficients are many times the kernel, and the tables grow with the square of the axis.
enum { MOST_ELEMENTS = 1 << 23 };

typedef struct {
  Node *input;
  int64_t inputs, taps, outputs, stride, zeros_before;
  int64_t bins;  // Half the circle's length.
} Transform;

// The circle may be shorter than the windows' span, as long as only the zeros at its two ends overlap.
static int64_t bins_for(const Transform *transform) {
  int64_t stride = transform->stride, taps = ceil_divide(transform->taps, stride);
  int64_t span = transform->outputs + taps - 1, first = transform->zeros_before / stride;
  int64_t end = smaller(span, ceil_divide(transform->zeros_before + transform->inputs, stride));
  return ceil_divide(larger(end, span - first), 2);
}

// Of the wave of a bin, at a place on the circle.
static double wave(const Transform *transform, int64_t bin, int64_t place, int part) {
  double angle = M_PI * (double)((2 * bin + 1) * place) / (double)(2 * transform->bins);
  return part == 0 ? cos(angle) : sin(angle);
}

// [inputs, bins, phases and parts]. An input past the last window has no weight.
static Node *input_table(Builder *builder, const Transform *transform) {
  int64_t stride = transform->stride, bins = transform->bins;
  int64_t reach = (transform->outputs - 1) * stride + transform->taps - transform->zeros_before;
  Type type = TENSOR(F32, transform->inputs, bins, stride * PARTS);
  float *table = NEW_ARRAY(builder->module->arena, float, element_count(&type));
  for (int64_t input = 0; input < smaller(transform->inputs, reach); input++) {
    int64_t place = input + transform->zeros_before;
    for (int64_t bin = 0; bin < bins; bin++)
      for (int part = 0; part < PARTS; part++)
        table[((input * bins + bin) * stride + place % stride) * PARTS + part] =
            (float)wave(transform, bin, -(place / stride), part);
  }
  return op_table_of(builder, type, table);
}

// [taps, bins, the input's phases and parts, the output's parts]
static Node *kernel_table(Builder *builder, const Transform *transform) {
  int64_t stride = transform->stride, bins = transform->bins;
  Type type = TENSOR(F32, transform->taps, bins, stride * PARTS, PARTS);
  float *table = NEW_ARRAY(builder->module->arena, float, element_count(&type));
  for (int64_t tap = 0; tap < transform->taps; tap++) {
    for (int64_t bin = 0; bin < bins; bin++) {
      float *matrix = &table[((tap * bins + bin) * stride + tap % stride) * PARTS * PARTS];
      matrix[0] = matrix[3] = (float)wave(transform, bin, tap / stride, 0);
      matrix[1] = (float)wave(transform, bin, tap / stride, 1);
      matrix[2] = -matrix[1];
    }
  }
  return op_table_of(builder, type, table);
}

// [bins, parts, outputs]
static Node *output_table(Builder *builder, const Transform *transform) {
  Type type = TENSOR(F32, transform->bins, PARTS, transform->outputs);
  float *table = NEW_ARRAY(builder->module->arena, float, element_count(&type)), *next = table;
  for (int64_t bin = 0; bin < transform->bins; bin++)
    for (int part = 0; part < PARTS; part++)
      for (int64_t output = 0; output < transform->outputs; output++)
        *next++ = (float)(wave(transform, bin, -output, part) / (double)transform->bins);
  return op_table_of(builder, type, table);
}

// Whether the kernel's coefficients and each table have at most MOST_ELEMENTS.
static bool stays_small(const Node *node, const Transform *transform) {
  int64_t pairs = element_count(&operand(node, 1)->type) / transform->taps;
  return larger(pairs, larger(transform->taps, transform->inputs)) <=
         MOST_ELEMENTS / transform->bins / transform->stride / PARTS / PARTS;
}

// In multiplications for each frame of the result.
static bool saves_enough(const Node *node, const Transform *transform) {
  const Node *kernel = operand(node, 1);
  int64_t channels = size_of(kernel, 2), filters = size_of(kernel, 3);
  int64_t pairs = size_of(kernel, 0) * channels * filters, parts = transform->bins * PARTS;
  int64_t inwards = node->attributes.strides.items[0] * transform->inputs * transform->stride * channels;
  int64_t cost = parts * (inwards + transform->stride * PARTS * pairs + transform->outputs * filters);
  return smaller(channels, filters) >= FEWEST_CHANNELS &&
         LEAST_SAVING * cost <= transform->outputs * transform->taps * pairs;
}

static Node *convolve_coefficients(Builder *builder, Node *node, const Transform *transform) {
  Node *input = op_dot(builder, "fka,btfc->btkac", input_table(builder, transform), transform->input);
  Node *kernel = op_dot(builder, "jkar,ijco->ikacro", kernel_table(builder, transform), operand(node, 1));
  int64_t channels = transform->stride * PARTS * size_of(kernel, 3), filters = size_of(node, 3);
  kernel = op_reshape(builder, kernel, 2, 4, INTEGERS(channels, PARTS * filters));
  Node *output = op_convolution(builder, op_reshape(builder, input, 3, 2, INTEGERS(channels)), kernel,
                                INTEGERS(node->attributes.strides.items[0]),
                                INTEGERS(node->attributes.dilations.items[0]), node->attributes.alignment);
  output = op_reshape(builder, output, 3, 1, INTEGERS(PARTS, filters));
  return op_mark_padding(
      builder, op_dot(builder, "krf,btkro->btfo", output_table(builder, transform), output), node->type);
}

// A stream's convolution has its zeros written out. It must get the whole utterance's circle, or a program
// would hold the kernel's coefficients twice.
static void look_beneath_zeros(Transform *transform) {
  const Node *pad = transform->input;
  if (pad->op != OP_PAD || is_symbolic(size_of(operand(pad, 0), FREQUENCY_AXIS))) return;
  Type widened = operand(pad, 0)->type;
  widened.axes[FREQUENCY_AXIS].size = transform->inputs;
  if (!same_sizes(&widened, &pad->type)) return;
  transform->input = operand(pad, 0);
  transform->inputs = size_of(transform->input, FREQUENCY_AXIS);
  transform->zeros_before += pad->attributes.starts.items[FREQUENCY_AXIS];
}

static Node *transform_convolution(Builder *builder, Node *node, void *context) {
  (void)context;
  if (!convolves_fixed_frequencies(node)) return NULL;
  Transform transform = {.input = operand(node, 0),
                         .inputs = size_of(operand(node, 0), FREQUENCY_AXIS),
                         .taps = size_of(operand(node, 1), 1),
                         .outputs = size_of(node, FREQUENCY_AXIS),
                         .stride = node->attributes.strides.items[1],
                         .zeros_before = zeros_before_frequencies(node)};
  look_beneath_zeros(&transform);
  transform.bins = bins_for(&transform);
  bool pays = stays_small(node, &transform) && saves_enough(node, &transform);
  return pays ? convolve_coefficients(builder, node, &transform) : NULL;
}

void transform_convolutions(Module *module, const PassOptions *options) {
  if (trades_products_for_sums(options)) rewrite_module(module, transform_convolution, NULL);
}
