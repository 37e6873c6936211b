// wav2vec 2.0 (Baevski et al. 2020): convolutions turn samples into frames, and a Transformer gives them
// context.
#include <math.h>

#include "models/audio/span_masks.h"
#include "models/encoders/encoders.h"
#include "models/layers/modules.h"

static const double torch_epsilon = 1e-5;  // Of the norms that the config's layer_norm_eps does not reach.

// Each channel is a group of its own, so its statistics are over the row's real frames.
static Node *group_norm(const Layer *parent, const char *name, Node *input) {
  Layer layer = sublayer(parent, name);
  return weigh_and_shift(&layer, standardize(&layer.builder, input, INTEGERS(1), torch_epsilon));
}

static Node *feature_extractor(Layer extractor, Node *hidden, const Wav2Vec2Spec *spec) {
  extractor.weight_deviation = 0;
  extractor.kernel_initializer = INITIALIZER_HE_NORMAL;
  for (int index = 0; index < spec->convolution_count; index++) {
    Layer layer = list_member(&extractor, "conv_layers", index);
    WaveformConvolution shape = spec->convolutions[index];
    hidden =
        conv1d(&layer, "conv", hidden, (Conv1d){shape.dim, shape.kernel, shape.stride, 0, spec->conv_bias});
    if (!spec->has_group_norm)
      hidden = module_layer_norm(&layer, "layer_norm", hidden, torch_epsilon);
    else if (index == 0)
      hidden = group_norm(&layer, "layer_norm", hidden);
    hidden = apply_activation(&layer.builder, hidden, spec->feat_extract_activation);
  }
  return hidden;
}

static Node *feature_projection(Layer layer, Node *features, const Wav2Vec2Spec *spec) {
  Node *hidden = module_layer_norm(&layer, "layer_norm", features, spec->layer_norm_eps);
  return dropout(&layer, linear(&layer, "projection", hidden, spec->hidden_size), spec->feat_proj_dropout);
}

// Weight normalisation (Salimans and Kingma 2016), with a length for each tap: [filters, channels, taps].
static Node *normalized_weight(Layer *layer, int64_t filters, int64_t channels, int64_t taps) {
  Builder *builder = &layer->builder;
  double deviation = 2 / sqrt((double)(taps * filters));
  Node *length = module_parameter(layer, "weight_g", INTEGERS(1, 1, taps),
                                  filled_with(deviation * sqrt((double)(filters * channels))));
  Node *direction = module_parameter(layer, "weight_v", INTEGERS(filters, channels, taps),
                                     (FirstValue){FIRST_TRUNCATED_NORMAL, deviation});
  Node *squares = op_reduce_sum(builder, op_multiply(builder, direction, direction), INTEGERS(0, 1));
  length = op_reshape(builder, length, 0, 2, NO_INTEGERS);
  return op_multiply(builder, direction, op_multiply(builder, length, op_unary(builder, OP_RSQRT, squares)));
}

// A wide grouped convolution stands for the frames' positions.
static Node *add_positions(const Layer *encoder, Node *input, const Wav2Vec2Spec *spec) {
  Layer layer = sublayer(encoder, "pos_conv_embed/conv");
  Builder *builder = &layer.builder;
  int groups = spec->num_conv_pos_embedding_groups, taps = spec->num_conv_pos_embeddings;
  int64_t channels = spec->hidden_size / groups;
  Node *weight = normalized_weight(&layer, spec->hidden_size, channels, taps);
  // An even window reaches one frame further back than ahead, so a last tap of zeros centres it.
  Node *kernel = op_pad(builder, op_transpose(builder, weight, INTEGERS(2, 1, 0)), 0, 0, taps | 1);
  Node **parts = NEW_ARRAY(builder->module->arena, Node *, groups);
  for (int group = 0; group < groups; group++) {
    Node *own_input = op_slice(builder, input, 2, group * channels, channels);
    Node *own_kernel = op_slice(builder, kernel, 2, group * channels, channels);
    parts[group] = op_convolution(builder, own_input, own_kernel, INTEGERS(1), INTEGERS(1), ALIGN_SAME);
  }
  Node *bias = module_parameter(&layer, "bias", INTEGERS(spec->hidden_size), filled_with(0));
  Node *positions = op_add(builder, op_concatenate(builder, parts, groups, 2), bias);
  return op_add(builder, input, apply_activation(builder, positions, spec->feat_extract_activation));
}

static Node *project_to_heads(Layer *layer, const char *name, Node *input, const Wav2Vec2Spec *spec) {
  int heads = spec->num_attention_heads;
  Node *projected = linear(layer, name, input, spec->hidden_size);
  return op_reshape(&layer->builder, projected, 2, 1, INTEGERS(heads, spec->hidden_size / heads));
}

static Node *attend(const Layer *parent, Node *input, const Wav2Vec2Spec *spec) {
  Layer layer = sublayer(parent, "attention");
  Attention attention = {.dropout_key = layer.network->row_key, .dropout_rate = spec->attention_dropout};
  attention.query = project_to_heads(&layer, "q_proj", input, spec);
  attention.key = project_to_heads(&layer, "k_proj", input, spec);
  attention.value = project_to_heads(&layer, "v_proj", input, spec);
  Node *attended =
      op_reshape(&layer.builder, op_attention(&layer.builder, &attention), 2, 2, INTEGERS(spec->hidden_size));
  return dropout(&layer, linear(&layer, "out_proj", attended, spec->hidden_size), spec->hidden_dropout);
}

static Node *feed_forward(const Layer *parent, Node *input, const Wav2Vec2Spec *spec) {
  Layer layer = sublayer(parent, "feed_forward");
  Node *hidden = linear(&layer, "intermediate_dense", input, spec->intermediate_size);
  hidden =
      dropout(&layer, apply_activation(&layer.builder, hidden, spec->hidden_act), spec->activation_dropout);
  return dropout(&layer, linear(&layer, "output_dense", hidden, spec->hidden_size), spec->hidden_dropout);
}

static Node *adapter(const Layer *parent, Node *input, const Wav2Vec2Spec *spec) {
  Layer layer = sublayer(parent, "adapter_layer");
  Node *hidden = module_layer_norm(&layer, "norm", input, torch_epsilon);
  hidden = linear(&layer, "linear_1", hidden, spec->adapter_attn_dim);
  return linear(&layer, "linear_2", apply_activation(&layer.builder, hidden, ACTIVATION_RELU),
                spec->hidden_size);
}

static Node *layer_with_norms_after(Layer *layer, Node *hidden, const Wav2Vec2Spec *spec) {
  hidden = op_add(&layer->builder, hidden, attend(layer, hidden, spec));
  hidden = module_layer_norm(layer, "layer_norm", hidden, spec->layer_norm_eps);
  hidden = op_add(&layer->builder, hidden, feed_forward(layer, hidden, spec));
  return module_layer_norm(layer, "final_layer_norm", hidden, spec->layer_norm_eps);
}

static Node *layer_with_norms_first(Layer *layer, Node *hidden, const Wav2Vec2Spec *spec) {
  Node *normalized = module_layer_norm(layer, "layer_norm", hidden, spec->layer_norm_eps);
  hidden = op_add(&layer->builder, hidden, attend(layer, normalized, spec));
  normalized = module_layer_norm(layer, "final_layer_norm", hidden, spec->layer_norm_eps);
  hidden = op_add(&layer->builder, hidden, feed_forward(layer, normalized, spec));
  return spec->adapter_attn_dim > 0 ? op_add(&layer->builder, hidden, adapter(layer, hidden, spec)) : hidden;
}

static Node *transformer(Layer encoder, Node *hidden, const Wav2Vec2Spec *spec) {
  bool norms_first = spec->do_stable_layer_norm;
  hidden = add_positions(&encoder, hidden, spec);
  if (!norms_first) hidden = module_layer_norm(&encoder, "layer_norm", hidden, spec->layer_norm_eps);
  hidden = dropout(&encoder, hidden, spec->hidden_dropout);
  for (int index = 0; index < spec->num_hidden_layers; index++) {
    Layer layer = list_member(&encoder, "layers", index);
    Node *output = (norms_first ? layer_with_norms_first : layer_with_norms_after)(&layer, hidden, spec);
    hidden = drop_layer(&layer, hidden, output, spec->layerdrop);
  }
  if (norms_first) hidden = module_layer_norm(&encoder, "layer_norm", hidden, spec->layer_norm_eps);
  return dropout(&encoder, hidden, spec->final_dropout);
}

static Layer part_of(Network *network, const char *name, const Wav2Vec2Spec *spec) {
  Layer layer = top_layer(network, name, true, network->weight_noise.encoder);
  layer.weight_deviation = spec->initializer_range;
  return layer;
}

// Masked frames become a learned vector.
static Node *mask_spans(Network *network, Node *hidden, const Wav2Vec2Spec *spec) {
  Layer layer = part_of(network, "wav2vec2.masks", spec);
  layer.path = "wav2vec2";
  if (spec->masks.time.share == 0) return mask_time_and_features(&layer, hidden, NULL, &spec->masks);
  Node *fill = module_parameter(&layer, "masked_spec_embed", INTEGERS(spec->hidden_size),
                                (FirstValue){FIRST_UNIFORM, 1});
  return mask_time_and_features(&layer, hidden, fill, &spec->masks);
}

Node *wav2vec2_encoder(Network *network, Node *samples, const Wav2Vec2Spec *spec) {
  Node *hidden = feature_extractor(part_of(network, "wav2vec2.feature_extractor", spec), samples, spec);
  hidden = feature_projection(part_of(network, "wav2vec2.feature_projection", spec), hidden, spec);
  return transformer(part_of(network, "wav2vec2.encoder", spec), mask_spans(network, hidden, spec), spec);
}
