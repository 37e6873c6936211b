// Reductions. Each element of a result belongs to one task, and its terms are combined in an order that the
// shape alone decides.
#include "codegen/cpu/schedules.h"
#include "codegen/reductions.h"

enum { ENOUGH_TASKS = 64 };

static void take_terms(Totals *totals, const Index *index) {
  accumulate(totals, index);
  emit_stores(totals->emitter, totals->domain, index);
}

static void finish_totals(const Totals *totals, const Index *index, bool combines_lanes) {
  for (int number = 0; number < totals->count; number++) {
    const Node *reduction = totals->reductions[number];
    Value total = read_total(totals, number);
    provide(totals->emitter, reduction,
            combines_lanes ? combine_lanes(totals->emitter->code, reduction, total) : total);
  }
  store_results(totals, index);
}

// Vectors run along a reduced axis. They are two registers wide, so that two additions are in flight.
static void reduce_rows(CpuKernel *cpu, Totals *totals, int axis) {
  Code *code = cpu->code;
  const Type *domain = totals->domain;
  int64_t size = axis_size(domain, axis);
  int lanes = 2 * cpu->target->lanes;
  while (lanes > size) lanes /= 2;
  Integers others = axes_without(totals->reduced, axis);
  Index index = origin(code);
  unflatten(code, open_tasks(cpu, count_along(domain, totals->kept), element_count(domain)), domain,
            totals->kept, &index);
  start_totals(totals, lanes);
  unflatten(code, open_span(code, whole_span(code, count_along(domain, others))), domain, others, &index);
  for (Strips strips = strips_of(whole_span(code, size), size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    take_terms(totals, &index);
  }
  close_scope(code);
  finish_totals(totals, &index, true);
  close_scope(code);
}

// Vectors run along a kept axis, so each lane has a total of its own.
static void reduce_columns(CpuKernel *cpu, Totals *totals, int axis) {
  Code *code = cpu->code;
  const Type *domain = totals->domain;
  int64_t size = axis_size(domain, axis);
  int lanes = cpu->target->lanes * (totals->count > 1 ? 2 : 4);
  Integers others = axes_without(totals->kept, axis);
  Index index = origin(code);
  // Where there are rows enough to share out, a task takes a whole one.
  int64_t rows = count_along(domain, others), step = rows >= ENOUGH_TASKS ? size : lanes,
          pieces = ceil_divide(size, step);
  Value task = open_tasks(cpu, rows * pieces, element_count(domain));
  Span span = piece_of(code, take_digit(code, &task, pieces), step, size);
  unflatten(code, task, domain, others, &index);
  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    start_totals(totals, code->lanes);
    unflatten(code, open_span(code, whole_span(code, count_along(domain, totals->reduced))), domain,
              totals->reduced, &index);
    take_terms(totals, &index);
    close_scope(code);
    finish_totals(totals, &index, false);
  }
  close_scope(code);
}

void schedule_reduction(CpuKernel *cpu) {
  Totals totals = totals_of(cpu->emitter, 0);
  int axis = innermost_axis(totals.domain, all_axes(totals.domain));
  (contains(totals.kept, axis) ? reduce_columns : reduce_rows)(cpu, &totals, axis);
}
