// The layers of a Transformer (Vaswani et al. 2017) with the norms first (Xiong et al. 2020), under the names
// that Hugging Face's transformers gives them.
#pragma once

#include "models/layers/modules.h"

// All the ways in which a position hears of others. The rest of a stack works on any [..., width], so the
// same layers serve whole sequences and a decoder's steps. Heads are [..., heads, head size].
typedef struct Mixers Mixers;
struct Mixers {
  const StackSpec *spec;
  Node *(*attend_to_self)(const Mixers *mixers, Layer *layer, Attention heads);
  Node *(*attend_to_frames)(const Mixers *mixers, Layer *layer, Node *query);  // NULL in an encoder.
  // The kernel is [taps, width, filters].
  Node *(*convolve)(const Mixers *mixers, Layer *layer, Node *input, Node *kernel);
};

Node *run_stack(const Layer *parent, Node *input, const Mixers *mixers);

// Of [batch, positions, width]. The decoder's is causal, and attends to `frames` too.
Node *encoder_stack(const Layer *encoder, Node *input, const StackSpec *spec);
Node *decoder_stack(const Layer *decoder, Node *input, Node *frames, const StackSpec *spec);

// The attention to the frames in a decoder's layer `index`.
Layer frame_attention_of(const Layer *decoder, int index, const StackSpec *spec);
// Sets the key and the value.
Attention project_keys_and_values(const Layer *attention, Node *input, const StackSpec *spec);

// The dropout of a stack's input and of each sublayer's output.
Node *stack_dropout(const Layer *layer, Node *input, const StackSpec *spec);

// [n, width] from i32 [n]: sines and then cosines, whose wavelengths go from 2 pi to 10000 times that.
Node *timing_signal(Builder *builder, Node *positions, int64_t width);
