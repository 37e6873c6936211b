// The transducer (Graves 2012): a prediction network over the labels so far, and a joint network that scores
// each pair of a frame and a prediction.
#include "models/heads/transducer.h"

#include "models/heads/heads.h"
#include "models/layers/layers.h"

// The same layer, building in a loop's or a loss's body.
static Layer moved_into(Layer layer, const Builder *body) {
  layer.builder.region = body->region;
  layer.builder.before = body->before;
  return layer;
}

static Layer prediction_network(Network *network) {
  return top_layer(network, "layers/transducer_prediction", network->spec->prediction.trainable,
                   network->weight_noise.predict_net);
}

static Layer joint_network(Network *network) {
  return top_layer(network, "joint_net", network->spec->joint.trainable, network->weight_noise.joint_net);
}

static RnnOptions rnn_options(const PredictionSpec *spec) {
  return (RnnOptions){spec->rnn_type, spec->rnn_units, spec->recurrent_regularizer, 0};
}

static const char *rnn_path(const Layer *prediction, int index) {
  RnnType type = prediction->network->spec->prediction.rnn_type;
  return format_string(prediction->builder.module->arena, "rnns/%s",
                       numbered(prediction, rnn_name(type), index));
}

// The blank is an ordinary row of an embedding, but all zeros as a one-hot vector.
static Node *embed(const Layer *prediction, Node *tokens) {
  const ModelSpec *spec = prediction->network->spec;
  Layer layer = sublayer(prediction, "label_encoder");
  Builder *builder = &layer.builder;
  tokens = exchange_blank(builder, spec, tokens);
  if (spec->prediction.label_encode_mode == LABELS_EMBEDDING) {
    Node *table = layer_weight(&layer, 0, INTEGERS(spec->vocab_size, spec->prediction.embed_dim),
                               (FirstValue){FIRST_UNIFORM, 0.05}, layer.kernel_regularizer);
    return op_take(builder, table, tokens);
  }
  int axis = tokens->type.rank;
  Type type = insert_axis(tokens->type, axis, (Axis){.size = spec->vocab_size});
  Node *classes = op_iota(builder, TENSOR(I32, spec->vocab_size), 0);
  Node *is_token =
      op_binary(builder, OP_EQUAL, op_broadcast_along(builder, tokens, type, INTEGERS(axis)), classes);
  Node *labels = exchange_blank(builder, spec, classes);
  Node *is_not_blank = op_binary(builder, OP_LESS, op_integer(builder, 0), labels);
  return op_convert(builder, op_binary(builder, OP_AND, is_token, is_not_blank), F32);
}

static Node *after_rnn(const Layer *prediction, int index, Node *hidden) {
  const PredictionSpec *spec = &prediction->network->spec->prediction;
  if (spec->layer_norm)
    hidden = layer_norm(prediction, numbered(prediction, "lns/layer_normalization", index), hidden);
  if (spec->projection_units == 0) return hidden;
  return dense(prediction, numbered(prediction, "projections/dense", index), hidden, spec->projection_units);
}

// [batch, tokens + 1, width]: the prediction after the blank, and after each label.
static Node *predict(Network *network, Node *labels) {
  const PredictionSpec *spec = &network->spec->prediction;
  Layer prediction = prediction_network(network);
  Axis longer = derive_axis(&prediction.builder, labels->type.axes[1], 1, 1, 1);
  Node *hidden = embed(&prediction, op_shift(&prediction.builder, labels, 1, 1, longer));
  hidden = dropout(&prediction, hidden, spec->embed_dropout);
  for (int index = 0; index < spec->num_rnns; index++) {
    hidden = rnn(&prediction, rnn_path(&prediction, index), hidden, rnn_options(spec));
    hidden = after_rnn(&prediction, index, hidden);
  }
  return hidden;
}

static Node *encoder_side(const Layer *joint, Node *encoded) {
  const JointSpec *spec = &joint->network->spec->joint;
  return spec->prejoint_encoder_linear ? dense(joint, "ffn_enc", encoded, spec->dim) : encoded;
}

static Node *prediction_side(const Layer *joint, Node *predicted) {
  const JointSpec *spec = &joint->network->spec->joint;
  if (!spec->prejoint_prediction_linear) return predicted;
  if (spec->prejoint_prediction_bias) return dense(joint, "ffn_pred", predicted, spec->dim);
  Layer layer = sublayer(joint, "ffn_pred");
  return op_matmul(&layer.builder, predicted,
                   layer_kernel(&layer, 0, INTEGERS(width_of(predicted), spec->dim)));
}

// Logits from two sides of one shape. The context is the joint network.
static Node *join_sides(Builder *builder, Node *encoded, Node *predicted, const void *context) {
  Layer joint = moved_into(*(const Layer *)context, builder);
  const ModelSpec *spec = joint.network->spec;
  Node *hidden = spec->joint.mode == JOINT_CONCAT
                     ? op_concatenate(&joint.builder, (Node *[]){encoded, predicted}, 2, last_axis(encoded))
                     : op_binary(&joint.builder, spec->joint.mode == JOINT_ADD ? OP_ADD : OP_MULTIPLY,
                                 encoded, predicted);
  if (spec->joint.postjoint_linear) hidden = dense(&joint, "ffn", hidden, spec->joint.dim);
  hidden = apply_activation(&joint.builder, hidden, spec->joint.activation);
  return with_blank_first(&joint.builder, spec, dense(&joint, "ffn_out", hidden, spec->vocab_size));
}

static Node *transducer_logits(Network *network, Node *encoded, Node *labels) {
  Layer joint = joint_network(network);
  Node *predicted = prediction_side(&joint, predict(network, labels));
  encoded = encoder_side(&joint, encoded);
  Type lattice = insert_axis(encoded->type, 2, predicted->type.axes[1]);
  encoded = op_broadcast_along(&joint.builder, encoded, lattice, INTEGERS(2));
  predicted = op_broadcast_along(&joint.builder, predicted, lattice, INTEGERS(1));
  return join_sides(&joint.builder, encoded, predicted, &joint);
}

static Node *transducer_losses(Network *network, Node *encoded, Node *labels) {
  Layer joint = joint_network(network);
  Node *predicted = prediction_side(&joint, predict(network, labels));
  encoded = encoder_side(&joint, encoded);
  Builder builder = builder_in_scope(&network->builder, "loss");
  return op_transducer_loss(&builder, encoded, predicted, labels, join_sides, &joint);
}

Node *predict_one(Network *network, const Builder *place, Node *token, const RnnState *states,
                  RnnState *next_states) {
  const PredictionSpec *spec = &network->spec->prediction;
  Layer prediction = moved_into(prediction_network(network), place);
  Node *hidden = embed(&prediction, token);
  for (int index = 0; index < spec->num_rnns; index++) {
    RnnCell cell = rnn_cell(&prediction, rnn_path(&prediction, index), width_of(hidden), rnn_options(spec));
    next_states[index] = rnn_step(&prediction.builder, &cell, hidden, states[index]);
    hidden = after_rnn(&prediction, index, next_states[index].parts[0]);
  }
  Layer joint = moved_into(joint_network(network), place);
  return prediction_side(&joint, hidden);
}

Node *join_one(Network *network, Builder *place, Node *frames, Node *predicted) {
  Layer joint = joint_network(network);
  return join_sides(place, frames, predicted, &joint);
}

static Node *transducer_frames(Network *network, Node *encoded) {
  Layer joint = joint_network(network);
  return encoder_side(&joint, encoded);
}

static Node *transducer_greedy_tokens(Network *network, Node *encoded) {
  return search_batch_greedily(network, transducer_frames(network, encoded));
}

const Head transducer_head = {transducer_logits, transducer_losses, transducer_frames,
                              .greedy_tokens = transducer_greedy_tokens};
