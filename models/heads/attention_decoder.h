// What an attention decoder's training and its steps know of each other.
#pragma once

#include "models/layers/stack.h"

Layer attention_decoder_of(Network *network);

// From i32 [..., n] and the i32 [n] positions of those tokens, the stack's input.
Node *embed_tokens(const Layer *decoder, Node *tokens, Node *positions);
// From the stack's output.
Node *token_logits(const Layer *decoder, Node *hidden);

// The widest beam that the caches hold, for a config with this search.
int widest_decoder_beam(const SearchSpec *search);

// Adds the entry points `attend`, `step`, `beam_step` and their short forms, which runtime/search runs.
void build_decoder_steps(Module *module, const Spec *spec, int64_t frame_width);
