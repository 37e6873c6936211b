// What the streaming pass knows of each value. A position is an index along a value's time axis.
#pragma once

#include "passes/streaming/streaming.h"

// Operands of attention.
enum { QUERY_OPERAND, KEY_OPERAND, VALUE_OPERAND, POSITION_QUERY_OPERAND, POSITIONS_OPERAND };

// A number lies within per_time * time + per_length * length + [low, high], where `time` is where its
// position starts and `length` is the utterance's, both in samples.
typedef struct {
  double per_time, per_length, low, high;
  double horizon;     // It is known once the utterance is seen to last this many samples past `time`.
  ObstacleKind flaw;  // Why no stream can compute it.
} Bounds;

// The positions from `first` on, counted from where the run in hand would start if nothing looked ahead.
typedef struct {
  int64_t first, count;
} Span;

struct Flow {
  Node *node;
  LIST(Flow *) inputs;
  Size time;     // The size of its time axis, or 0 if it has none.
  int64_t step;  // Samples from one position to the next.
  // It follows from the audio, so each run computes its next positions, once. Any other value is computed
  // where it is needed, at any positions.
  bool is_streamed;
  bool crosses_time;  // It reads other positions than its own.
  Bounds bounds;
  // With crosses_time, position t reads t * step / the operand's step + [reach_low, reach_high], unless it is
  // attention.
  int64_t reach_low, reach_high;
  const Node *rates;  // For a sine or cosine of the position times a table, that table.

  Span span;         // What a run computes.
  int64_t earliest;  // The first position that a run reads.
};

static inline Flow *flow_of(const StreamTrace *trace, const Node *node) {
  return lookup_node(&trace->flows, node);
}
static inline int64_t floor_divide(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0);
}
static inline int64_t round_down(int64_t value, int64_t step) { return floor_divide(value, step) * step; }

// ---- time_axes.c

bool is_time(const StreamTrace *trace, Size size);
int time_axis(const StreamTrace *trace, const Node *value);  // The first, or -1.
// Samples from one position to the next, or 0 if that is no whole number.
int64_t step_of(const SizeTable *sizes, Size time);
// The fewest samples that add a whole number of positions to every formula within `time`.
int64_t period_of(const SizeTable *sizes, Size time);
int64_t common_multiple(int64_t left, int64_t right);
// The fewest samples that give `count` positions. It goes on in steps below 0.
int64_t samples_for(const SizeTable *sizes, Size time, int64_t count);
// The zeros before a convolution's input along an axis, or -1 if they depend on the utterance's length.
int64_t convolution_lead(const Node *convolution, int axis);
int64_t convolution_reach(const Node *convolution, int axis);

// ---- bounds.c

// Sets the bounds of a value that is not streamed, from its inputs'.
void find_bounds(const StreamTrace *trace, Flow *flow);
// Why a stream cannot use the value as data: it has a flaw, or grows without limit.
ObstacleKind obstacle_as_data(const Bounds *bounds);
// Sets the reach of a gather along time, or says why it has none.
ObstacleKind find_gather_reach(const StreamTrace *trace, Flow *gather);

// ---- spans.c

// What a run reads of an operand that has a time axis.
Span span_read(const StreamTrace *trace, const Flow *reader, int index);
// Gives each streamed value its span, for the least look-ahead. Returns how many runs pass before the one
// from which spans are counted.
int64_t place_spans(StreamTrace *trace, int64_t chunk);
