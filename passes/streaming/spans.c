// Decides which positions of each value a run computes.
//
// From the frames back to the audio, each value runs just as far ahead as its readers need. What they read
// before that is its tail. How far the audio then runs ahead of the frames is the model's look-ahead.
#include "passes/streaming/flow.h"

static int64_t end_of(Span span) { return span.first + span.count; }

static Span keys_for(const Attributes *window, Span queries) {
  int64_t first = round_down(queries.first, window->chunk) - window->history;
  int64_t end =
      window->causal ? end_of(queries) : round_down(end_of(queries) - 1, window->chunk) + window->chunk;
  return (Span){first, end - first};
}

Span span_read(const StreamTrace *trace, const Flow *reader, int index) {
  const Node *node = reader->node;
  if (!reader->crosses_time || node->op == OP_SCAN) return reader->span;
  if (node->op == OP_ATTENTION)
    return index == KEY_OPERAND || index == VALUE_OPERAND ? keys_for(&node->attributes, reader->span)
                                                          : reader->span;
  if (index > 0) return reader->span;
  int64_t stride = reader->step / flow_of(trace, operand(node, 0))->step;
  return (Span){reader->span.first * stride + reader->reach_low,
                (reader->span.count - 1) * stride + reader->reach_high - reader->reach_low + 1};
}

static void require(Flow *flow, Span span) {
  flow->span.first = larger(flow->span.first, end_of(span) - flow->span.count);
  flow->earliest = smaller(flow->earliest, span.first);
}

// Until the end is known, a run takes its own last sample for it. So it must reach far enough to show that
// the positions in hand exist, and to settle what is compared with the length.
static void require_audio(const StreamTrace *trace, int64_t end) {
  Flow *audio = trace->audio;
  audio->span.first = larger(audio->span.first, end - audio->span.count);
}

static void require_inputs(const StreamTrace *trace, const Flow *flow) {
  for (int index = 0; index < flow->node->results.count; index++) {
    Flow *stack = flow_of(trace, flow->node->results.items[index]);
    if (stack != NULL) stack->span = flow->span;  // A scan makes all its stacks at once.
  }
  require_audio(trace, samples_for(&trace->module->sizes, flow->time, end_of(flow->span)));
  for (int index = 0; index < flow->inputs.count; index++) {
    Flow *input = flow->inputs.items[index];
    if (input->time == 0) continue;
    Span span = span_read(trace, flow, index);
    if (input->is_streamed)
      require(input, span);
    else if (input->bounds.horizon > 0)
      require_audio(trace, (end_of(span) - 1) * input->step + (int64_t)input->bounds.horizon);
  }
}

// Returns the look-ahead.
static int64_t place_from(const StreamTrace *trace, int64_t chunk, int64_t first_frame) {
  for (int index = 0; index < trace->order.count; index++) {
    Flow *flow = trace->order.items[index];
    flow->span = (Span){INT64_MIN, chunk / flow->step};
    flow->earliest = INT64_MAX;
  }
  require(trace->frames, (Span){first_frame, trace->frames->span.count});
  for (int index = trace->order.count - 1; index >= 0; index--)
    require_inputs(trace, trace->order.items[index]);
  return end_of(trace->audio->span) - first_frame * trace->frames->step;
}

int64_t place_spans(StreamTrace *trace, int64_t chunk) {
  // Attention's chunks are fixed in time, so it matters where among them a run's frames start.
  int64_t best = 0, least = INT64_MAX;
  for (int64_t first = 0; first > -trace->period / trace->frames->step; first--) {
    int64_t look_ahead = place_from(trace, chunk, first);
    if (look_ahead < least) best = first;
    least = smaller(least, look_ahead);
  }
  place_from(trace, chunk, best);
  int64_t early_runs = 0;
  for (int index = 0; index < trace->order.count; index++) {
    Span span = trace->order.items[index]->span;
    early_runs = larger(early_runs, ceil_divide(larger(0, span.first), span.count));
  }
  return early_runs;
}
