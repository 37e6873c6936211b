#include "models/layers/stack.h"

#include <math.h>

static Node *drop_along_time(const Layer *layer, Node *input, double rate, bool is_shared) {
  if (!is_shared || !is_training(layer) || rate == 0) return dropout(layer, input, rate);
  Builder builder = layer->builder;
  Node *mask =
      dropout(layer, op_constant(&builder, TENSOR(F32, size_of(input, 0), width_of(input)), 1), rate);
  return op_multiply(&builder, input, op_broadcast_along(&builder, mask, input->type, INTEGERS(1)));
}

Node *stack_dropout(const Layer *layer, Node *input, const StackSpec *spec) {
  return drop_along_time(layer, input, spec->dropout, spec->shares_dropout);
}

static Node *project_to_heads(const Layer *layer, const char *name, Node *input, const StackSpec *spec,
                              bool has_bias) {
  Builder builder = layer->builder;
  Node *merged = (has_bias ? linear : unbiased_linear)(layer, name, input, spec->width);
  return op_reshape(&builder, merged, last_axis(merged), 1, INTEGERS(spec->heads, spec->width / spec->heads));
}

static Node *project_from_heads(const Layer *layer, Node *heads, const StackSpec *spec) {
  Builder builder = layer->builder;
  Node *merged = op_reshape(&builder, heads, last_axis(heads) - 1, 2, INTEGERS(spec->width));
  return (spec->attention_biases ? linear : unbiased_linear)(layer, "out_proj", merged, spec->width);
}

Attention project_keys_and_values(const Layer *attention, Node *input, const StackSpec *spec) {
  Attention heads = {.key = project_to_heads(attention, "k_proj", input, spec, false)};
  heads.value = project_to_heads(attention, "v_proj", input, spec, spec->attention_biases);
  return heads;
}

static Layer layer_of_stack(const Layer *parent, int index, const StackSpec *spec) {
  Layer layer = list_member(parent, "layers", index);
  layer.weight_deviation = spec->weight_deviation;
  return layer;
}

Layer frame_attention_of(const Layer *decoder, int index, const StackSpec *spec) {
  Layer layer = layer_of_stack(decoder, index, spec);
  return sublayer(&layer, "encoder_attn");
}

static Node *self_attention_branch(const Layer *parent, Node *input, const Mixers *mixers) {
  const StackSpec *spec = mixers->spec;
  Layer layer = sublayer(parent, "self_attn");
  input = module_layer_norm(parent, "self_attn_layer_norm", input, spec->norm_epsilon);
  Node *query = project_to_heads(&layer, "q_proj", input, spec, spec->attention_biases);
  Attention heads = project_keys_and_values(&layer, input, spec);
  heads.query = query;
  return project_from_heads(&layer, mixers->attend_to_self(mixers, &layer, heads), spec);
}

static Node *frame_attention_branch(const Layer *parent, Node *input, const Mixers *mixers) {
  const StackSpec *spec = mixers->spec;
  Layer layer = sublayer(parent, "encoder_attn");
  input = module_layer_norm(parent, "encoder_attn_layer_norm", input, spec->norm_epsilon);
  Node *query = project_to_heads(&layer, "q_proj", input, spec, spec->attention_biases);
  return project_from_heads(&layer, mixers->attend_to_frames(mixers, &layer, query), spec);
}

static Node *expand_along_time(const Layer *parent, Node *input, const Mixers *mixers) {
  const StackSpec *spec = mixers->spec;
  Layer layer = sublayer(parent, "fc1");
  Integers sizes = INTEGERS(spec->inner_taps, spec->width, spec->inner_width);
  Node *kernel = module_parameter(&layer, "kernel", sizes, scaled_by_fans(layer.kernel_initializer, sizes));
  Node *bias = module_parameter(&layer, "bias", INTEGERS(spec->inner_width), filled_with(0));
  return op_add(&layer.builder, mixers->convolve(mixers, &layer, input, kernel), bias);
}

static Node *feed_forward_branch(const Layer *layer, Node *input, const Mixers *mixers) {
  const StackSpec *spec = mixers->spec;
  Builder builder = layer->builder;
  bool is_dense = spec->inner_taps <= 1;
  input = module_layer_norm(layer, "final_layer_norm", input, spec->norm_epsilon);
  Node *hidden =
      is_dense ? linear(layer, "fc1", input, spec->inner_width) : expand_along_time(layer, input, mixers);
  hidden = apply_activation(&builder, hidden, spec->activation);
  // Tensor2Tensor shares this mask after a dense layer alone.
  hidden = drop_along_time(layer, hidden, spec->activation_dropout, spec->shares_dropout && is_dense);
  return linear(layer, "fc2", hidden, spec->width);
}

static Node *add_branch(Layer *layer, Node *input, Node *branch, const StackSpec *spec) {
  return op_add(&layer->builder, input, stack_dropout(layer, branch, spec));
}

Node *run_stack(const Layer *parent, Node *input, const Mixers *mixers) {
  const StackSpec *spec = mixers->spec;
  for (int index = 0; index < spec->layers && !parent->builder.module->failed; index++) {
    Layer layer = layer_of_stack(parent, index, spec);
    Node *hidden = add_branch(&layer, input, self_attention_branch(&layer, input, mixers), spec);
    if (mixers->attend_to_frames != NULL)
      hidden = add_branch(&layer, hidden, frame_attention_branch(&layer, hidden, mixers), spec);
    hidden = add_branch(&layer, hidden, feed_forward_branch(&layer, hidden, mixers), spec);
    input = drop_layer(&layer, input, hidden, spec->layer_drop);
  }
  return module_layer_norm(parent, "layer_norm", input, spec->norm_epsilon);
}

// ---- Whole sequences

typedef struct {
  Mixers mixers;
  Node *frames;  // Of a decoder.
} Sequences;

static Node *frames_of(const Mixers *mixers) { return ((const Sequences *)mixers)->frames; }

static Node *attend_within_sequences(const Mixers *mixers, Layer *layer, Attention heads) {
  heads.causal = frames_of(mixers) != NULL;
  heads.dropout_key = layer->network->row_key;
  heads.dropout_rate = mixers->spec->attention_dropout;
  return op_attention(&layer->builder, &heads);
}

// Labels are few, so these scores are small enough to store.
static Node *attend_to_all_frames(const Mixers *mixers, Layer *layer, Node *query) {
  Builder *builder = &layer->builder;
  Attention heads = project_keys_and_values(layer, frames_of(mixers), mixers->spec);
  Node *scores = op_dot(builder, "bihs,bjhs->bhij", query, heads.key);
  Node *weights = op_softmax(builder, op_scale(builder, scores, 1 / sqrt((double)width_of(query))), 3);
  return op_dot(builder, "bhij,bjhs->bihs", dropout(layer, weights, mixers->spec->attention_dropout),
                heads.value);
}

static Node *convolve_sequences(const Mixers *mixers, Layer *layer, Node *input, Node *kernel) {
  return op_convolution(&layer->builder, input, kernel, INTEGERS(1), INTEGERS(1),
                        frames_of(mixers) != NULL ? ALIGN_CAUSAL : ALIGN_SAME);
}

Node *encoder_stack(const Layer *encoder, Node *input, const StackSpec *spec) {
  Sequences sequences = {{spec, attend_within_sequences, NULL, convolve_sequences}, NULL};
  return run_stack(encoder, input, &sequences.mixers);
}

Node *decoder_stack(const Layer *decoder, Node *input, Node *frames, const StackSpec *spec) {
  Sequences sequences = {{spec, attend_within_sequences, attend_to_all_frames, convolve_sequences}, frames};
  return run_stack(decoder, input, &sequences.mixers);
}

Node *timing_signal(Builder *builder, Node *positions, int64_t width) {
  int64_t half = width / 2;
  float *rates = NEW_ARRAY(builder->module->arena, float, width);
  for (int64_t channel = 0; channel < 2 * half; channel++)
    rates[channel] = (float)pow(10000, -(double)(channel % half) / (double)larger(1, half - 1));
  Type type = TENSOR(F32, size_of(positions, 0), width);
  Node *angles = op_broadcast(builder, op_convert(builder, positions, F32), type, INTEGERS(0));
  angles = op_multiply(builder, angles, op_table_of(builder, TENSOR(F32, width), rates));
  Node *channels = op_iota(builder, with_element(type, I32), 1);
  Node *is_cosine =
      op_with_number(builder, OP_EQUAL, op_with_number(builder, OP_DIVIDE, channels, (double)half), 1);
  Node *cosines = op_unary(builder, OP_COS, angles);
  return op_select(builder, is_cosine, cosines, op_unary(builder, OP_SIN, angles));
}
