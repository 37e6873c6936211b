// From a spec to a module with the entry points `train`, `evaluate` and `decode`, and `update` if gradients
// accumulate. Their sizes are the symbols below; docs/models.md lists their inputs and outputs. A transducer
// or an attention decoder also has the steps of its searches.
#pragma once

#include "models/network.h"

#define BATCH_SYMBOL "batch"
#define SAMPLES_SYMBOL "samples"
#define TOKENS_SYMBOL "tokens"

// n becomes max(0, floor((n + add) / divisor)).
typedef struct {
  int64_t add, divisor;
} LengthStep;

typedef struct {
  Module *module;
  Size frames;                  // The encoder's, as a formula over the samples.
  LIST(LengthStep) frame_rule;  // The same formula, as steps to take in turn.
  int64_t frame_samples;        // From one of those frames to the next.
} Model;

typedef struct {
  int64_t batch;  // Of every bucket.
  bool is_for_cpu;
} Shipping;

// NULL after an error.
Model *build_model(Arena *arena, Diagnostics *diagnostics, const Spec *spec);
// With just what a search needs: a `decode` that gives frames and no tokens, and the head's steps.
Model *build_inference_model(Arena *arena, Diagnostics *diagnostics, const Spec *spec, Shipping shipping);

// What a search takes: [batch, frames, width], padded.
Node *build_frames(Network *network, Node *audio);

// These add an entry point's inputs, and return them with their padding marked.
Node *audio_input(Network *network);
Node *labels_input(Network *network, const Node *audio);
// Adds `seed`, `step` and `micro_batch`, and turns on augmentation, dropout, noise and batch statistics.
// Returns the last of these inputs.
Node *start_training(Network *network, const LearningSpec *spec);
