// The Deep Speech 2 encoder (Amodei et al. 2016): convolutions, recurrent layers, then dense layers.
#include "models/encoders/encoders.h"
#include "models/layers/convolutions.h"
#include "models/layers/layers.h"
#include "models/layers/recurrent.h"
#include "models/layers/subsampling.h"

static StageNames convolution_names(const ConvStackSpec *spec, const ConvStageSpec *stage) {
  (void)spec, (void)stage;
  return (StageNames){.stage = "convs/conv_block", .convolution = "conv", .norm = "bn"};
}

// Unlike the paper's, TensorFlowASR's row convolution looks back and never ahead.
static Node *row_convolution(const Layer *block, Node *input, const DeepSpeech2Spec *spec) {
  Layer layer = sublayer(block, "rowconv/conv");
  TimeWindow window = {2 * spec->rnn_rowconv + 1, 1, 1, PADDING_CAUSAL};
  Node *kernel = layer_kernel(&layer, 0, INTEGERS(window.taps, width_of(input), 1));
  Node *hidden = depthwise_convolution(&layer.builder, input, kernel, window);
  hidden = batch_norm(block, "rowconv/bn", hidden);
  return apply_activation(&layer.builder, hidden, spec->rnn_rowconv_activation);
}

static Node *recurrent_layers(const Layer *encoder, Node *hidden, const DeepSpeech2Spec *spec) {
  RnnOptions options = {
      .type = spec->rnn_type, .units = spec->rnn_units, .input_dropout = spec->rnn_input_dropout};
  for (int index = 0; index < spec->rnn_nlayers; index++) {
    Layer block = sublayer(encoder, numbered(encoder, "layers/rnn_module/blocks/rnn_block", index));
    block.kernel_initializer = spec->rnn_initializer;
    hidden = (spec->rnn_bidirectional ? bidirectional_rnn : rnn)(&block, "rnn", hidden, options);
    if (spec->rnn_norm != RNN_NORM_NONE)
      hidden = (spec->rnn_norm == RNN_NORM_BATCH ? batch_norm : sequence_norm)(&block, "bn", hidden);
    if (spec->rnn_rowconv > 0) hidden = row_convolution(&block, hidden, spec);
    hidden = dropout(&block, hidden, spec->rnn_dropout);
  }
  return hidden;
}

static Node *dense_layers(const Layer *encoder, Node *hidden, const DeepSpeech2Spec *spec) {
  for (int index = 0; index < spec->fc_nlayers; index++) {
    Layer block = sublayer(encoder, numbered(encoder, "fc_module/blocks/fc_block", index));
    block.kernel_initializer = spec->fc_initializer;
    hidden = dense(&block, "fc", hidden, spec->fc_units);
    if (spec->fc_batch_norm) hidden = batch_norm(&block, "bn", hidden);
    hidden = apply_activation(&block.builder, hidden, spec->fc_activation);
    hidden = dropout(&block, hidden, spec->fc_dropout);
  }
  return hidden;
}

Node *deepspeech2_encoder(const Layer *encoder, Node *features, const DeepSpeech2Spec *spec) {
  Layer convolutions = sublayer(encoder, "conv_module");
  convolutions.kernel_initializer = spec->conv_initializer;
  Node *hidden = convolution_stack(&convolutions, features, &spec->conv, convolution_names);
  hidden = recurrent_layers(encoder, hidden, spec);
  return dense_layers(encoder, hidden, spec);
}
