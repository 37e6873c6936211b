// Derives, from the graph of a whole utterance, an entry point that takes the audio one chunk at a time.
//
// Along time, each op of a causal or chunked model reads a bounded window of its operands. So every value can
// advance by a fixed number of positions a run, a fixed distance behind the audio. What later runs still read
// of it is the carried state: a convolution's tail, attention's history, a frame's overlap. A scan's carries
// are kept too. Windows are masked outside the utterance, so its start and end give the whole graph's
// results.
//
// Expects: variables not yet lifted, and no op decomposed. The entry point's inputs are `audio`,
// `sample_counts` and `row_count`. A row that fills its bucket has no padding on any axis, a scan over time
// runs over all of it, and attention's positions follow from the distance alone.
#pragma once

#include "ir/graph.h"

typedef enum {
  OBSTACLE_NONE,
  OBSTACLE_SUMMARY,         // Combines all of time into one value.
  OBSTACLE_REVERSAL,        // Reads time from its end.
  OBSTACLE_ALIGNMENT,       // Where its windows lie depends on the utterance's length.
  OBSTACLE_FULL_ATTENTION,  // Attends to all of the future.
  OBSTACLE_ENDLESS_PAST,    // Attends to all of the past, so each chunk would cost more than the last.
  OBSTACLE_UNKNOWN,         // Uses time in a way for which there is no rule.
} ObstacleKind;

typedef struct {
  ObstacleKind kind;
  const Node *node;
} Obstacle;

typedef struct Flow Flow;

typedef struct {
  Module *module;
  LIST(Obstacle) obstacles;  // In the graph's order. If there is none, the model can stream.
  int64_t period;            // A chunk must be a multiple of this many samples.

  NodeMap flows;
  LIST(Flow *) order;  // Operands before their users.
  Flow *audio, *frames;
} StreamTrace;

// Follows the output `output` of the entry point `entry` back to the audio. Changes and reports nothing.
StreamTrace *trace_stream(Module *module, const char *entry, const char *output);

// Run k takes the samples from k * chunk - sample_lead on, and gives the frames from k * rows - frame_lead
// on.
typedef struct {
  int64_t sample_lead, frame_lead;
  int64_t look_ahead;  // The most samples, from a frame's start, that the run that gives it has taken.
} StreamTiming;

// Adds the entry point `stream` to a module without obstacles. After an error the module has failed.
//
//   input   samples       f32[chunk]        Those outside the utterance may be anything.
//   input   chunk_index   i32               k. Run 0 reads no state, so it starts an utterance.
//   input   sample_count  i32               From this chunk's start to the utterance's end: `chunk` until
//   that
//                                           is known, and negative in the runs after it.
//   output  frames        f32[rows, width]  Those outside the utterance may be anything.
//   output  frame_count   i32               From the first row to the utterance's end. More runs are needed
//   while
//                                           it is above `rows`.
StreamTiming add_stream_entry(StreamTrace *trace, int64_t chunk);
