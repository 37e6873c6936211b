// What a training step does differently when replicas share its batch. It does not depend on their number.
#pragma once

#include "models/network.h"

// Adds the input `first_row`, the place of this replica's first row in the whole batch, and gives the key
// that makes each row's random numbers those that it would have there.
Node *key_for_own_rows(Network *network);

// For each index of a value's last axis.
typedef struct {
  Node *mean, *variance;
  Node *centered;  // The value, less its mean.
} Moments;

bool shares_moments(const Layer *layer);
// `origin` is a guess at the mean, which all replicas share.
Moments moments_over_replicas(Builder *builder, Node *input, Node *origin);

// Replaces a gradient for each weight (unless that is NULL), `*other` and `*rows` by their sums. Moving
// statistics that replicas took from their own rows travel with them, and become their mean.
void sum_over_replicas(Network *network, Node **gradients, Node **other, Node **rows);

// Replaces the variable by its sum. `scope` is the layer that reports charge for it.
void sum_variable(const Builder *builder, const char *scope, Node *variable);

Node *share_of_each(Builder *builder, Node *count);
