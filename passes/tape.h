// What the files of the differentiate pass share.
#pragma once

#include "ir/builder.h"

// The cotangents of one backward sweep: of an entry point, or of one body.
typedef struct {
  Builder *builder;  // Where the backward nodes go.
  NodeMap *active;   // The f32 values that depend on what is differentiated; shared with the sweeps inside.
  NodeMap sums, pieces;
} Tape;

Tape tape_create(Builder *builder, NodeMap *active);
bool is_active(const Tape *tape, const Node *value);
void activate(Tape *tape, Node *value);
void add_cotangent(Tape *tape, Node *value, Node *cotangent);
Node *cotangent_of(Tape *tape, Node *value);  // With value's type, or NULL if nothing flowed there.
Node *cotangent_or_zero(Tape *tape, Node *value);

// Sweeps forwards to find what is active, and backwards from the cotangents of `seeds`, which may be NULL.
void backpropagate(Tape *tape, NodeList nodes, int seed_count, Node *const *outputs, Node *const *seeds);

// The active values from outside that the node's bodies use.
NodeList active_captures(const Tape *tape, const Node *node);
// For each of `captures`, the loop's result that sums its cotangents in `body` over the rounds, or NULL.
Node **sum_over_rounds(Builder *outside, Node *loop, Tape *body, NodeList captures);

void backpropagate_scan(Tape *tape, Node *scan);
void backpropagate_cond(Tape *tape, Node *cond);
void backpropagate_joint(Tape *tape, Node *scores);
