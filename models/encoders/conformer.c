// The Conformer encoder (Gulati et al. 2020). Every module maps [batch, frames, dmodel] to the same.
#include "models/encoders/encoders.h"
#include "models/layers/attention.h"
#include "models/layers/convolutions.h"
#include "models/layers/layers.h"
#include "models/layers/subsampling.h"

static const char *const norm_name = "layers/layer_normalization";

static Node *begin_module(const Layer *module, Node *input, const ConformerSpec *spec) {
  return spec->module_norm_position == POSITION_PRE ? layer_norm(module, norm_name, input) : input;
}

// input + factor * hidden, after dropout and a `post` norm. `earlier_norms` counts the module's layer norms.
static Node *end_module(Layer *module, Node *input, Node *hidden, ResidualSpec factor, int earlier_norms,
                        const ConformerSpec *spec) {
  hidden = dropout(module, hidden, spec->dropout);
  if (spec->module_norm_position == POSITION_POST)
    hidden = layer_norm(module, numbered(module, norm_name, earlier_norms), hidden);
  return add_residual(module, "layers/residual", input, hidden, factor);
}

// Figure 4.
static Node *feed_forward_module(const Layer *block, const char *name, Node *input,
                                 const ConformerSpec *spec) {
  Layer module = sublayer(block, name);
  Node *hidden = begin_module(&module, input, spec);
  hidden = dense(&module, "ffn1", hidden, (int64_t)spec->ffm_scale_factor * spec->dmodel);
  hidden = apply_activation(&module.builder, hidden, ACTIVATION_SWISH);
  hidden = dropout(&module, hidden, spec->dropout);
  hidden = dense(&module, "ffn2", hidden, spec->dmodel);
  return end_module(&module, input, hidden, spec->ffm_residual_factor, 0, spec);
}

// Figure 3.
static Node *attention_module(const Layer *block, Node *input, RelativePositions positions,
                              const ConformerSpec *spec) {
  Layer module = sublayer(block, "layers/mhsa_module");
  Node *hidden = begin_module(&module, input, spec);
  hidden = self_attention(&module, hidden, &spec->attention, positions);
  return end_module(&module, input, hidden, spec->mhsam_residual_factor, 0, spec);
}

// One output for each run of channels: a depthwise convolution, summed over the run.
static Node *group_convolution(Layer *layer, Node *input, int64_t groups, TimeWindow window) {
  Builder *builder = &layer->builder;
  int64_t run = width_of(input) / groups;
  Node *kernel = layer_kernel(layer, 0, INTEGERS(window.taps, run, groups));
  if (run == 1) return depthwise_convolution(builder, input, kernel, window);
  Node *output =
      depthwise_convolution(builder, input, op_transpose(builder, kernel, INTEGERS(0, 2, 1)), window);
  return op_reduce_sum(builder, op_reshape(builder, output, 2, 1, INTEGERS(groups, run)), INTEGERS(3));
}

static Node *depthwise_layer(const Layer *module, Node *input, const ConformerSpec *spec) {
  Layer layer = sublayer(module, "dw_conv");
  TimeWindow window = {spec->kernel_size, 1, 1, spec->padding};
  Node *output;
  if (spec->convm_use_group_conv) {
    output = group_convolution(&layer, input, spec->dmodel, window);
  } else {
    Node *kernel = layer_kernel(&layer, 0, INTEGERS(window.taps, width_of(input), 1));
    output = depthwise_convolution(&layer.builder, input, kernel, window);
  }
  return op_add(&layer.builder, output, layer_bias(&layer, 1, INTEGERS(width_of(output))));
}

// Figure 2.
static Node *convolution_module(const Layer *block, Node *input, const ConformerSpec *spec) {
  Layer module = sublayer(block, "convm");
  // Keras numbers layers by class, and a group convolution is of the pointwise ones' class.
  const char *last_name = spec->convm_use_group_conv ? "layers/conv1d_2" : "layers/conv1d_1";
  Node *hidden = begin_module(&module, input, spec);
  hidden = pointwise_convolution(&module, "layers/conv1d", hidden,
                                 (int64_t)spec->convm_scale_factor * spec->dmodel);
  hidden = gated_linear_unit(&module.builder, hidden);
  hidden = depthwise_layer(&module, hidden, spec);
  hidden = normalize(&module, "dw_norm", hidden, spec->convm_dw_norm_type);
  hidden = apply_activation(&module.builder, hidden, ACTIVATION_SWISH);
  hidden = pointwise_convolution(&module, last_name, hidden, spec->dmodel);
  int earlier_norms = spec->convm_dw_norm_type == NORM_LAYER ? 1 : 0;
  return end_module(&module, input, hidden, spec->convm_residual_factor, earlier_norms, spec);
}

// Equation 1.
static Node *conformer_block(const Layer *block, Node *hidden, RelativePositions positions,
                             const ConformerSpec *spec) {
  if (spec->block_norm_position == POSITION_PRE) hidden = layer_norm(block, norm_name, hidden);
  hidden = feed_forward_module(block, "ffm1", hidden, spec);
  hidden = attention_module(block, hidden, positions, spec);
  hidden = convolution_module(block, hidden, spec);
  hidden = feed_forward_module(block, "ffm2", hidden, spec);
  if (spec->block_norm_position == POSITION_POST) hidden = layer_norm(block, norm_name, hidden);
  return hidden;
}

Node *conformer_encoder(const Layer *encoder, Node *features, const ConformerSpec *spec) {
  Node *hidden = subsample(encoder, "conv_subsampling", features, &spec->subsampling);
  hidden = dense(encoder, "layers/dense", hidden, spec->dmodel);
  hidden = dropout(encoder, hidden, spec->dropout);
  RelativePositions positions = encode_positions(encoder, &hidden, &spec->attention);
  for (int index = 0; index < spec->num_blocks; index++) {
    Layer block = sublayer(encoder, numbered(encoder, "conformer_blocks/conformer_block", index));
    hidden = conformer_block(&block, hidden, positions, spec);
  }
  return hidden;
}
