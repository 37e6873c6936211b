// The Jasper encoder (Li et al. 2019): blocks of convolutions along time, with residual or dense connections.
#include "models/encoders/encoders.h"
#include "models/layers/convolutions.h"
#include "models/layers/layers.h"

// Each of the shortcuts is projected and added before the ReLU.
static Node *unit(const Layer *parent, const char *name, Node *input, NodeList shortcuts,
                  const JasperUnitSpec *spec, ConvPadding padding) {
  Layer layer = sublayer(parent, name);
  TimeWindow window = {spec->kernels, spec->strides, spec->dilation, padding};
  Node *hidden = batch_norm(&layer, "bn", time_convolution(&layer, "conv1d", input, spec->channels, window));
  for (int index = 0; index < shortcuts.count; index++) {
    Layer residual = sublayer(&layer, numbered(&layer, "residuals/jasper_residual", index));
    Node *projected =
        pointwise_convolution(&residual, "pointwise_conv1d", shortcuts.items[index], spec->channels);
    hidden = op_add(&layer.builder, hidden, batch_norm(&residual, "bn", projected));
  }
  return dropout(&layer, apply_activation(&layer.builder, hidden, ACTIVATION_RELU), spec->dropout);
}

Node *jasper_encoder(const Layer *encoder, Node *features, const JasperSpec *spec) {
  NodeList none = {0}, block_inputs = {0};
  // A block must be as long as its residuals.
  ConvPadding block_padding = spec->padding == PADDING_VALID ? PADDING_CAUSAL : spec->padding;
  Node *hidden = unit(encoder, "first_additional_block", features, none, &spec->first, spec->padding);
  for (int index = 0; index < spec->block_count && !encoder->builder.module->failed; index++) {
    Layer block = sublayer(encoder, numbered(encoder, "blocks/jasper_block", index));
    const JasperUnitSpec *each = &spec->blocks[index];
    if (!spec->dense) block_inputs.count = 0;
    APPEND(block.builder.module->arena, block_inputs, hidden);
    for (int place = 0; place < spec->nsubblocks - 1; place++)
      hidden = unit(&block, numbered(&block, "subblocks/jasper_sub_block", place), hidden, none, each,
                    block_padding);
    hidden = unit(&block, "subblock_residual", hidden, block_inputs, each, block_padding);
  }
  hidden = unit(encoder, "layers/jasper_sub_block_1", hidden, none, &spec->second, spec->padding);
  return unit(encoder, "layers/jasper_sub_block_2", hidden, none, &spec->third, spec->padding);
}
