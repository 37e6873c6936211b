// Multi-head self-attention, with absolute (Vaswani et al. 2017) or relative positions (Dai et al. 2019).
#pragma once

#include "models/network.h"

// What an encoder's attention layers share. It is all NULL with absolute positions.
typedef struct {
  Node *encodings;  // [2 frames - 1, width], from the furthest past to the furthest future.
  Node *content_bias, *position_bias;  // u and v, or NULL if each layer has its own.
} RelativePositions;

// Adds absolute positions to `*input`, [batch, frames, width], or returns relative ones for it.
RelativePositions encode_positions(const Layer *encoder, Node **input, const AttentionSpec *spec);

Node *self_attention(const Layer *parent, Node *input, const AttentionSpec *spec,
                     RelativePositions positions);
