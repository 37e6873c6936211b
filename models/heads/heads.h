// What follows the encoder: losses and greedy searches. `encoded` is [batch, frames, width], `labels` is i32
// [batch, tokens], and the blank is 0.
#pragma once

#include "models/network.h"

typedef struct {
  // [batch, frames, classes] for CTC; [batch, frames, tokens + 1, classes] for a transducer, whose loss never
  // builds them whole.
  Node *(*logits)(Network *network, Node *encoded, Node *labels);
  // Each row's negative log-likelihood.
  Node *(*losses)(Network *network, Node *encoded, Node *labels);
  // Dense i32 [batch, n]: each row's tokens, with zeros among them that mean nothing.
  Node *(*greedy_tokens)(Network *network, Node *encoded);
} Head;

extern const Head ctc_head, transducer_head;

static inline const Head *head_of(const ModelSpec *spec) {
  return spec->head == HEAD_CTC ? &ctc_head : &transducer_head;
}
