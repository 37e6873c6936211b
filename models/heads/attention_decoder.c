// A Transformer decoder (Vaswani et al. 2017), which predicts each label from the frames and the labels
// before it. It has no blank, and a negative label carries no loss.
#include "models/heads/attention_decoder.h"

#include <math.h>

#include "models/heads/heads.h"

Layer attention_decoder_of(Network *network) {
  return top_layer(network, network->spec->decoder.scope, true, network->weight_noise.decoder);
}

static Node *embedding_table(const Layer *decoder, const char *name, int64_t rows) {
  const StackSpec *stack = &decoder->network->spec->decoder.stack;
  Layer layer = sublayer(decoder, name);
  double deviation = stack->weight_deviation > 0 ? stack->weight_deviation : 1 / sqrt(stack->width);
  return module_parameter(&layer, "weight", INTEGERS(rows, stack->width),
                          (FirstValue){FIRST_TRUNCATED_NORMAL, deviation});
}

static Node *token_table(const Layer *decoder) {
  return embedding_table(decoder, "embed_tokens", decoder->network->spec->vocab_size);
}

Node *embed_tokens(const Layer *decoder, Node *tokens, Node *positions) {
  const AttentionDecoderSpec *spec = &decoder->network->spec->decoder;
  Builder builder = builder_in_scope(&decoder->builder, "embed_tokens");
  Node *embedded = op_take(&builder, token_table(decoder), tokens);
  if (spec->scales_embedding) embedded = op_scale(&builder, embedded, sqrt(spec->stack.width));
  Node *places =
      spec->learns_positions
          ? op_take(&builder, embedding_table(decoder, "embed_positions", spec->positions), positions)
          : timing_signal(&builder, positions, spec->stack.width);
  return stack_dropout(decoder, op_add(&builder, embedded, places), &spec->stack);
}

Node *token_logits(const Layer *decoder, Node *hidden) {
  Network *network = decoder->network;
  const AttentionDecoderSpec *spec = &network->spec->decoder;
  Builder builder = builder_in_scope(&decoder->builder, "logits");
  if (spec->output_name == NULL) return project(&builder, hidden, token_table(decoder));
  Layer top = top_layer(network, "", decoder->trainable, decoder->weight_noise);
  top.weight_deviation = spec->stack.weight_deviation;
  return unbiased_linear(&top, spec->output_name, hidden, network->spec->vocab_size);
}

static Node *has_loss(Builder *builder, Node *labels) {
  return op_binary(builder, OP_LESS_EQUAL, op_integer(builder, 0), labels);
}

static Node *attention_logits(Network *network, Node *encoded, Node *labels) {
  const AttentionDecoderSpec *spec = &network->spec->decoder;
  Layer decoder = attention_decoder_of(network);
  Builder *builder = &decoder.builder;
  Node *positions = op_iota(builder, TENSOR(I32, size_of(labels, 1)), 0);
  Node *tokens = op_select_or(builder, has_loss(builder, labels), labels, spec->pad_token);
  tokens = op_shift(builder, tokens, 1, 1, labels->type.axes[1]);
  Node *follows_a_label = op_binary(builder, OP_LESS, op_integer(builder, 0), positions);
  tokens = op_select_or(builder, follows_a_label, tokens, spec->start_token);
  Node *hidden = decoder_stack(&decoder, embed_tokens(&decoder, tokens, positions), encoded, &spec->stack);
  return token_logits(&decoder, hidden);
}

// The cross-entropy with a target that gives `each` to every label, and the rest to the right one.
static Node *cross_entropy(Builder *builder, Node *logits, Node *labels, double each) {
  Node *expected =
      op_scale(builder, op_gather(builder, logits, 2, labels), 1 - each * (double)width_of(logits));
  if (each > 0)
    expected =
        op_add(builder, expected, op_scale(builder, op_reduce_sum(builder, logits, INTEGERS(2)), each));
  return op_subtract(builder, op_log_sum_exp(builder, logits, 2), expected);
}

static Node *token_losses(Builder *builder, const ModelSpec *spec, Node *logits, Node *labels,
                          double smoothing) {
  if (!spec->decoder.smooths_other_labels || smoothing == 0)
    return cross_entropy(builder, logits, labels, smoothing / spec->vocab_size);
  double each = smoothing / (spec->vocab_size - 1);
  double entropy = -smoothing * log(each) - (smoothing < 1 ? (1 - smoothing) * log(1 - smoothing) : 0);
  return op_offset(builder, cross_entropy(builder, logits, labels, each), -entropy);
}

static Node *attention_losses(Network *network, Node *encoded, Node *labels) {
  Node *logits = attention_logits(network, encoded, labels);
  Builder builder = builder_in_scope(&network->builder, "loss");
  Node *losses = token_losses(&builder, network->spec, logits, labels,
                              network->key != NULL ? network->spec->label_smoothing : 0);
  return op_reduce_sum(&builder, op_select_or(&builder, has_loss(&builder, labels), losses, 0), INTEGERS(1));
}

static Node *count_labels(Network *network, Node *labels) {
  Builder builder = builder_in_scope(&network->builder, "loss");
  return op_reduce_sum(&builder, op_convert(&builder, has_loss(&builder, labels), F32), INTEGERS(0, 1));
}

static Node *attention_frames(Network *network, Node *encoded) {
  (void)network;
  return encoded;
}

const Head attention_head = {attention_logits, attention_losses, attention_frames,
                             .count_terms = count_labels};
