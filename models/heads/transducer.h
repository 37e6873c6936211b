// What the transducer's networks and its searches know of each other.
#pragma once

#include "models/layers/recurrent.h"

// These two build one step for some rows, in `place`'s region.

// The joint's prediction side after `token`, i32 [rows]. Each recurrent layer has a state.
Node *predict_one(Network *network, const Builder *place, Node *token, const RnnState *states,
                  RnnState *next_states);
// Logits, [rows, classes].
Node *join_one(Network *network, Builder *place, Node *frames, Node *predicted);

// As Head's greedy_tokens, from the head's frames.
Node *search_batch_greedily(Network *network, Node *frames);

typedef struct {
  int64_t frame_width;
  Size greedy_rows, beam_rows;
  // Whether the greedy loop skips the prediction network after a round of blanks. That spares a CPU most of
  // its arithmetic, but would only add to a GPU's launches.
  bool keeps_predictions;
} TransducerSteps;

// Adds the entry points that runtime/search runs: `greedy`, `predict`, `join` and, beside a `greedy` with a
// fixed number of rows above 1, `greedy_single`.
void build_transducer_steps(Module *module, const ModelSpec *spec, TransducerSteps steps);
