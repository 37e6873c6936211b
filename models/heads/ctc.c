// Connectionist temporal classification (Graves et al. 2006).
#include "models/heads/heads.h"
#include "models/layers/convolutions.h"
#include "models/layers/modules.h"

static Layer decoder_of(Network *network) {
  const CtcSpec *spec = &network->spec->ctc;
  Layer decoder = top_layer(network, "decoder", spec->trainable, network->weight_noise.decoder);
  if (!spec->regularized) decoder.kernel_regularizer = decoder.bias_regularizer = (RegularizerSpec){0};
  return decoder;
}

static Node *pretrained_logits(Network *network, Node *encoded) {
  Layer top = top_layer(network, "", true, network->weight_noise.decoder);
  top.weight_deviation = network->spec->encoder.wav2vec2.initializer_range;
  Builder builder = builder_in_scope(&network->builder, CTC_HEAD_MODULE);
  return with_blank_first(&builder, network->spec,
                          linear(&top, CTC_HEAD_MODULE, encoded, network->spec->vocab_size));
}

static Node *ctc_logits(Network *network, Node *encoded, Node *labels) {
  (void)labels;
  if (network->spec->encoder.type == ENCODER_WAV2VEC2) return pretrained_logits(network, encoded);
  Layer decoder = decoder_of(network);
  Node *logits = (network->spec->ctc.pointwise ? pointwise_convolution : dense)(&decoder, "vocab", encoded,
                                                                                network->spec->vocab_size);
  return with_blank_first(&decoder.builder, network->spec, logits);
}

// The same losses, with their gradients weighed so that a mean over rows gives the reduction's.
static Node *weigh_gradients(Builder *builder, Node *losses, const Node *labels, LossReduction reduction) {
  Node *counts = op_lengths(builder, labels->type.axes[reduction == REDUCTION_SUM ? 0 : 1]);
  Node *weights = op_with_number(builder, OP_MAXIMUM, op_convert(builder, counts, F32), 1);
  if (reduction == REDUCTION_MEAN_PER_LABEL) weights = op_reciprocal(builder, weights);
  Node *fixed = op_unary(builder, OP_STOP_GRADIENT, losses);
  return op_add(builder, fixed, op_multiply(builder, op_subtract(builder, losses, fixed), weights));
}

// transformers' collators fill out a row with negative labels, and give no count.
static Node *without_fillers(Builder *builder, Node *labels) {
  Node *is_real = op_binary(builder, OP_LESS_EQUAL, op_integer(builder, 0), labels);
  Node *counts = op_reduce_sum(builder, op_convert(builder, is_real, I32), INTEGERS(1));
  return op_mark_axis(builder, labels, 1, op_zero_padding(builder, counts));
}

static Node *ctc_losses(Network *network, Node *encoded, Node *labels) {
  Builder builder = builder_in_scope(&network->builder, "loss");
  if (network->spec->encoder.type == ENCODER_WAV2VEC2) labels = without_fillers(&builder, labels);
  Node *losses = op_ctc_loss(&builder, ctc_logits(network, encoded, labels), labels);
  LossReduction reduction = network->spec->ctc.reduction;
  if (network->key == NULL || reduction == REDUCTION_MEAN) return losses;
  return weigh_gradients(&builder, losses, labels, reduction);
}

static Node *ctc_frames(Network *network, Node *encoded) {
  Builder builder = builder_in_scope(&network->builder, "search");
  return log_probabilities(&builder, ctc_logits(network, encoded, NULL));
}

// Each frame's best class, with repeats turned into blanks.
static Node *ctc_greedy_tokens(Network *network, Node *encoded) {
  Builder builder = builder_in_scope(&network->builder, "search");
  Node *best = op_argmax(&builder, ctc_logits(network, encoded, NULL), 2);
  Node *previous = op_shift(&builder, best, 1, 1, best->type.axes[1]);
  Node *repeats = op_binary(&builder, OP_EQUAL, best, previous);
  return op_zero_padding(&builder, op_select(&builder, repeats, op_integer(&builder, 0), best));
}

const Head ctc_head = {ctc_logits, ctc_losses, ctc_frames, .greedy_tokens = ctc_greedy_tokens};
