// The encoder of Tensor2Tensor's speech Transformer (Vaswani et al. 2018): three convolutions that leave a
// quarter of the frames and none of the frequencies, and then a plain Transformer.
#include "models/encoders/encoders.h"
#include "models/layers/stack.h"

enum {
  TAPS = 3,
  // Tensor2Tensor tells its encoder what kind of output is wanted. For speech that is always English
  // characters.
  TARGET_SPACES = 32,
  ENGLISH_CHARACTERS = 2,
};

static Node *append_zero_frames(Builder *builder, Node *input, int64_t count) {
  return op_shift(builder, input, 1, 0, derive_axis(builder, input->type.axes[1], 1, count, 1));
}

static Node *convolution_block(const Layer *bottom, int index, Node *input, Integers sizes, int64_t stride,
                               double epsilon) {
  Layer layer = list_member(bottom, "convs", index);
  Builder *builder = &layer.builder;
  Node *kernel = module_parameter(&layer, "kernel", sizes, scaled_by_fans(layer.kernel_initializer, sizes));
  Node *output =
      op_convolution(builder, input, kernel, INTEGERS(stride, stride), INTEGERS(1, 1), ALIGN_VALID);
  return apply_activation(builder, module_layer_norm(&layer, "layer_norm", output, epsilon), ACTIVATION_RELU);
}

static Node *convolutional_bottom(const Layer *encoder, Node *features, const Tensor2TensorSpec *spec) {
  const double epsilon = 1e-6;  // Whatever the stack's is.
  Layer bottom = sublayer(encoder, "bottom");
  Builder *builder = &bottom.builder;
  Node *hidden = append_zero_frames(builder, features, spec->zero_frames);
  Node *lengths =
      op_with_number(builder, OP_MINIMUM, op_lengths(builder, hidden->type.axes[1]), spec->most_frames);
  hidden =
      append_zero_frames(builder, op_mark_axis(builder, hidden, 1, lengths), TENSOR2TENSOR_BOTTOM_PADDING);
  for (int index = 0; index < 2; index++)
    hidden = convolution_block(&bottom, index, hidden,
                               INTEGERS(TAPS, TAPS, width_of(hidden), spec->bottom_filters), 2, epsilon);
  hidden = append_zero_frames(builder, hidden, TAPS - 1);
  Integers sizes = INTEGERS(TAPS, size_of(hidden, 2), spec->bottom_filters, spec->stack.width);
  return op_reshape(builder, convolution_block(&bottom, 2, hidden, sizes, 1, epsilon), 2, 1, NO_INTEGERS);
}

Node *tensor2tensor_encoder(const Layer *encoder, Node *features, const Tensor2TensorSpec *spec) {
  Builder builder = builder_in_scope(&encoder->builder, "positions");
  if (builder.module->failed) return features;
  Node *hidden = convolutional_bottom(encoder, features, spec);
  Layer spaces = sublayer(encoder, "target_space_embedding");
  Integers sizes = INTEGERS(TARGET_SPACES, spec->stack.width);
  Node *table = module_parameter(&spaces, "weight", sizes, first_weight(&spaces, sizes));
  hidden =
      op_add(&builder, hidden, op_flatten(&builder, op_slice(&builder, table, 0, ENGLISH_CHARACTERS, 1)));
  Node *positions = op_iota(&builder, TENSOR(I32, size_of(hidden, 1)), 0);
  hidden = op_add(&builder, hidden, timing_signal(&builder, positions, spec->stack.width));
  return encoder_stack(encoder, stack_dropout(encoder, hidden, &spec->stack), &spec->stack);
}
