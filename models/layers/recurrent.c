#include "models/layers/recurrent.h"

#include "models/layers/layers.h"

static const struct {
  const char *name;
  int gates;
} kinds[] = {[RNN_LSTM] = {"lstm", 4}, [RNN_GRU] = {"gru", 3}, [RNN_SIMPLE] = {"simple_rnn", 1}};

const char *rnn_name(RnnType type) { return kinds[type].name; }

RnnCell rnn_cell(const Layer *parent, const char *name, int64_t input_width, RnnOptions options) {
  Layer owner = sublayer(parent, name), layer = sublayer(&owner, "cell");
  int64_t width = options.units * kinds[options.type].gates;
  RnnCell cell = {.type = options.type, .units = options.units};
  cell.kernel = layer_kernel(&layer, 0, INTEGERS(input_width, width));
  cell.recurrent_kernel = layer_weight(&layer, 1, INTEGERS(options.units, width),
                                       (FirstValue){.kind = FIRST_ORTHOGONAL}, options.recurrent_regularizer);
  if (options.type != RNN_GRU) {
    FirstValue first = {.kind = options.type == RNN_LSTM ? FIRST_LSTM_BIAS : FIRST_CONSTANT};
    cell.bias = layer_weight(&layer, 2, INTEGERS(width), first, layer.bias_regularizer);
    return cell;
  }
  Node *biases =
      op_reshape(&layer.builder, layer_bias(&layer, 2, INTEGERS(2, width)), 0, 2, INTEGERS(2 * width));
  cell.bias = op_slice(&layer.builder, biases, 0, 0, width);
  cell.recurrent_bias = op_slice(&layer.builder, biases, 0, width, width);
  return cell;
}

RnnState carry_rnn_state(Builder *builder, Node *loop, Size batch, RnnOptions options) {
  RnnState state = {.count = options.type == RNN_LSTM ? 2 : 1};
  for (int part = 0; part < state.count; part++)
    state.parts[part] = add_carry(builder, loop, op_constant(builder, TENSOR(F32, batch, options.units), 0));
  return state;
}

static Node *gate(Builder *builder, const RnnCell *cell, Node *gates, int index) {
  return op_slice(builder, gates, 1, index * cell->units, cell->units);
}

static RnnState lstm_step(Builder *builder, const RnnCell *cell, Node *from_input, RnnState state) {
  Node *gates = op_add(builder, from_input, op_matmul(builder, state.parts[0], cell->recurrent_kernel));
  Node *input_gate = op_unary(builder, OP_SIGMOID, gate(builder, cell, gates, 0));
  Node *forget_gate = op_unary(builder, OP_SIGMOID, gate(builder, cell, gates, 1));
  Node *candidate = op_unary(builder, OP_TANH, gate(builder, cell, gates, 2));
  Node *output_gate = op_unary(builder, OP_SIGMOID, gate(builder, cell, gates, 3));
  Node *kept = op_multiply(builder, forget_gate, state.parts[1]);
  Node *memory = op_add(builder, kept, op_multiply(builder, input_gate, candidate));
  Node *output = op_multiply(builder, output_gate, op_unary(builder, OP_TANH, memory));
  return (RnnState){2, {output, memory}};
}

// The reset gate applies after the recurrent product, as in cuDNN.
static RnnState gru_step(Builder *builder, const RnnCell *cell, Node *from_input, RnnState state) {
  Node *from_state = affine(builder, state.parts[0], cell->recurrent_kernel, cell->recurrent_bias);
  Node *gates = op_add(builder, from_input, from_state);
  Node *update_gate = op_unary(builder, OP_SIGMOID, gate(builder, cell, gates, 0));
  Node *reset_gate = op_unary(builder, OP_SIGMOID, gate(builder, cell, gates, 1));
  Node *recalled = op_multiply(builder, reset_gate, gate(builder, cell, from_state, 2));
  Node *candidate = op_unary(builder, OP_TANH, op_add(builder, gate(builder, cell, from_input, 2), recalled));
  Node *kept = op_multiply(builder, update_gate, op_subtract(builder, state.parts[0], candidate));
  return (RnnState){1, {op_add(builder, candidate, kept)}};
}

static RnnState simple_step(Builder *builder, const RnnCell *cell, Node *from_input, RnnState state) {
  Node *sum = op_add(builder, from_input, op_matmul(builder, state.parts[0], cell->recurrent_kernel));
  return (RnnState){1, {op_unary(builder, OP_TANH, sum)}};
}

RnnState rnn_step(Builder *builder, const RnnCell *cell, Node *input, RnnState state) {
  Node *from_input = affine(builder, input, cell->kernel, cell->bias);
  if (cell->type == RNN_SIMPLE) return simple_step(builder, cell, from_input, state);
  return (cell->type == RNN_LSTM ? lstm_step : gru_step)(builder, cell, from_input, state);
}

// All rows run until the longest has ended. A shorter one goes on over zeros, and its outputs are padding.
Node *rnn(const Layer *parent, const char *name, Node *input, RnnOptions options) {
  RnnCell cell = rnn_cell(parent, name, width_of(input), options);
  Builder builder = builder_in_scope(&parent->builder, name);
  if (is_training(parent) && options.input_dropout > 0) {
    Node *ones = op_constant(&builder, TENSOR(F32, size_of(input, 0), width_of(input)), 1);
    Node *mask = op_dropout(&builder, parent->network->row_key, ones, options.input_dropout);
    input = op_multiply(&builder, input, op_broadcast_along(&builder, mask, input->type, INTEGERS(1)));
  }
  Axis time = input->type.axes[1];
  Node *frames = op_transpose(&builder, op_zero_padding(&builder, input), INTEGERS(1, 0, 2));
  Node *longest = op_reduce_max(&builder, op_lengths(&builder, time), INTEGERS(0));

  Node *scan = begin_scan(&builder, time.size, longest);
  RnnState state = carry_rnn_state(&builder, scan, size_of(input, 0), options);
  Node *frame = add_slice(&builder, scan, frames);
  Builder body = builder_in_body(&builder, scan, 0);
  RnnState next = rnn_step(&body, &cell, frame, state);
  for (int part = 0; part < state.count; part++) set_next(scan, state.parts[part], next.parts[part]);
  Node *outputs = add_stack(&builder, scan, next.parts[0]);
  finish_node(&builder, scan);

  Type type = input->type;
  type.axes[2].size = options.units;
  return op_mark_padding(&builder, op_transpose(&builder, outputs, INTEGERS(1, 0, 2)), type);
}

Node *bidirectional_rnn(const Layer *parent, const char *name, Node *input, RnnOptions options) {
  Layer layer = sublayer(parent, name);
  Node *forward = rnn(&layer, "forward_layer", input, options);
  Node *backward = rnn(&layer, "backward_layer", op_reverse(&layer.builder, input, 1), options);
  backward = op_reverse(&layer.builder, backward, 1);
  return op_concatenate(&layer.builder, (Node *[]){forward, backward}, 2, 2);
}
