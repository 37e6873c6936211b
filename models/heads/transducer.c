// The transducer (Graves 2012): a prediction network over the labels so far, and a joint network that scores
// each pair of a frame and a prediction.
#include "models/heads/heads.h"
#include "models/layers/layers.h"
#include "models/layers/recurrent.h"

enum { MOST_TOKENS_PER_FRAME = 3 };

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

// What the greedy search knows of each row. All are carries of its loop.
typedef struct {
  Node *frame, *tokens_on_frame, *last_token;  // i32 [batch]
  RnnState *states;                            // Of each recurrent layer, before it has read `last_token`.
  Node *tokens;                                // i32 [batch, rounds]: what each round emitted, or 0.
} Search;

static Node *predict_one(const Layer *prediction, const Search *search, RnnState *next_states) {
  const PredictionSpec *spec = &prediction->network->spec->prediction;
  Builder builder = prediction->builder;
  Node *hidden = embed(prediction, search->last_token);
  for (int index = 0; index < spec->num_rnns; index++) {
    RnnCell cell = rnn_cell(prediction, rnn_path(prediction, index), width_of(hidden), rnn_options(spec));
    next_states[index] = rnn_step(&builder, &cell, hidden, search->states[index]);
    hidden = after_rnn(prediction, index, next_states[index].parts[0]);
  }
  return hidden;
}

static Node *any_row_unfinished(Builder *builder, Node *frame, Node *lengths) {
  Node *frames_left = op_reduce_max(builder, op_subtract(builder, lengths, frame), INTEGERS(0));
  return op_binary(builder, OP_LESS, op_integer(builder, 0), frames_left);
}

// A row that emits nothing keeps its carry.
static void advance_where(Builder *body, Node *loop, Node *emits, Node *carry, Node *next) {
  Node *condition = op_broadcast_rows(body, emits, with_element(carry->type, BOOL));
  set_next(loop, carry, op_select(body, condition, next, carry));
}

// Returns each row's next frame. A blank moves on, and so does a frame's last allowed token.
static Node *advance_frame(Builder *body, Node *loop, const Search *search, Node *emits) {
  Node *count = op_offset(body, search->tokens_on_frame, 1);
  Node *stays = op_binary(body, OP_AND, emits, op_with_number(body, OP_LESS, count, MOST_TOKENS_PER_FRAME));
  set_next(loop, search->tokens_on_frame, op_select_or(body, stays, count, 0));
  Node *frame = op_select(body, stays, search->frame, op_offset(body, search->frame, 1));
  set_next(loop, search->frame, frame);
  return frame;
}

// All rows search at once, each at its own frame.
static Node *transducer_greedy_tokens(Network *network, Node *encoded) {
  const PredictionSpec *spec = &network->spec->prediction;
  Builder builder = builder_in_scope(&network->builder, "search");
  Arena *arena = builder.module->arena;
  Layer joint = joint_network(network);
  Node *lengths = op_lengths(&builder, encoded->type.axes[1]);
  encoded = op_zero_padding(&builder, encoder_side(&joint, encoded));
  Size batch = size_of(encoded, 0);
  Size rounds = size_formula(&builder.module->sizes, size_of(encoded, 1), MOST_TOKENS_PER_FRAME, 0, 1);
  Node *zeros = op_constant(&builder, TENSOR(I32, batch), 0);

  Node *loop = begin_while(&builder, rounds);
  Node *goes_on = add_carry(&builder, loop, any_row_unfinished(&builder, zeros, lengths));
  Search search = {.states = NEW_ARRAY(arena, RnnState, spec->num_rnns)};
  search.frame = add_carry(&builder, loop, zeros);
  search.tokens_on_frame = add_carry(&builder, loop, zeros);
  search.last_token = add_carry(&builder, loop, zeros);
  for (int index = 0; index < spec->num_rnns; index++)
    search.states[index] = carry_rnn_state(&builder, loop, batch, rnn_options(spec));
  search.tokens = add_carry(&builder, loop, op_constant(&builder, TENSOR(I32, batch, rounds), 0));

  Builder body = builder_in_body(&builder, loop, 0);
  Layer prediction = moved_into(prediction_network(network), &body);
  joint = moved_into(joint, &body);
  RnnState *next_states = NEW_ARRAY(arena, RnnState, spec->num_rnns);
  Node *predicted = prediction_side(&joint, predict_one(&prediction, &search, next_states));
  Node *places = op_broadcast_rows(&body, search.frame, TENSOR(I32, batch, width_of(encoded)));
  Node *best =
      op_argmax(&body, join_sides(&body, op_gather(&body, encoded, 1, places), predicted, &joint), 1);
  Node *token = op_select_or(&body, op_binary(&body, OP_LESS, search.frame, lengths), best, 0);
  Node *emits = op_binary(&body, OP_LESS, op_integer(&body, 0), token);

  advance_where(&body, loop, emits, search.last_token, token);
  for (int index = 0; index < spec->num_rnns; index++)
    for (int part = 0; part < search.states[index].count; part++)
      advance_where(&body, loop, emits, search.states[index].parts[part], next_states[index].parts[part]);
  set_next(loop, goes_on, any_row_unfinished(&body, advance_frame(&body, loop, &search, emits), lengths));
  Node *column = op_reshape(&body, token, 1, 0, INTEGERS(1));
  Node *tokens =
      set_next(loop, search.tokens, op_dynamic_update(&body, search.tokens, 1, loop_index(loop), column));
  finish_node(&builder, loop);
  return tokens;
}

const Head transducer_head = {transducer_logits, transducer_losses, transducer_greedy_tokens};
