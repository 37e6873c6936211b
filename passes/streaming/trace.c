// Finds the values that follow from the audio, how far each op reaches along time, and what cannot stream.
#include <assert.h>
#include <math.h>

#include "ir/rewrite.h"
#include "passes/streaming/flow.h"

static Flow *trace_value(StreamTrace *trace, Node *node);

// A stream builds its own rounds and positions, and takes no gradient.
static bool is_input(const Flow *flow, int index) {
  switch (flow->node->op) {
    case OP_GATHER: return index < 2;
    case OP_SCAN: return index > 0 || flow->time == 0;
    case OP_ATTENTION: return index != POSITIONS_OPERAND || flow->time == 0;
    default: return true;
  }
}

static void trace_inputs(StreamTrace *trace, Flow *flow) {
  Node *node = flow->node;
  NodeList inputs = {0}, captured = captured_values(trace->module, node);
  Arena *arena = trace->module->arena;
  if (node->op == OP_RESULT) APPEND(arena, inputs, node->owner);
  for (int index = 0; index < node->operands.count; index++)
    if (is_input(flow, index)) APPEND(arena, inputs, operand(node, index));
  for (int index = 0; index < captured.count; index++) APPEND(arena, inputs, captured.items[index]);
  for (int index = 0; index < inputs.count; index++)
    APPEND(arena, flow->inputs, trace_value(trace, inputs.items[index]));
}

static bool crosses_time(const StreamTrace *trace, const Flow *flow) {
  const Node *node = flow->node;
  const Attributes *attributes = &node->attributes;
  int axis = node->operands.count > 0 ? time_axis(trace, operand(node, 0)) : -1;
  switch (node->op) {
    case OP_SCAN: return flow->time != 0;
    case OP_CONVOLUTION:
    case OP_ATTENTION: return axis > 0;
    case OP_GATHER: return axis == attributes->axis;
    case OP_RESHAPE: return axis >= attributes->axis && axis < attributes->axis + attributes->count;
    case OP_SLICE:
    case OP_PAD:
      return axis >= 0 &&
             (attributes->starts.items[axis] != 0 || size_of(operand(node, 0), axis) != flow->time);
    default: return false;
  }
}

static ObstacleKind check_attention(StreamTrace *trace, const Flow *flow) {
  const Attributes *window = &flow->node->attributes;
  if (window->chunk <= 0) return window->causal ? OBSTACLE_ENDLESS_PAST : OBSTACLE_FULL_ATTENTION;
  if (window->history < 0) return OBSTACLE_ENDLESS_PAST;
  trace->period = common_multiple(trace->period, window->chunk * flow->step);
  return window->value > 0 ? OBSTACLE_UNKNOWN : OBSTACLE_NONE;
}

// Only its sequences may change with time.
static ObstacleKind check_scan(const Flow *flow) {
  const Node *scan = flow->node;
  for (int index = 0; index < flow->inputs.count; index++) {
    bool is_sequence = index >= scan->attributes.count && index < scan->operands.count - 1;
    if (!is_sequence && flow->inputs.items[index]->time != 0) return OBSTACLE_UNKNOWN;
  }
  return scan->attributes.reverse ? OBSTACLE_REVERSAL : OBSTACLE_NONE;
}

static ObstacleKind find_reach(StreamTrace *trace, Flow *flow) {
  const Node *node = flow->node;
  if (node->op == OP_SCAN) return check_scan(flow);
  const Flow *source = flow->inputs.items[0];
  int axis = time_axis(trace, source->node);
  if (source->step == 0 || flow->step % source->step != 0 || time_axis(trace, node) != axis)
    return OBSTACLE_UNKNOWN;
  switch (node->op) {
    case OP_GATHER: return find_gather_reach(trace, flow);
    case OP_ATTENTION: return axis == 1 ? check_attention(trace, flow) : OBSTACLE_UNKNOWN;
    case OP_CONVOLUTION:
      if (axis != 1) return OBSTACLE_UNKNOWN;
      flow->reach_low = -convolution_lead(node, axis);
      flow->reach_high = flow->reach_low + convolution_reach(node, axis);
      return flow->reach_low > 0 ? OBSTACLE_ALIGNMENT : OBSTACLE_NONE;
    case OP_RESHAPE:
      flow->reach_high = flow->step / source->step - 1;
      return axis == node->attributes.axis ? OBSTACLE_NONE : OBSTACLE_UNKNOWN;
    default:
      flow->reach_low = flow->reach_high =
          node->attributes.starts.items[axis] * (node->op == OP_PAD ? -1 : 1);
      return flow->step == source->step ? OBSTACLE_NONE : OBSTACLE_UNKNOWN;
  }
}

static ObstacleKind check_time(StreamTrace *trace, Flow *flow) {
  const Node *node = flow->node;
  int time_axes = 0;
  for (int axis = 0; axis < node->type.rank; axis++) time_axes += is_time(trace, size_of(node, axis));
  bool reads_time = false;
  for (int index = 0; index < flow->inputs.count; index++) reads_time |= flow->inputs.items[index]->time != 0;
  if (flow->time == 0) return reads_time ? OBSTACLE_SUMMARY : OBSTACLE_NONE;
  if (flow->step == 0 || time_axes > 1 || node->op == OP_SCATTER || node->op == OP_ADD_ROWS ||
      node->op == OP_RANDOM || (node->op == OP_RESULT && !flow->inputs.items[0]->crosses_time))
    return OBSTACLE_UNKNOWN;
  trace->period = common_multiple(trace->period, period_of(&trace->module->sizes, flow->time));
  if (flow->crosses_time) return find_reach(trace, flow);
  for (int index = 0; index < flow->inputs.count; index++)
    if (flow->inputs.items[index]->time != 0 && flow->inputs.items[index]->time != flow->time)
      return OBSTACLE_UNKNOWN;
  return OBSTACLE_NONE;
}

static ObstacleKind check_data(const Flow *flow) {
  int count = flow->node->op == OP_GATHER && flow->crosses_time ? 1 : flow->inputs.count;
  ObstacleKind kind = OBSTACLE_NONE;
  for (int index = 0; index < count && kind == OBSTACLE_NONE; index++)
    kind = obstacle_as_data(&flow->inputs.items[index]->bounds);
  return kind;
}

static Flow *add_flow(StreamTrace *trace, Node *node, Size time) {
  Flow *flow = NEW(trace->module->arena, Flow);
  *flow = (Flow){.node = node, .time = time, .bounds = {.low = -INFINITY, .high = INFINITY}};
  if (time != 0) flow->step = step_of(&trace->module->sizes, time);
  map_node(&trace->flows, node, flow);
  return flow;
}

static Flow *trace_value(StreamTrace *trace, Node *node) {
  if (flow_of(trace, node) != NULL) return flow_of(trace, node);
  int axis = time_axis(trace, node);
  Size time = axis >= 0 ? size_of(node, axis) : node->op == OP_SCAN ? node->attributes.size : 0;
  Flow *flow = add_flow(trace, node, is_time(trace, time) ? time : 0);
  trace_inputs(trace, flow);
  flow->is_streamed = flow->crosses_time = crosses_time(trace, flow);
  for (int index = 0; index < flow->inputs.count; index++)
    flow->is_streamed |= flow->inputs.items[index]->is_streamed;

  ObstacleKind kind = check_time(trace, flow);
  // What is streamed and has no time axis follows from a summary, which is an obstacle already.
  if (kind == OBSTACLE_NONE && flow->is_streamed && flow->time != 0) kind = check_data(flow);
  if (kind != OBSTACLE_NONE) APPEND(trace->module->arena, trace->obstacles, (Obstacle){kind, node});
  if (flow->is_streamed)
    APPEND(trace->module->arena, trace->order, flow);
  else if (kind == OBSTACLE_NONE)
    find_bounds(trace, flow);
  return flow;
}

static Node *find_named(const Region *region, Opcode op, const char *name) {
  FOR_EACH_NODE (node, region) {
    if (node->op == op && same_string(node->attributes.name, name)) return node;
  }
  return NULL;
}

StreamTrace *trace_stream(Module *module, const char *entry, const char *output) {
  StreamTrace *trace = NEW(module->arena, StreamTrace);
  *trace = (StreamTrace){.module = module, .period = 1, .flows = {.arena = module->arena}};
  const Region *body = find_entry(module, entry, -1)->body;
  Node *audio = find_named(body, OP_PARAMETER, "audio"), *frames = find_named(body, OP_OUTPUT, output);
  assert(audio != NULL && frames != NULL);
  trace->audio = add_flow(trace, audio, size_of(audio, 1));
  trace->audio->is_streamed = true;
  APPEND(module->arena, trace->order, trace->audio);
  trace->frames = trace_value(trace, operand(frames, 0));
  if (trace->obstacles.count == 0 &&
      (!trace->frames->is_streamed || time_axis(trace, trace->frames->node) != 1))
    APPEND(module->arena, trace->obstacles, (Obstacle){OBSTACLE_UNKNOWN, frames});
  return trace;
}
