// What follows the encoder: losses and greedy searches. `encoded` is [batch, frames, width], `labels` is i32
// [batch, tokens], and the blank, if there is one, is 0.
#pragma once

#include "models/network.h"

// Losses, searches and the runtime take label 0 for the blank, while weights keep the vocabulary's order.
// Where the blank is another token, these two exchange it with token 0: among i32 values, and along the last
// axis.
Node *exchange_blank(Builder *builder, const ModelSpec *spec, Node *labels);
Node *with_blank_first(Builder *builder, const ModelSpec *spec, Node *logits);

static inline Node *log_probabilities(Builder *builder, Node *logits) {
  int axis = last_axis(logits);
  Node *total = op_log_sum_exp(builder, logits, axis);
  return op_subtract(builder, logits, op_broadcast_along(builder, total, logits->type, INTEGERS(axis)));
}

typedef struct {
  // [batch, frames, classes] for CTC; [batch, frames, tokens + 1, classes] for a transducer, whose loss never
  // builds them whole; [batch, tokens, classes] for an attention decoder.
  Node *(*logits)(Network *network, Node *encoded, Node *labels);
  // Each row's negative log-likelihood.
  Node *(*losses)(Network *network, Node *encoded, Node *labels);
  // What a search takes, [batch, frames, width]: CTC's log-probabilities, the joint's encoder side, or the
  // encoder's output.
  Node *(*frames)(Network *network, Node *encoded);
  // Dense i32 [batch, n]: each row's tokens, with zeros among them that mean nothing. NULL if only the host
  // can search.
  Node *(*greedy_tokens)(Network *network, Node *encoded);
  // How many terms of the batch's losses a gradient is the mean over. NULL for its rows.
  Node *(*count_terms)(Network *network, Node *labels);
} Head;

extern const Head ctc_head, transducer_head, attention_head;

static inline const Head *head_of(const ModelSpec *spec) {
  return spec->head == HEAD_CTC          ? &ctc_head
         : spec->head == HEAD_TRANSDUCER ? &transducer_head
                                         : &attention_head;
}
