// One update of a network's weights: regularizers, gradient noise, clipping and the optimizer.
//
// State is updated in place only if nothing reads its old value afterwards. So an update has two halves:
// all that does not need the gradients is built before them, and each variable is written last.
#pragma once

#include "models/network.h"

typedef struct {
  Network *network;
  const LearningSpec *spec;
  Builder builder;
  Node *key, *step;
  Node *regularization, *learning_rate;
  Node *step_size;  // The learning rate, in Adam with its bias correction.
  Node *epsilon;    // Of PyTorch's Adam, with the same correction.
  Node *decay;      // The share of each weight that weight decay takes away.
} Update;

// The network's weights must all be known by now.
Update begin_update(Network *network, const LearningSpec *spec, Node *key, Node *step);

// Takes a gradient for each of the network's weights, and adds the entry point's outputs `regularization`,
// `learning_rate` and `gradient_norm`. Returns whether the norm and the loss are finite: if not, nothing
// changes.
Node *finish_update(Update *update, Node *const *gradients, Node *loss);
// The same from the gradients and the loss of `rows` utterances, each summed and without the regularizers.
// The gradient is the mean over `terms`, or if that is NULL over the rows. Adds the output `loss` too.
Node *finish_update_from_sums(Update *update, Node *const *sums, Node *loss_sum, Node *rows, Node *terms);

// One for each of the network's weights.
Node **gradients_of(Network *network, Node *loss);
// On every replica. This one has `rows` utterances.
Node *all_finite(Network *network, Node *const *gradients, Node *rows);

// The state `optimizer/<kind>/<the weight's name>`, which starts at zero.
Node *optimizer_slot(Builder *builder, const char *kind, const Weight *weight);
void assign_variable(Builder *builder, const Node *variable, Node *value);
// Returns the variable's new value.
Node *assign_if(Builder *builder, Node *condition, Node *variable, Node *value);
