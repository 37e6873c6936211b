// The ContextNet encoder (Han et al. 2020): separable convolutions, gated by each utterance's mean.
#include "models/encoders/encoders.h"
#include "models/layers/convolutions.h"
#include "models/layers/layers.h"

static Node *linear_unit(const Layer *parent, const char *name, Node *input, int stride,
                         const ContextNetBlockSpec *spec) {
  Layer layer = sublayer(parent, name);
  TimeWindow window = {spec->kernel_size, stride, 1, spec->padding};
  return batch_norm(&layer, "bn", separable_convolution(&layer, "conv", input, spec->channels, window));
}

static Node *unit(Layer *parent, const char *name, Node *input, int stride, const ContextNetBlockSpec *spec) {
  return apply_activation(&parent->builder, linear_unit(parent, name, input, stride, spec), spec->activation);
}

// Figure 2.
static Node *squeeze_and_excite(const Layer *block, Node *input, const ContextNetBlockSpec *spec) {
  Layer layer = sublayer(block, "layers/se_module");
  Builder *builder = &layer.builder;
  Node *hidden = unit(&layer, "conv", input, 1, spec);
  Node *context = op_reduce_mean(builder, hidden, INTEGERS(1));
  context = apply_activation(builder, dense(&layer, "fc1", context, spec->channels / 8), spec->activation);
  context = dense(&layer, "fc2", context, spec->channels);
  if (spec->activate_gate) context = apply_activation(builder, context, spec->activation);
  Node *gate = op_unary(builder, OP_SIGMOID, context);
  return op_multiply(builder, hidden, op_broadcast_along(builder, gate, hidden->type, INTEGERS(1)));
}

// Figure 3.
static Node *contextnet_block(Layer *block, Node *input, const ContextNetBlockSpec *spec) {
  Node *hidden = input;
  for (int index = 0; index < spec->nlayers - 1; index++)
    hidden = unit(block, numbered(block, "convs/conv_module", index), hidden, 1, spec);
  hidden = unit(block, "last_conv", hidden, spec->strides, spec);
  hidden = squeeze_and_excite(block, hidden, spec);
  if (spec->residual) {
    const char *name = numbered(block, "layers/conv_module", spec->nlayers);
    Node *shortcut = linear_unit(block, name, input, spec->strides, spec);
    hidden = op_add(&block->builder, hidden, op_mark_padding(&block->builder, shortcut, hidden->type));
  }
  return apply_activation(&block->builder, hidden, spec->activation);
}

Node *contextnet_encoder(const Layer *encoder, Node *features, const ContextNetSpec *spec) {
  Node *hidden = features;
  for (int index = 0; index < spec->block_count && !encoder->builder.module->failed; index++) {
    Layer block = sublayer(encoder, numbered(encoder, "blocks/conv_block", index));
    hidden = contextnet_block(&block, hidden, &spec->blocks[index]);
  }
  return hidden;
}
