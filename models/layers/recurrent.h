// LSTM, GRU and the plain tanh RNN, with Keras's gate order and variables.
#pragma once

#include "models/network.h"

typedef struct {
  RnnType type;
  int64_t units;
  RegularizerSpec recurrent_regularizer;
  double input_dropout;  // As in Keras, all of an utterance's frames share a mask.
} RnnOptions;

typedef struct {
  RnnType type;
  int64_t units;
  Node *kernel, *recurrent_kernel, *bias;
  Node *recurrent_bias;  // A GRU's.
} RnnCell;

// Each part is [batch, units]. The first is the output; an LSTM's second is its memory.
typedef struct {
  int count;
  Node *parts[2];
} RnnState;

const char *rnn_name(RnnType type);

RnnCell rnn_cell(const Layer *parent, const char *name, int64_t input_width, RnnOptions options);
// Adds the state to the loop's carries, starting from zero, and returns it as the body sees it.
RnnState carry_rnn_state(Builder *builder, Node *loop, Size batch, RnnOptions options);
RnnState rnn_step(Builder *builder, const RnnCell *cell, Node *input, RnnState state);

// From [batch, frames, width] to [batch, frames, units].
Node *rnn(const Layer *parent, const char *name, Node *input, RnnOptions options);
// To [batch, frames, 2 units]: the forward direction, then the backward one.
Node *bidirectional_rnn(const Layer *parent, const char *name, Node *input, RnnOptions options);
