// The Transformer encoder (Vaswani et al. 2017). Unlike the paper's, a `post` norm is inside the residual
// branch.
#include "models/encoders/encoders.h"
#include "models/layers/attention.h"
#include "models/layers/layers.h"
#include "models/layers/subsampling.h"

// A block's two branches, in the order that numbers their norms and residuals.
typedef enum { ATTENTION_BRANCH, FEED_FORWARD_BRANCH } Branch;

static Node *norm_at(const Layer *block, Branch branch, Position position, Node *input,
                     const TransformerSpec *spec) {
  if (spec->norm_position != position) return input;
  return layer_norm(block, numbered(block, "layers/layer_normalization", branch), input);
}

static Node *end_branch(const Layer *block, Branch branch, Node *input, Node *hidden,
                        const TransformerSpec *spec) {
  hidden = norm_at(block, branch, POSITION_POST, dropout(block, hidden, spec->dropout), spec);
  return add_residual(block, numbered(block, "layers/residual", branch), input, hidden,
                      spec->residual_factor);
}

static Node *transformer_block(Layer *block, Node *input, RelativePositions positions,
                               const TransformerSpec *spec) {
  Node *hidden = norm_at(block, ATTENTION_BRANCH, POSITION_PRE, input, spec);
  hidden = self_attention(block, hidden, &spec->attention, positions);
  Node *attended = end_branch(block, ATTENTION_BRANCH, input, hidden, spec);

  hidden = norm_at(block, FEED_FORWARD_BRANCH, POSITION_PRE, attended, spec);
  hidden = dense(block, "layers/pointwise_ffn/ffn1", hidden, spec->dff);
  hidden = apply_activation(&block->builder, hidden, spec->pwffn_activation);
  hidden = dense(block, "layers/pointwise_ffn/ffn2", hidden, spec->dmodel);
  return end_branch(block, FEED_FORWARD_BRANCH, attended, hidden, spec);
}

static const char *subsampling_name(const SubsamplingSpec *spec) {
  if (spec->is_vgg) return "layers/vgg_subsampling";
  return spec->stack.dimensions == 2 ? "layers/conv2d_subsampling" : "layers/conv1d_subsampling";
}

Node *transformer_encoder(const Layer *encoder, Node *features, const TransformerSpec *spec) {
  Node *hidden = subsample(encoder, subsampling_name(&spec->subsampling), features, &spec->subsampling);
  hidden = dense(encoder, "layers/dense", hidden, spec->dmodel);
  RelativePositions positions = encode_positions(encoder, &hidden, &spec->attention);
  hidden = dropout(encoder, hidden, spec->dropout);
  for (int index = 0; index < spec->num_blocks; index++) {
    Layer block = sublayer(encoder, numbered(encoder, "blocks/transformer_block", index));
    block.gamma_is_bias = true;
    hidden = transformer_block(&block, hidden, positions, spec);
  }
  return hidden;
}
