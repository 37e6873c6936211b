// Convolution, as a product with the input's windows. Fusion reads the windows straight from the input, so
// the forward pass and both gradients are implicit GEMMs.
#include "ir/convolution.h"

#include "ir/equation.h"
#include "ir/ops/rules.h"

// How the taps along one spatial axis meet the input.
typedef struct {
  int64_t taps, stride, dilation, reach;
  Alignment alignment;
} Geometry;

static Geometry geometry_of(const Attributes *attributes, const Node *kernel, int spatial) {
  int64_t taps = size_of(kernel, spatial), dilation = attributes->dilations.items[spatial];
  return (Geometry){taps, attributes->strides.items[spatial], dilation, (taps - 1) * dilation,
                    attributes->alignment};
}

// The output has floor((n + this) / stride) elements.
static int64_t length_offset(Geometry geometry) {
  return geometry.stride - 1 - (geometry.alignment == ALIGN_VALID ? geometry.reach : 0);
}

// Then the input's third axis is not spatial.
static bool has_groups(const Node *node) {
  return operand(node, 0)->type.rank == 4 && operand(node, 1)->type.rank == 4 &&
         node->attributes.strides.count == 1;
}

static bool check_operands(Module *module, const Node *node) {
  const Node *input = operand(node, 0), *kernel = operand(node, 1);
  int spatial_count = input->type.rank - 2;
  if (!expect_operand(module, node, 0, F32, -1) || !expect_operand(module, node, 1, F32, -1)) return false;
  if (spatial_count < 1 || spatial_count > 2 || kernel->type.rank <= spatial_count ||
      kernel->type.rank > spatial_count + 2 || !is_static(&kernel->type) ||
      element_count(&kernel->type) == 0 || padded_axes(&kernel->type).count > 0 ||
      input->type.axes[spatial_count + 1].lengths != NULL ||
      size_of(input, spatial_count + 1) != size_of(kernel, spatial_count) ||
      (has_groups(node) && (size_of(input, 2) != size_of(kernel, 1) || input->type.axes[2].lengths != NULL)))
    return node_error(module, node, "convolution cannot apply the kernel %s to %s", type_of(module, kernel),
                      type_of(module, input));
  spatial_count -= has_groups(node);
  Integers strides = node->attributes.strides, dilations = node->attributes.dilations;
  if (strides.count != spatial_count || dilations.count != spatial_count)
    return node_error(module, node, "convolution needs %d strides and dilations", spatial_count);
  for (int spatial = 0; spatial < spatial_count; spatial++)
    if (smaller(strides.items[spatial], dilations.items[spatial]) != 1)
      return node_error(module, node,
                        "a convolution's stride and dilation must be positive, and one of them 1");
  return true;
}

bool infer_convolution(Module *module, Node *node) {
  if (!check_operands(module, node)) return false;
  const Node *kernel = operand(node, 1);
  Type type = operand(node, 0)->type;
  for (int axis = 1; axis <= node->attributes.strides.count; axis++) {
    Geometry geometry = geometry_of(&node->attributes, kernel, axis - 1);
    type.axes[axis].size =
        size_formula(&module->sizes, type.axes[axis].size, 1, length_offset(geometry), geometry.stride);
    if ((type.axes[axis].lengths == NULL) != (node->type.axes[axis].lengths == NULL))
      return node_error(module, node, "a convolution's result must be padded just where its input is");
    type.axes[axis].lengths = node->type.axes[axis].lengths;
  }
  type.axes[type.rank - 1].size = size_of(kernel, kernel->type.rank - 1);
  node->type = type;
  return true;
}

Node *op_convolution(Builder *builder, Node *input, Node *kernel, Integers strides, Integers dilations,
                     Alignment alignment) {
  Node *node = begin_node(builder, OP_CONVOLUTION, input->type,
                          ATTRIBUTES(.strides = strides, .dilations = dilations, .alignment = alignment));
  APPEND(builder->module->arena, node->operands, input);
  APPEND(builder->module->arena, node->operands, kernel);
  if (builder->module->failed || !check_operands(builder->module, node)) return placeholder(builder);
  for (int axis = 1; axis <= strides.count; axis++) {
    Geometry geometry = geometry_of(&node->attributes, kernel, axis - 1);
    node->type.axes[axis] =
        derive_axis(builder, input->type.axes[axis], 1, length_offset(geometry), geometry.stride);
  }
  return finish_node(builder, node);
}

// The zeros in front of the input, or -1 if they depend on a length that is not yet known.
static int64_t constant_zeros_before(Geometry geometry, Axis axis) {
  if (geometry.alignment != ALIGN_SAME) return geometry.alignment == ALIGN_CAUSAL ? geometry.reach : 0;
  if (geometry.stride == 1) return geometry.reach / 2;
  if (axis.lengths != NULL || is_symbolic(axis.size)) return -1;
  return larger(0, geometry.reach - (axis.size + geometry.stride - 1) % geometry.stride) / 2;
}

bool convolves_fixed_frequencies(const Node *node) {
  if (node->op != OP_CONVOLUTION || node->attributes.strides.count != 2) return false;
  Axis axis = operand(node, 0)->type.axes[FREQUENCY_AXIS];
  return operand(node, 1)->type.rank == 4 && !is_symbolic(axis.size) && axis.lengths == NULL &&
         node->attributes.dilations.items[1] == 1 && size_of(node, FREQUENCY_AXIS) > 0;
}

int64_t zeros_before_frequencies(const Node *convolution) {
  return constant_zeros_before(geometry_of(&convolution->attributes, operand(convolution, 1), 1),
                               operand(convolution, 0)->type.axes[FREQUENCY_AXIS]);
}

// A strided `same` convolution centres its windows on the row's own length, not on the bucket's.
static Node *zeros_before(Builder *builder, Geometry geometry, Axis axis) {
  int64_t constant = constant_zeros_before(geometry, axis);
  if (constant >= 0) return op_integer(builder, constant);
  Node *last = op_offset(builder, op_lengths(builder, axis), (double)(geometry.stride - 1));
  Node *past_last_start = op_with_number(builder, OP_REMAINDER, last, (double)geometry.stride);
  Node *total = op_subtract(builder, op_integer(builder, geometry.reach), past_last_start);
  return op_with_number(builder, OP_DIVIDE, op_with_number(builder, OP_MAXIMUM, total, 0), 2);
}

// The letters of [batch, time, tap, (frequency, tap,) channels], the kernel and [batch, time, (frequency,)
// filters].
typedef struct {
  const char *windows, *kernel, *output, *output_windows, *input;
} Letters;

static Letters letters_of(const Node *node) {
  static const Letters letters[2][2] = {
      {{"btic", "ico", "bto", "btio", "btc"}, {"btic", "ic", "btc", "btic", "btc"}},
      {{"btifjc", "ijco", "btfo", "btifjo", "btfc"}, {"btifjc", "ijc", "btfc", "btifjc", "btfc"}}};
  if (has_groups(node)) return (Letters){"btigc", "igco", "btgo", "btigo", "btgc"};
  return letters[node->type.rank - 3][operand(node, 1)->type.rank < node->type.rank];
}

static Node *input_windows(Builder *builder, Node *node) {
  Node *input = operand(node, 0), *windows = input;
  for (int axis = node->attributes.strides.count; axis >= 1; axis--) {
    Geometry geometry = geometry_of(&node->attributes, operand(node, 1), axis - 1);
    Node *before = zeros_before(builder, geometry, input->type.axes[axis]);
    windows = op_windows(builder, windows, axis, node->type.axes[axis], geometry.taps, geometry.stride,
                         geometry.dilation, before);
  }
  return windows;
}

Node *decompose_convolution(Builder *builder, Node *node) {
  Letters letters = letters_of(node);
  const char *equation =
      write_equation(builder->module->arena, letters.windows, letters.kernel, letters.output);
  return op_dot(builder, equation, input_windows(builder, node), operand(node, 1));
}

// The input's gradient along the axes up to `axis`; later axes have had their windows and taps chosen.
//
// With a stride s, input t meets only the taps k = (t + before) mod s, + s, + 2s... Each of these s phases is
// a plain convolution of the output's gradient, so no product is spent on the zeros between strides.
static Node *input_gradient(Builder *builder, Node *node, Node *cotangent, Node *kernel, int axis) {
  Letters letters = letters_of(node);
  if (axis == 0)
    return op_dot(
        builder,
        write_equation(builder->module->arena, letters.output_windows, letters.kernel, letters.input),
        cotangent, kernel);
  Geometry geometry = geometry_of(&node->attributes, operand(node, 1), axis - 1);
  Axis whole = operand(node, 0)->type.axes[axis];
  Node *before = zeros_before(builder, geometry, whole);
  if (geometry.stride == 1) {
    Node *ahead = op_unary(builder, OP_NEGATE, before);
    Node *windows = op_windows(builder, cotangent, axis, whole, geometry.taps, 1, -geometry.dilation, ahead);
    return input_gradient(builder, node, windows, kernel, axis - 1);
  }
  int64_t stride = geometry.stride, constant = constant_zeros_before(geometry, whole);
  Node *ahead = op_unary(builder, OP_NEGATE, op_with_number(builder, OP_DIVIDE, before, (double)stride));
  Node *first_phase = op_with_number(builder, OP_REMAINDER, before, (double)stride);
  int64_t latest_first_phase = constant >= 0 ? constant % stride : stride - 1;
  Node *sum = NULL;
  for (int64_t phase = 0; phase < smaller(stride, geometry.taps); phase++) {
    int64_t taps = ceil_divide(geometry.taps - phase, stride);
    Type kernel_type = kernel->type;
    kernel_type.axes[axis - 1].size = taps;
    Node *chosen = op_scale(builder, op_iota(builder, kernel_type, axis - 1), (double)stride);
    chosen = op_gather(builder, kernel, axis - 1, op_offset(builder, chosen, (double)phase));
    Axis places = {
        size_formula(&builder->module->sizes, whole.size, 1, latest_first_phase + stride - 1 - phase, stride),
        NULL};
    Node *part = input_gradient(
        builder, node, op_windows(builder, cotangent, axis, places, taps, 1, -1, ahead), chosen, axis - 1);

    Type type = without_padding(part->type);
    type.axes[axis].size = whole.size;
    Node *position = op_iota(builder, type, axis);
    position = op_add(builder, position, op_broadcast_rows(builder, first_phase, type));
    Node *in_phase = op_with_number(
        builder, OP_EQUAL, op_with_number(builder, OP_REMAINDER, position, (double)stride), (double)phase);
    Node *place =
        op_select_or(builder, in_phase, op_with_number(builder, OP_DIVIDE, position, (double)stride), -1);
    part = op_gather(builder, part, axis, place);
    sum = sum == NULL ? part : op_add(builder, sum, part);
  }
  return sum;
}

Node *gradient_of_convolution(Builder *builder, Node *node, Node *cotangent, int index) {
  if (index == 0)
    return input_gradient(builder, node, cotangent, operand(node, 1), node->attributes.strides.count);
  Letters letters = letters_of(node);
  const char *equation =
      write_equation(builder->module->arena, letters.windows, letters.output, letters.kernel);
  return op_dot(builder, equation, input_windows(builder, node), cotangent);
}
