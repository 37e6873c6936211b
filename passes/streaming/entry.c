// Builds the entry point for one chunk: each streamed op again, on the spans that it was given.
#include <assert.h>

#include "passes/streaming/run.h"

// In samples. No span may reach further than the first, so that runs past the second are all alike.
enum { FURTHEST_REACH = 1 << 25, LATEST_ORIGIN = 1 << 27 };

static Node *stream_gather(Run *run, const Flow *flow) {
  Node *source = masked_operand(run, flow, 0);
  Node *indices = window_of(run, flow->inputs.items[1], flow->span);
  Node *first = position_in_utterance(run, flow->inputs.items[0], span_read(run->trace, flow, 0).first);
  return op_gather(&run->builder, source, (int)flow->node->attributes.axis,
                   op_subtract(&run->builder, indices, first));
}

// The window stands for the padding along time, so any other axis gets its zeros here.
static Node *stream_convolution(Run *run, const Flow *flow) {
  Builder *builder = &run->builder;
  const Node *node = flow->node;
  Node *input = masked_operand(run, flow, 0);
  for (int axis = 2; axis <= node->attributes.strides.count; axis++) {
    int64_t lead = convolution_lead(node, axis);
    int64_t read = (size_of(node, axis) - 1) * node->attributes.strides.items[axis - 1] +
                   convolution_reach(node, axis) + 1;
    input = op_pad(builder, input, axis, lead, larger(read, lead + size_of(input, axis)));
  }
  return op_convolution(builder, input, window_of(run, flow->inputs.items[1], flow->span),
                        node->attributes.strides, node->attributes.dilations, ALIGN_VALID);
}

static Node **inputs_of(Run *run, const Flow *flow) {
  Node **inputs = NEW_ARRAY(run->builder.module->arena, Node *, flow->inputs.count);
  for (int index = 0; index < flow->inputs.count; index++)
    inputs[index] = window_of(run, flow->inputs.items[index], span_read(run->trace, flow, index));
  return inputs;
}

// If the utterance starts within a run's span, the positions before it, which a scan must leave out. Or NULL.
static Node *rounds_to_skip(Run *run, const Flow *flow) {
  if (flow->span.first % flow->span.count == 0) return NULL;
  Builder *builder = &run->builder;
  Node *before = op_unary(builder, OP_NEGATE, position_in_utterance(run, flow, flow->span.first));
  return op_with_number(builder, OP_MINIMUM, op_with_number(builder, OP_MAXIMUM, before, 0),
                        (double)flow->span.count);
}

// The body stays as it is. The carries go on from the last run's, once the utterance has started.
static Node *stream_scan(Run *run, const Flow *flow) {
  Builder *builder = &run->builder;
  const Node *node = flow->node;
  int carries = (int)node->attributes.count;
  Node **inputs = inputs_of(run, flow), *skipped = rounds_to_skip(run, flow);
  Node **operands = NEW_ARRAY(builder->module->arena, Node *, node->operands.count);
  Node **states = NEW_ARRAY(builder->module->arena, Node *, carries);
  Node *is_fresh =
      op_with_number(builder, OP_LESS_EQUAL, position_in_utterance(run, flow, flow->span.first), 0);
  operands[0] = op_integer(builder, flow->span.count);
  if (skipped != NULL) operands[0] = op_subtract(builder, operands[0], skipped);
  for (int index = 0; index < node->operands.count - 1; index++) {
    Node *value = inputs[index];
    if (index < carries) {
      states[index] = carried_state(run, value->type);
      value = op_select(builder, is_fresh, value, states[index]);
    } else if (skipped != NULL) {
      value = op_dynamic_slice(builder, value, 0, skipped, flow->span.count);
    }
    operands[1 + index] = value;
  }
  Node *scan = copy_for_span(run, flow, inputs, flow->span.count);
  if (builder->module->failed) return scan;
  scan->operands.items = operands;
  scan->operands.capacity = scan->operands.count;
  for (int index = 0; index < carries; index++)
    op_assign(builder, states[index]->attributes.name, scan->results.items[index]);
  return scan;
}

static Node *stream_stack(Run *run, const Flow *flow) {
  Node *scan = lookup_node(&run->current, flow->node->owner);
  Node *stack = copy_for_span(run, flow, &scan, flow->span.count), *skipped = rounds_to_skip(run, flow);
  if (skipped == NULL) return stack;
  return op_dynamic_slice(&run->builder, stack, 0, op_unary(&run->builder, OP_NEGATE, skipped),
                          flow->span.count);
}

static Node *stream_value(Run *run, const Flow *flow) {
  const Node *node = flow->node;
  if (node->op == OP_RESULT) return stream_stack(run, flow);
  if (!flow->crosses_time || node->op == OP_RESHAPE)
    return copy_for_span(run, flow, inputs_of(run, flow), flow->span.count);
  switch (node->op) {
    case OP_GATHER: return stream_gather(run, flow);
    case OP_CONVOLUTION: return stream_convolution(run, flow);
    case OP_ATTENTION: return stream_attention(run, flow);
    case OP_SCAN: return stream_scan(run, flow);
    default: break;
  }
  assert(node->op == OP_SLICE || node->op == OP_PAD);
  Node *copy = copy_for_span(run, flow, (Node *[]){masked_operand(run, flow, 0)}, flow->span.count);
  copy->attributes.starts.items[time_axis(run->trace, node)] = 0;
  return copy;
}

static void add_inputs(Run *run) {
  Builder *builder = &run->builder;
  const Flow *audio = run->trace->audio;
  Node *samples = op_parameter(builder, "samples", TENSOR(F32, run->chunk));
  map_node(&run->current, audio->node, op_reshape(builder, samples, 0, 0, INTEGERS(1)));
  run->chunk_index = op_parameter(builder, "chunk_index", SCALAR(I32));
  Node *count = op_parameter(builder, "sample_count", SCALAR(I32));
  int64_t latest = LATEST_ORIGIN / run->chunk;
  run->origin = op_offset(builder, op_with_number(builder, OP_MINIMUM, run->chunk_index, (double)latest),
                          (double)-run->early_runs);
  Node *length = op_add(builder, count, position_in_utterance(run, audio, audio->span.first));
  run->length = op_with_number(builder, OP_MAXIMUM, length, 0);
}

static void add_outputs(Run *run) {
  Builder *builder = &run->builder;
  const Flow *frames = run->trace->frames;
  op_output(builder, "frames", op_reshape(builder, window_of(run, frames, frames->span), 0, 1, NO_INTEGERS));
  Node *first = position_in_utterance(run, frames, frames->span.first);
  op_output(builder, "frame_count", op_subtract(builder, length_of(run, frames->time), first));
}

static bool check_reach(const StreamTrace *trace, const Flow *flow, int64_t samples) {
  return samples <= FURTHEST_REACH ||
         node_error(trace->module, flow->node, "a stream's chunks and windows can span at most %d samples",
                    FURTHEST_REACH);
}

static bool check_spans(const StreamTrace *trace) {
  for (int index = trace->order.count - 1; index >= 0; index--) {
    const Flow *flow = trace->order.items[index];
    if (!check_reach(trace, flow, larger(-flow->earliest, flow->span.first + flow->span.count) * flow->step))
      return false;
  }
  return true;
}

StreamTiming add_stream_entry(StreamTrace *trace, int64_t chunk) {
  assert(trace->obstacles.count == 0 && chunk > 0 && chunk % trace->period == 0);
  Module *module = trace->module;
  if (!check_reach(trace, trace->audio, chunk)) return (StreamTiming){0};
  NodeMap empty = {.arena = module->arena};
  Run run = {.trace = trace,
             .chunk = chunk,
             .early_runs = place_spans(trace, chunk),
             .current = empty,
             .with_tail = empty,
             .copies = {.arena = module->arena},
             .operands = empty};
  if (!check_spans(trace)) return (StreamTiming){0};
  run.builder = builder_at_end(module, add_entry(module, "stream", -1));
  add_inputs(&run);
  for (int index = 0; index < trace->order.count && !module->failed; index++) {
    const Flow *flow = trace->order.items[index];
    run.builder.scope = flow->node->scope;
    run.builder.location = flow->node->location;
    if (flow != trace->audio) map_node(&run.current, flow->node, stream_value(&run, flow));
  }
  if (!module->failed) add_outputs(&run);

  Span samples = trace->audio->span, frames = trace->frames->span;
  return (StreamTiming){.sample_lead = run.early_runs * chunk - samples.first,
                        .frame_lead = run.early_runs * frames.count - frames.first,
                        .look_ahead = samples.first + chunk - frames.first * trace->frames->step};
}
