// The entry point for one chunk, while it is built. It has one row, and no padding.
#pragma once

#include "base/map.h"
#include "ir/ops.h"
#include "passes/streaming/flow.h"

typedef struct {
  const StreamTrace *trace;
  Builder builder;
  int64_t chunk, early_runs;
  Node *chunk_index;
  // Once the start is out of reach, all runs are alike. So `origin`, the run's number, stops growing, and
  // `length`, the utterance's, is counted as if it had. Neither can overflow.
  Node *origin, *length;
  NodeMap current, with_tail;  // For each streamed value: its span, and that with its tail in front.
  Map copies;                  // Of the other values, by node and span.
  NodeMap operands;            // Scratch.
  int state_count;
} Run;

// ---- windows.c

// An i32 scalar: the position, counted from the utterance's start, of one that is counted as spans are.
Node *position_in_utterance(Run *run, const Flow *flow, int64_t position);
Node *length_of(Run *run, Size time);
// Some positions of a value. Without a time axis, the value.
Node *window_of(Run *run, const Flow *flow, Span span);
// In `type`'s shape: whether the span's positions, along `axis`, are within the utterance.
Node *window_mask(Run *run, const Flow *flow, Span span, Type type, int axis);
// What a run reads of an operand, with zeros outside the utterance.
Node *masked_operand(Run *run, const Flow *reader, int index);
// The node with `operands` for its inputs, and `count` positions along time.
Node *copy_for_span(Run *run, const Flow *flow, Node *const *operands, int64_t count);
// A value that is not streamed, as it is for an utterance of this many samples.
Node *copy_for_length(Run *run, Node *node, int64_t samples);
// A new variable, which holds in each run what the run before assigned.
Node *carried_state(Run *run, Type type);

// ---- waves.c, attention.c

Node *stream_wave(Run *run, const Flow *flow, Span span);
Node *stream_attention(Run *run, const Flow *flow);
