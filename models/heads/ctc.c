// Connectionist temporal classification (Graves et al. 2006).
#include "models/heads/heads.h"
#include "models/layers/convolutions.h"
#include "models/layers/layers.h"

static Layer decoder_of(Network *network) {
  const CtcSpec *spec = &network->spec->ctc;
  Layer decoder = top_layer(network, "decoder", spec->trainable, network->weight_noise.decoder);
  if (!spec->regularized) decoder.kernel_regularizer = decoder.bias_regularizer = (RegularizerSpec){0};
  return decoder;
}

static Node *ctc_logits(Network *network, Node *encoded, Node *labels) {
  (void)labels;
  Layer decoder = decoder_of(network);
  Node *logits = (network->spec->ctc.pointwise ? pointwise_convolution : dense)(&decoder, "vocab", encoded,
                                                                                network->spec->vocab_size);
  return with_blank_first(&decoder.builder, network->spec, logits);
}

static Node *ctc_losses(Network *network, Node *encoded, Node *labels) {
  Builder builder = builder_in_scope(&network->builder, "loss");
  return op_ctc_loss(&builder, ctc_logits(network, encoded, labels), labels);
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
