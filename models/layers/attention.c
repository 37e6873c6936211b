#include "models/layers/attention.h"

#include <math.h>

#include "models/layers/layers.h"

// Sines and cosines of position * 10000^(-2i / width): [positions, width] from i32 [positions].
static Node *sinusoids(Builder *builder, Node *positions, int64_t width, bool interleave) {
  float *rates = NEW_ARRAY(builder->module->arena, float, width);
  float *cosines = NEW_ARRAY(builder->module->arena, float, width);
  int64_t half = ceil_divide(width, 2);
  for (int64_t channel = 0; channel < width; channel++) {
    int64_t pair = interleave ? channel / 2 : channel % half;
    rates[channel] = (float)pow(10000, -2 * (double)pair / (double)width);
    cosines[channel] = (float)(interleave ? channel % 2 == 1 : channel >= half);
  }
  Type type = TENSOR(F32, size_of(positions, 0), width);
  Node *angles = op_broadcast(builder, op_convert(builder, positions, F32), type, INTEGERS(0));
  angles = op_multiply(builder, angles, op_table_of(builder, TENSOR(F32, width), rates));
  Node *is_sine = op_with_number(builder, OP_EQUAL, op_table_of(builder, TENSOR(F32, width), cosines), 0);
  Node *sine = op_unary(builder, OP_SIN, angles);
  return op_select(builder, is_sine, sine, op_unary(builder, OP_COS, angles));
}

static RelativePositions with_own_biases(const Layer *layer, Node *encodings, const AttentionSpec *spec) {
  RelativePositions positions = {.encodings = encodings};
  positions.content_bias = layer_bias(layer, 0, INTEGERS(spec->num_heads, spec->head_size));
  positions.position_bias = layer_bias(layer, 1, INTEGERS(spec->num_heads, spec->head_size));
  return positions;
}

// i32 [2 frames - 1]: how far a query is ahead of a key, from the furthest past to the furthest future.
static Node *distances_in(Builder *builder, Size frames) {
  Size count = size_formula(&builder->module->sizes, frames, 2, -1, 1);
  Node *furthest = op_offset(builder, op_extent(builder, frames), -1);
  return op_subtract(builder, furthest, op_iota(builder, TENSOR(I32, count), 0));
}

static Node *without_future(Builder *builder, Node *positions, Size frames) {
  Node *is_past = op_binary(builder, OP_LESS_EQUAL, op_integer(builder, 0), distances_in(builder, frames));
  return op_select_or(builder, op_broadcast_rows(builder, is_past, with_element(positions->type, BOOL)),
                      positions, 0);
}

RelativePositions encode_positions(const Layer *encoder, Node **input, const AttentionSpec *spec) {
  Builder builder = builder_in_scope(&encoder->builder, "positions");
  Size frames = size_of(*input, 1);
  if (spec->mha_type == ATTENTION_MHA) {
    Node *times = op_iota(&builder, TENSOR(I32, frames), 0);
    *input = op_add(&builder, *input, sinusoids(&builder, times, width_of(*input), spec->interleave_relpe));
    return (RelativePositions){0};
  }
  Node *distances = distances_in(&builder, frames);
  Node *encodings = sinusoids(&builder, distances, width_of(*input), spec->interleave_relpe);
  if (spec->use_attention_bias) return (RelativePositions){.encodings = encodings};
  return with_own_biases(encoder, encodings, spec);
}

// From [..., width] to [..., heads, head size].
static Node *project_to_heads(const Layer *parent, const char *name, Node *input, const AttentionSpec *spec) {
  Layer layer = sublayer(parent, name);
  Builder *builder = &layer.builder;
  Integers heads = INTEGERS(spec->num_heads, spec->head_size);
  Integers merged = INTEGERS((int64_t)spec->num_heads * spec->head_size);
  Node *kernel = layer_kernel(&layer, 0, INTEGERS(width_of(input), spec->num_heads, spec->head_size));
  kernel = op_reshape(builder, kernel, 1, 2, merged);
  if (spec->unbiased_heads)
    return op_reshape(builder, op_matmul(builder, input, kernel), last_axis(input), 1, heads);
  Node *bias = op_reshape(builder, layer_bias(&layer, 1, heads), 0, 2, merged);
  return op_reshape(builder, affine(builder, input, kernel, bias), last_axis(input), 1, heads);
}

static Node *project_from_heads(const Layer *parent, const char *name, Node *input, int64_t width,
                                const AttentionSpec *spec) {
  Layer layer = sublayer(parent, name);
  Builder *builder = &layer.builder;
  Integers merged = INTEGERS((int64_t)spec->num_heads * spec->head_size);
  Node *kernel = layer_kernel(&layer, 0, INTEGERS(spec->num_heads, spec->head_size, width));
  kernel = op_reshape(builder, kernel, 0, 2, merged);
  Node *bias = layer_bias(&layer, 1, INTEGERS(width));
  return affine(builder, op_reshape(builder, input, 2, 2, merged), kernel, bias);
}

Node *self_attention(const Layer *parent, Node *input, const AttentionSpec *spec,
                     RelativePositions positions) {
  Layer layer = sublayer(parent, spec->mha_type == ATTENTION_RELMHA ? "layers/multi_head_relative_attention"
                                                                    : "layers/multi_head_attention");
  Attention attention = {.causal = spec->causal_mask,
                         .chunk = spec->chunk_size,
                         .history = spec->chunk_size > 0 ? spec->history_size : 0};
  attention.query = project_to_heads(&layer, "query_dense", input, spec);
  attention.key = project_to_heads(&layer, "key_dense", input, spec);
  attention.value = project_to_heads(&layer, "value_dense", input, spec);
  if (positions.encodings != NULL) {
    if (positions.content_bias == NULL) positions = with_own_biases(&layer, positions.encodings, spec);
    attention.positions = project_to_heads(&layer, "_relpe_dense", positions.encodings, spec);
    if (spec->past_positions_only)
      attention.positions = without_future(&layer.builder, attention.positions, size_of(input, 1));
    attention.position_query = op_add(&layer.builder, attention.query, positions.position_bias);
    attention.query = op_add(&layer.builder, attention.query, positions.content_bias);
  }
  Node *attended = op_attention(&layer.builder, &attention);
  return project_from_heads(&layer, "output_dense", attended, width_of(input), spec);
}
