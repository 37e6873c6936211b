// Sines and cosines of the absolute position.
//
// After hours, position * rate has no fraction left in an f32. So the angle at which a chunk starts is summed
// from a table, with an item for each digit of the chunk's index, and each item is reduced to one turn in
// double precision. The error is then the same at any time.
#include <math.h>

#include "passes/streaming/run.h"

enum { DIGIT_BITS = 4, DIGIT_VALUES = 1 << DIGIT_BITS, DIGITS = 32 / DIGIT_BITS };

static Node *angles_of_chunk(Run *run, const Node *rates, int64_t positions_per_run) {
  Builder *builder = &run->builder;
  int64_t width = size_of(rates, 0);
  Type type = TENSOR(F32, DIGITS, DIGIT_VALUES, width);
  float *angles = NEW_ARRAY(builder->module->arena, float, element_count(&type)), *next = angles;
  for (int place = 0; place < DIGITS; place++) {
    for (int digit = 0; digit < DIGIT_VALUES; digit++) {
      double position = ldexp((double)(digit * positions_per_run), place * DIGIT_BITS);
      for (int64_t channel = 0; channel < width; channel++)
        *next++ = (float)remainder(position * rates->attributes.data[channel], 2 * M_PI);
    }
  }
  Node *shifts = op_scale(builder, op_iota(builder, TENSOR(I32, DIGITS, width), 0), DIGIT_BITS);
  Node *digits = op_binary(builder, OP_SHIFT_RIGHT, run->chunk_index, shifts);
  digits = op_with_number(builder, OP_REMAINDER, digits, DIGIT_VALUES);
  return op_reduce_sum(builder, op_gather(builder, op_table_of(builder, type, angles), 1, digits),
                       INTEGERS(0));
}

Node *stream_wave(Run *run, const Flow *flow, Span span) {
  Builder *builder = &run->builder;
  int64_t per_run = run->chunk / flow->step;
  Node *rates = window_of(run, flow_of(run->trace, operand(operand(flow->node, 0), 1)), span);
  Node *positions = op_iota(builder, rates->type, time_axis(run->trace, flow->node));
  positions = op_offset(builder, positions, (double)(span.first - run->early_runs * per_run));
  Node *angles = op_multiply(builder, op_convert(builder, positions, F32), rates);
  return op_unary(builder, flow->node->op,
                  op_add(builder, angles, angles_of_chunk(run, flow->rates, per_run)));
}
