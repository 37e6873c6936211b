// A task owns the result's lines along the scattered axis at some of the other indices. It clears them and
// adds the updates in order, so no two threads meet and sums repeat.
#include "codegen/cpu/schedules.h"

// Adds `update` at `position` along the axis, or adds 0 somewhere if that is out of range.
static void add_at(CpuKernel *cpu, Index index, Value position, Value update) {
  Code *code = cpu->code;
  const Node *scatter = cpu->kernel->anchor;
  int axis = (int)scatter->attributes.axis;
  Value is_within =
      compare(code, "ult", position, constant_of(code, INTEGER, (double)size_of(scatter, axis)));
  index.along[axis] =
      convert_integer(code, choose(code, is_within, position, constant_of(code, INTEGER, 0)), OFFSET);
  Value pointer =
      element_pointer(code, stored_pointer(cpu->emitter, 0), dense_strides(&scatter->type), &index);
  update = choose(code, is_within, update, constant_of(code, REAL, 0));
  store_now(code, pointer, plus(code, load_now(code, pointer, REAL, update.lanes), update));
}

static void scatter_lines(CpuKernel *cpu, Index index, int vector_axis) {
  Code *code = cpu->code;
  const Node *scatter = cpu->kernel->anchor;
  const Type *updates = &operand(scatter, 0)->type;
  int axis = (int)scatter->attributes.axis, run = updates->rank - scatter->type.rank + 1;
  index.along[axis] = open_span(code, whole_span(code, size_of(scatter, axis)));
  Value zeros = widen(code, constant_of(code, REAL, 0));
  store_now(code,
            element_pointer(code, stored_pointer(cpu->emitter, 0), dense_strides(&scatter->type), &index),
            zeros);
  close_scope(code);

  Index source = index;
  for (int later = axis + 1; later < scatter->type.rank; later++)
    source.along[later + run - 1] = index.along[later];
  Integers run_axes = integer_range(axis, axis + run);
  unflatten(code, open_span(code, whole_span(code, count_along(updates, run_axes))), updates, run_axes,
            &source);
  Value positions = evaluate(cpu->emitter, operand(scatter, 1), &source);
  Value update = widen(code, evaluate(cpu->emitter, operand(scatter, 0), &source));
  if (!varies(positions)) add_at(cpu, index, positions, update);
  for (int lane = 0; varies(positions) && lane < code->lanes; lane++) {
    Index single = index;
    single.along[vector_axis] = extract_lane(code, index.along[vector_axis], lane);
    Value position = extract_lane(code, positions, lane);
    add_at(cpu, single, position, extract_lane(code, update, lane));
  }
  close_scope(code);
}

void schedule_scatter(CpuKernel *cpu) {
  Code *code = cpu->code;
  const Type *result = &cpu->kernel->domain;
  int scattered = (int)cpu->kernel->anchor->attributes.axis, lanes = 2 * cpu->target->lanes;
  int axis = innermost_axis(result, integer_range(scattered + 1, result->rank));
  Integers others = axes_without(axes_without(all_axes(result), scattered), axis);
  int64_t size = axis_size(result, axis), pieces = ceil_divide(size, lanes);
  Value task = open_tasks(cpu, count_along(result, others) * pieces, element_count(result));
  Span span = piece_of(code, take_digit(code, &task, pieces), lanes, size);
  Index index = origin(code);
  unflatten(code, task, result, others, &index);
  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    scatter_lines(cpu, index, axis);
  }
  close_scope(code);
}

// Adds a piece of each update to its row, or clears that piece.
static void update_rows(CpuKernel *cpu, Index index, int axis, Span span, bool clears) {
  Code *code = cpu->code;
  const Node *node = cpu->kernel->anchor, *updates = operand(node, 2);
  index.along[0] = open_span(code, whole_span(code, size_of(updates, 0)));
  Value row = evaluate(cpu->emitter, operand(node, 1), &index);
  open_guard(code, compare(code, "ult", row, constant_of(code, INTEGER, (double)size_of(node, 0))));
  for (Strips strips = strips_of(span, axis_size(&node->type, axis), working_lanes(cpu->target));
       next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    Index target = index;
    target.along[0] = convert_integer(code, row, OFFSET);
    Value pointer =
        element_pointer(code, stored_pointer(cpu->emitter, 0), dense_strides(&node->type), &target);
    Value update = widen(code, clears ? constant_of(code, REAL, 0) : evaluate(cpu->emitter, updates, &index));
    store_now(code, pointer,
              clears ? update : plus(code, load_now(code, pointer, REAL, code->lanes), update));
  }
  close_scope(code);
  close_scope(code);
}

// The result's memory holds the table already. A task owns a piece of every row.
void schedule_added_rows(CpuKernel *cpu) {
  enum { LONGEST_PIECE = 128 };
  Code *code = cpu->code;
  const Node *node = cpu->kernel->anchor, *updates = operand(node, 2);
  Integers within_row = integer_range(1, node->type.rank);
  int axis = innermost_axis(&node->type, within_row), lanes = working_lanes(cpu->target);
  Integers others = axes_without(within_row, axis);
  int64_t size = axis_size(&node->type, axis), step = even_step(size, LONGEST_PIECE, lanes),
          pieces = ceil_divide(size, step);
  Value task = open_tasks(cpu, count_along(&node->type, others) * pieces, element_count(&updates->type));
  Span span = piece_of(code, take_digit(code, &task, pieces), step, size);
  Index index = origin(code);
  unflatten(code, task, &node->type, others, &index);
  if (node->attributes.clears) update_rows(cpu, index, axis, span, true);
  update_rows(cpu, index, axis, span, false);
  close_scope(code);
}
