// The parts of a transducer's searches that run on the device: the greedy loop, and the two steps of a beam.
#include "models/heads/heads.h"
#include "models/heads/transducer.h"

enum {
  MOST_TOKENS_PER_FRAME = 3,
  GREEDY_FRAMES = 16,  // In one run of `greedy`. A GPU launches every round of its loop, needed or not.
};

// The prediction network before it has read the last token.
typedef struct {
  Node *last_token;  // i32 [rows]
  RnnState *states;  // Of each recurrent layer.
} History;

static History new_history(const Network *network, Node *last_token) {
  const PredictionSpec *spec = &network->spec->prediction;
  History history = {last_token, NEW_ARRAY(network->builder.module->arena, RnnState, spec->num_rnns)};
  for (int layer = 0; layer < spec->num_rnns; layer++)
    history.states[layer].count = spec->rnn_type == RNN_LSTM ? 2 : 1;
  return history;
}

static int part_count(const Network *network, History history) {
  return network->spec->prediction.num_rnns * history.states[0].count;
}

// The states' parts, counted through all layers.
static Node **part_of(History history, int index) {
  int count = history.states[0].count;
  return &history.states[index / count].parts[index % count];
}

// ---- The greedy loop

typedef struct {
  // [rows, rounds]: what each round emitted, or 0, at which frame, and how probable that was.
  Node *tokens, *token_frames, *log_probabilities;
  History history;  // After the last round.
} Rounds;

static Node *any_above_zero(Builder *builder, Node *values) {
  Node *largest = op_reduce_max(builder, values, INTEGERS(0));
  return op_binary(builder, OP_LESS, op_integer(builder, 0), largest);
}

static Node *any_row_unfinished(Builder *builder, Node *frame, Node *lengths) {
  return any_above_zero(builder, op_subtract(builder, lengths, frame));
}

// A row that emits nothing keeps its carry.
static Node *advance_where(Builder *body, Node *loop, Node *emits, Node *carry, Node *next) {
  Node *condition = op_broadcast_rows(body, emits, with_element(carry->type, BOOL));
  return set_next(loop, carry, op_select(body, condition, next, carry));
}

// Returns each row's next frame. A blank moves on, and so does a frame's last allowed token.
static Node *advance_frame(Builder *body, Node *loop, Node *frame, Node *tokens_on_frame, Node *emits) {
  Node *count = op_offset(body, tokens_on_frame, 1);
  Node *stays = op_binary(body, OP_AND, emits, op_with_number(body, OP_LESS, count, MOST_TOKENS_PER_FRAME));
  set_next(loop, tokens_on_frame, op_select_or(body, stays, count, 0));
  Node *next = op_select(body, stays, frame, op_offset(body, frame, 1));
  set_next(loop, frame, next);
  return next;
}

// Each round's `value`, [rows], as a column of the loop's result.
static Node *record(Builder *builder, Node *loop, Size rounds, Node *value) {
  Type type = TENSOR(value->type.element, size_of(value, 0), rounds);
  Node *columns = add_carry(builder, loop, op_constant(builder, type, 0));
  Builder body = builder_in_body(builder, loop, 0);
  Node *column = op_reshape(&body, value, 1, 0, INTEGERS(1));
  return set_next(loop, columns, op_dynamic_update(&body, columns, 1, loop_index(loop), column));
}

// Most rounds give only blanks, which change no history. So this predicts only while `is_stale`, and
// otherwise gives what it did the round before.
static Node *predict_if_stale(Network *network, Builder *builder, Node *loop, Node *is_stale, History history,
                              History next) {
  Builder body = builder_in_body(builder, loop, 0);
  int parts = part_count(network, history);
  Node **fresh = NEW_ARRAY(builder->module->arena, Node *, 3 * (parts + 1));
  Node **kept = fresh + parts + 1, **chosen = kept + parts + 1;
  Node *cond = begin_cond(&body, is_stale);
  Builder branch = builder_in_body(&body, cond, 0);
  fresh[parts] = predict_one(network, &branch, history.last_token, history.states, next.states);
  if (builder->module->failed) return fresh[parts];
  for (int part = 0; part < parts; part++) fresh[part] = *part_of(next, part);
  for (int index = 0; index <= parts; index++)
    kept[index] = add_carry(builder, loop, op_constant(builder, fresh[index]->type, 0));
  finish_cond(&body, cond, parts + 1, fresh, kept, chosen);
  for (int index = 0; index <= parts; index++) set_next(loop, kept[index], chosen[index]);
  for (int part = 0; part < parts; part++) *part_of(next, part) = chosen[part];
  return chosen[parts];
}

// All rows search at once, each at its own frame. `frames` is dense.
static Rounds search_greedily(Network *network, Builder *builder, Node *frames, Node *lengths, History first,
                              bool keeps_predictions) {
  Size rows = size_of(frames, 0);
  Size rounds = size_formula(&builder->module->sizes, size_of(frames, 1), MOST_TOKENS_PER_FRAME, 0, 1);
  Node *zeros = op_constant(builder, TENSOR(I32, rows), 0);
  Node *loop = begin_while(builder, rounds);
  Node *goes_on = add_carry(builder, loop, any_row_unfinished(builder, zeros, lengths));
  Node *frame = add_carry(builder, loop, zeros);
  Node *tokens_on_frame = add_carry(builder, loop, zeros);
  History history = new_history(network, add_carry(builder, loop, first.last_token));
  for (int part = 0; part < part_count(network, first); part++)
    *part_of(history, part) = add_carry(builder, loop, *part_of(first, part));

  Builder body = builder_in_body(builder, loop, 0);
  History next = new_history(network, NULL);
  Node *is_stale = keeps_predictions ? add_carry(builder, loop, op_constant(builder, SCALAR(BOOL), 1)) : NULL;
  Node *predicted = keeps_predictions
                        ? predict_if_stale(network, builder, loop, is_stale, history, next)
                        : predict_one(network, &body, history.last_token, history.states, next.states);
  Node *places = op_broadcast_rows(&body, frame, TENSOR(I32, rows, width_of(frames)));
  Node *logits = join_one(network, &body, op_gather(&body, frames, 1, places), predicted);
  Node *best = op_argmax(&body, logits, 1);
  Node *token = op_select_or(&body, op_binary(&body, OP_LESS, frame, lengths), best, 0);
  Node *emits = op_binary(&body, OP_LESS, op_integer(&body, 0), token);
  Node *peak = op_reduce_max(&body, logits, INTEGERS(1));
  Node *log_probability = op_subtract(&body, peak, op_log_sum_exp(&body, logits, 1));

  Rounds result = {.history = new_history(network, NULL)};
  result.history.last_token = advance_where(&body, loop, emits, history.last_token, token);
  for (int part = 0; part < part_count(network, first); part++)
    *part_of(result.history, part) =
        advance_where(&body, loop, emits, *part_of(history, part), *part_of(next, part));
  if (keeps_predictions) set_next(loop, is_stale, any_above_zero(&body, token));
  Node *next_frame = advance_frame(&body, loop, frame, tokens_on_frame, emits);
  set_next(loop, goes_on, any_row_unfinished(&body, next_frame, lengths));
  result.tokens = record(builder, loop, rounds, token);
  result.token_frames = record(builder, loop, rounds, frame);
  result.log_probabilities = record(builder, loop, rounds, log_probability);
  finish_node(builder, loop);
  return result;
}

Node *search_batch_greedily(Network *network, Node *frames) {
  Builder builder = builder_in_scope(&network->builder, "search");
  Node *lengths = op_lengths(&builder, frames->type.axes[1]);
  frames = op_zero_padding(&builder, frames);
  Size rows = size_of(frames, 0);
  History first = new_history(network, op_constant(&builder, TENSOR(I32, rows), 0));
  for (int part = 0; part < part_count(network, first); part++)
    *part_of(first, part) = op_constant(&builder, TENSOR(F32, rows, network->spec->prediction.rnn_units), 0);
  return search_greedily(network, &builder, frames, lengths, first, false).tokens;
}

// ---- Entry points. The caller keeps each history, so that one program can serve many searches.

static History history_inputs(Network *network, Builder *builder, Size rows) {
  int64_t units = network->spec->prediction.rnn_units;
  History history = new_history(network, op_parameter(builder, "last_token", TENSOR(I32, rows)));
  Node *state = op_parameter(builder, "state", TENSOR(F32, rows, part_count(network, history) * units));
  for (int part = 0; part < part_count(network, history); part++)
    *part_of(history, part) = op_slice(builder, state, 1, part * units, units);
  return history;
}

static void output_state(Network *network, Builder *builder, History history) {
  int count = part_count(network, history);
  Node **parts = NEW_ARRAY(builder->module->arena, Node *, count);
  for (int part = 0; part < count; part++) parts[part] = *part_of(history, part);
  op_output(builder, "next_state", op_concatenate(builder, parts, count, 1));
}

static void build_greedy(Module *module, const ModelSpec *spec, const char *name, TransducerSteps steps) {
  Size rows = steps.greedy_rows;
  Network *network = begin_network(module, name, spec);
  Builder builder = builder_in_scope(&network->builder, "search");
  Node *frames = op_parameter(&builder, "frames", TENSOR(F32, rows, GREEDY_FRAMES, steps.frame_width));
  Node *lengths = op_parameter(&builder, "frame_counts", TENSOR(I32, rows));
  Rounds rounds = search_greedily(network, &builder, frames, lengths, history_inputs(network, &builder, rows),
                                  steps.keeps_predictions);
  op_output(&builder, "tokens", rounds.tokens);
  op_output(&builder, "token_frames", rounds.token_frames);
  op_output(&builder, "log_probabilities", rounds.log_probabilities);
  output_state(network, &builder, rounds.history);
}

// Returns the width of a prediction.
static int64_t build_predict(Module *module, const ModelSpec *spec, Size rows) {
  Network *network = begin_network(module, "predict", spec);
  Builder builder = builder_in_scope(&network->builder, "search");
  History history = history_inputs(network, &builder, rows), next = new_history(network, NULL);
  Node *predicted = predict_one(network, &builder, history.last_token, history.states, next.states);
  op_output(&builder, "predictions", predicted);
  output_state(network, &builder, next);
  return width_of(predicted);
}

static void build_join(Module *module, const ModelSpec *spec, Size rows, int64_t frame_width,
                       int64_t prediction_width) {
  Network *network = begin_network(module, "join", spec);
  Builder builder = builder_in_scope(&network->builder, "search");
  Node *frame = op_parameter(&builder, "frame", TENSOR(F32, frame_width));
  Node *predicted = op_parameter(&builder, "predictions", TENSOR(F32, rows, prediction_width));
  Node *frames = op_broadcast_along(&builder, frame, TENSOR(F32, rows, frame_width), INTEGERS(0));
  Node *logits = join_one(network, &builder, frames, predicted);
  op_output(&builder, "log_probabilities", log_probabilities(&builder, logits));
}

void build_transducer_steps(Module *module, const ModelSpec *spec, TransducerSteps steps) {
  build_greedy(module, spec, "greedy", steps);
  // So that a stream or a lone recording does not pay for a shipped model's whole batch.
  if (!is_symbolic(steps.greedy_rows) && steps.greedy_rows > 1) {
    steps.greedy_rows = 1;
    build_greedy(module, spec, "greedy_single", steps);
  }
  build_join(module, spec, steps.beam_rows, steps.frame_width, build_predict(module, spec, steps.beam_rows));
}
