// Bounds on the arithmetic of positions and lengths.
//
// Shifts, frames, pooling and mirrored ends are all plain gathers, so how far they reach has to be read from
// their indices. Each index is bounded by a line in its position and the utterance's length. A comparison of
// two such lines is settled either soon after the start or some way before the end, and then a stream can
// make it.
#include <math.h>

#include "passes/streaming/flow.h"

static const double slack = 1e-6;  // Bounds are fractions of small integers, in rounded arithmetic.

static bool is_zero(double slope) { return fabs(slope) < 1e-13; }
static bool grows(const Bounds *bounds) { return !is_zero(bounds->per_time) || !is_zero(bounds->per_length); }
static bool is_constant(const Bounds *bounds) { return !grows(bounds) && bounds->low == bounds->high; }

static Bounds between(double low, double high) { return (Bounds){.low = low, .high = high}; }

static Bounds scaled(Bounds bounds, double factor) {
  if (factor == 0) return between(0, 0);
  double ends[] = {bounds.low * factor, bounds.high * factor};
  return (Bounds){.per_time = bounds.per_time * factor,
                  .per_length = bounds.per_length * factor,
                  .low = ends[factor < 0],
                  .high = ends[factor > 0]};
}

static Bounds sum(Bounds left, Bounds right) {
  return (Bounds){.per_time = left.per_time + right.per_time,
                  .per_length = left.per_length + right.per_length,
                  .low = left.low + right.low,
                  .high = left.high + right.high};
}

static bool is_never_negative(const Bounds *bounds) {
  return bounds->per_time >= 0 && bounds->per_length >= 0 && bounds->low >= 0;
}

ObstacleKind obstacle_as_data(const Bounds *bounds) {
  if (bounds->flaw != OBSTACLE_NONE) return bounds->flaw;
  if (!is_zero(bounds->per_length)) return OBSTACLE_ALIGNMENT;
  return is_zero(bounds->per_time) ? OBSTACLE_NONE : OBSTACLE_UNKNOWN;
}

static Bounds unbounded(const Flow *flow) {
  Bounds bounds = between(-INFINITY, INFINITY);
  for (int index = 0; index < flow->inputs.count && bounds.flaw == OBSTACLE_NONE; index++)
    bounds.flaw = obstacle_as_data(&flow->inputs.items[index]->bounds);
  return bounds;
}

static Bounds quotient(const Flow *flow, Bounds value, double divisor) {
  if (!grows(&value)) return between(trunc(value.low / divisor), trunc(value.high / divisor));
  if (!is_zero(value.per_time)) return unbounded(flow);
  return scaled(sum(value, between(1 - divisor, is_never_negative(&value) ? 0 : divisor - 1)), 1 / divisor);
}

// A maximum, a minimum or a comparison.
static Bounds contest(const StreamTrace *trace, const Flow *flow, Bounds left, Bounds right) {
  Opcode op = flow->node->op;
  bool chooses = op == OP_MAXIMUM || op == OP_MINIMUM;
  Bounds gap = sum(left, scaled(right, -1)), result = between(0, 1);
  if (!grows(&gap)) {
    if (!chooses) return result;
    double (*pick)(double, double) = op == OP_MAXIMUM ? fmax : fmin;
    return (Bounds){left.per_time, left.per_length, pick(left.low, right.low), pick(left.high, right.high), 0,
                    OBSTACLE_NONE};
  }
  // From here on, `left` is the larger one in the middle of a long utterance.
  if ((is_zero(gap.per_length) ? gap.per_time : gap.per_length) < 0) return contest(trace, flow, right, left);
  double least_gap = gap.low;
  bool is_near_end = is_zero(gap.per_time + gap.per_length);
  if (is_near_end) {
    const SizeTable *sizes = &trace->module->sizes;
    least_gap += gap.per_length * (double)(samples_for(sizes, flow->time, 1) - period_of(sizes, flow->time));
  } else if (!is_zero(gap.per_length) && (op != OP_MAXIMUM || !is_zero(gap.per_time))) {
    return unbounded(flow);
  }
  if (op == OP_MAXIMUM) result = sum(left, between(0, fmax(0, -least_gap)));
  if (op == OP_MINIMUM) result = sum(right, between(fmin(0, least_gap), 0));
  if (is_near_end) result.horizon = floor(-gap.low / gap.per_length + slack) + 1;
  if (is_near_end && !isfinite(result.horizon)) return unbounded(flow);
  return result;
}

static Bounds binary_bounds(const StreamTrace *trace, const Flow *flow) {
  Bounds left = flow->inputs.items[0]->bounds, right = flow->inputs.items[1]->bounds;
  bool is_divisor = is_constant(&right) && right.low > 0;
  switch (flow->node->op) {
    case OP_ADD: return sum(left, right);
    case OP_SUBTRACT: return sum(left, scaled(right, -1));
    case OP_MULTIPLY:
      if (is_constant(&left)) return scaled(right, left.low);
      return is_constant(&right) ? scaled(left, right.low) : unbounded(flow);
    case OP_DIVIDE: return is_divisor ? quotient(flow, left, right.low) : unbounded(flow);
    case OP_REMAINDER: {
      Bounds rest = unbounded(flow);
      if (!is_divisor) return rest;
      rest.high = right.low - 1;
      rest.low = is_never_negative(&left) ? 0 : -rest.high;
      return rest;
    }
    case OP_MAXIMUM:
    case OP_MINIMUM:
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_EQUAL: return contest(trace, flow, left, right);
    default: return unbounded(flow);
  }
}

static Bounds leaf_bounds(const StreamTrace *trace, const Flow *flow) {
  const Node *node = flow->node;
  if (is_splat(node)) return between(node->attributes.value, node->attributes.value);
  if (node->op == OP_PARAMETER && same_string(node->attributes.name, "sample_counts"))
    return (Bounds){.per_length = 1};
  Bounds bounds = between(-INFINITY, INFINITY);
  if (node->op == OP_IOTA) {
    Size size = size_of(node, (int)node->attributes.axis);
    if (is_time(trace, size)) return (Bounds){.per_time = 1 / (double)flow->step};
    return between(0, is_symbolic(size) ? 0 : (double)size - 1);
  }
  if (node->op == OP_EXTENT && is_time(trace, node->attributes.size)) bounds.flaw = OBSTACLE_ALIGNMENT;
  if (node->op == OP_PARAMETER && !same_string(node->attributes.name, "row_count"))
    bounds.flaw = OBSTACLE_UNKNOWN;
  return bounds;
}

// For a sine or cosine of position * rates, with a rate for each index of the last axis: their table.
static const Node *rates_of_wave(const StreamTrace *trace, const Flow *flow) {
  const Node *wave = flow->node;
  if ((wave->op != OP_SIN && wave->op != OP_COS) || operand(wave, 0)->op != OP_MULTIPLY) return NULL;
  const Bounds *position = &flow_of(trace, operand(operand(wave, 0), 0))->bounds;
  const Node *rates = operand(operand(wave, 0), 1);
  bool is_position = position->flaw == OBSTACLE_NONE && is_zero(position->per_length) &&
                     is_zero(position->per_time * (double)flow->step - 1) && position->low == 0 &&
                     position->high == 0;
  if (!is_position || rates->op != OP_BROADCAST ||
      !same_integers(rates->attributes.axes, INTEGERS(wave->type.rank - 1)))
    return NULL;
  return operand(rates, 0)->attributes.data != NULL ? operand(rates, 0) : NULL;
}

static Bounds own_bounds(const StreamTrace *trace, const Flow *flow) {
  const Node *node = flow->node;
  if (flow->inputs.count == 0) return leaf_bounds(trace, flow);
  const Flow *first = flow->inputs.items[0];
  switch (node->op) {
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_RESHAPE:
    case OP_MARK_PADDING:
    case OP_FILL_PADDING: return first->bounds;
    case OP_CONVERT: return node->type.element == F32 ? first->bounds : unbounded(flow);
    case OP_NEGATE: return scaled(first->bounds, -1);
    default: break;
  }
  bool is_binary = has_trait(node, ELEMENTWISE) && flow->inputs.count == 2;
  return is_binary && first->node->type.element == I32 ? binary_bounds(trace, flow) : unbounded(flow);
}

void find_bounds(const StreamTrace *trace, Flow *flow) {
  flow->rates = rates_of_wave(trace, flow);
  if (flow->rates != NULL) {
    flow->bounds = between(-1, 1);
    return;
  }
  Bounds bounds = own_bounds(trace, flow);
  for (int index = 0; index < flow->inputs.count; index++) {
    const Bounds *input = &flow->inputs.items[index]->bounds;
    bounds.horizon = fmax(bounds.horizon, input->horizon);
    if (bounds.flaw == OBSTACLE_NONE) bounds.flaw = input->flaw;
  }
  // Some windows lie in the same place whatever the length that their formula mentions.
  flow->bounds = is_constant(&bounds) ? between(bounds.low, bounds.high) : bounds;
}

ObstacleKind find_gather_reach(const StreamTrace *trace, Flow *gather) {
  const Flow *source = flow_of(trace, operand(gather->node, 0));
  const Bounds *indices = &flow_of(trace, operand(gather->node, 1))->bounds;
  if (indices->flaw != OBSTACLE_NONE) return indices->flaw;
  if (!is_zero(indices->per_length)) return indices->per_time < 0 ? OBSTACLE_REVERSAL : OBSTACLE_ALIGNMENT;
  if (!is_zero(indices->per_time * (double)source->step - 1) || !isfinite(indices->high - indices->low))
    return OBSTACLE_UNKNOWN;
  gather->reach_low = (int64_t)ceil(indices->low - slack);
  gather->reach_high = (int64_t)floor(indices->high + slack);
  return OBSTACLE_NONE;
}
