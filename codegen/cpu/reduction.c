// Reductions. Each element of a result belongs to one task, and its terms are combined in an order that the
// shape alone decides.
#include "codegen/cpu/tile.h"
#include "codegen/reductions.h"

enum { ENOUGH_TASKS = 64, MOST_LINES = 16, FEWEST_STREAMS = 4, FEWEST_ELEMENTS_TO_STREAM = 1 << 16 };
enum { SHORTEST_LINE = 32, LONGEST_LINE = 1024 };  // Multiples of any target's vectors in hand.

static void take_terms(Totals *totals, const Index *index) {
  accumulate(totals, index);
  emit_stores(totals->emitter, totals->domain, index);
}

// One branch skips a masked term, such as a tap beyond a convolution's input, where masks would take an
// instruction for every vector.
static void take_unmasked_terms(Totals *totals, const Index *index) {
  Code *code = totals->emitter->code;
  const Node *sum = totals->reductions[0];
  if (totals->count > 1 || sum->op != OP_REDUCE_SUM) {
    take_terms(totals, index);
    return;
  }
  Value is_there = NO_VALUE;
  Value total =
      evaluate_unmasked_sum(totals->emitter, operand(sum, 0), index, read_total(totals, 0), &is_there);
  if (is_there.id != 0) open_if(code, is_there);
  store_now(code, totals->totals[0], total);
  if (is_there.id != 0) close_scope(code);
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

// Opens the tasks: pieces of the result's lines along `axis`, as long as still gives `wanted_tasks`, from
// `line_step` lines each.
static Span open_columns(CpuKernel *cpu, const Totals *totals, int axis, int64_t unit, int64_t wanted_tasks,
                         int64_t line_step, Span *lines) {
  int64_t size = axis_size(totals->domain, axis), count = count_along(totals->domain, totals->kept) / size;
  int64_t groups = ceil_divide(count, line_step);
  int64_t step =
      even_step(size, smaller(LONGEST_LINE, ceil_divide(size, ceil_divide(wanted_tasks, groups))), unit);
  int64_t pieces = ceil_divide(size, step);
  Value task = open_tasks(cpu, groups * pieces, element_count(totals->domain));
  Span span = piece_of(cpu->code, take_digit(cpu->code, &task, pieces), step, size);
  *lines = piece_of(cpu->code, task, line_step, count);
  return span;
}

static void open_terms(const Totals *totals, Index *index) {
  Code *code = totals->emitter->code;
  Value term = open_span(code, whole_span(code, count_along(totals->domain, totals->reduced)));
  unflatten(code, term, totals->domain, totals->reduced, index);
}

// Vectors run along a kept axis, so each lane has a total of its own, in a register. Neighbouring lines of a
// convolution share most of their terms, so a strip goes through several while those are in the first cache.
static void reduce_columns(CpuKernel *cpu, Totals *totals, int axis) {
  Code *code = cpu->code;
  const Type *domain = totals->domain;
  int64_t size = axis_size(domain, axis);
  int lanes = cpu->target->lanes * (totals->count > 1 ? 2 : 8);
  Index index = origin(code);
  int64_t line_step = larger(1, smaller(MOST_LINES, count_along(domain, totals->kept) / size / ENOUGH_TASKS));
  Span lines, span = open_columns(cpu, totals, axis, lanes, ENOUGH_TASKS, line_step, &lines);
  Strips strips = strips_of(span, size, lanes);
  strips.has_even_tails = element_count(domain) >= FEWEST_ELEMENTS_TO_STREAM;
  while (next_strip(code, &strips)) {
    index.along[axis] = strips.position;
    Value line = line_step > 1 ? open_span(code, lines) : lines.begin;
    unflatten(code, line, domain, axes_without(totals->kept, axis), &index);
    start_totals(totals, code->lanes);
    open_terms(totals, &index);
    take_unmasked_terms(totals, &index);
    close_scope(code);
    finish_totals(totals, &index, false);
    if (line_step > 1) close_scope(code);
  }
  close_scope(code);
}

static void point_totals(Totals *totals, Value lines, int64_t pitch, Value position) {
  Code *code = totals->emitter->code;
  totals->lanes = code->lanes;
  for (int number = 0; number < totals->count; number++)
    totals->totals[number] = advance(code, advance_by(code, lines, number * pitch), position);
}

// The same sums with the totals in scratch, so that memory is read in its own order.
static void stream_columns(CpuKernel *cpu, Totals *totals, int axis) {
  Code *code = cpu->code;
  int64_t size = axis_size(totals->domain, axis), pitch = pitch_for(smaller(size, LONGEST_LINE));
  int lanes = working_lanes(cpu->target);
  Index index = origin(code);
  Span own, span = open_columns(cpu, totals, axis, SHORTEST_LINE, FEWEST_STREAMS, 1, &own);
  unflatten(code, own.begin, totals->domain, axes_without(totals->kept, axis), &index);
  Value lines =
      advance(code, claim_scratch(cpu, totals->count * pitch), times_constant(code, span.begin, -1));
  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    point_totals(totals, lines, pitch, strips.position);
    clear_totals(totals);
  }
  open_terms(totals, &index);
  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    point_totals(totals, lines, pitch, strips.position);
    take_terms(totals, &index);
  }
  close_scope(code);
  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    point_totals(totals, lines, pitch, strips.position);
    finish_totals(totals, &index, false);
  }
  close_scope(code);
}

// Whether a large tensor is read once through, unlike the windows of a depthwise convolution.
static bool streams_memory(const Kernel *kernel) {
  int64_t elements = element_count(&kernel->domain), largest = 0;
  for (int index = 0; index < kernel->loads.count; index++)
    largest = larger(largest, element_count(&kernel->loads.items[index].value->type));
  return elements >= FEWEST_ELEMENTS_TO_STREAM && 2 * largest >= elements;
}

void schedule_reduction(CpuKernel *cpu) {
  Totals totals = totals_of(cpu->emitter, 0);
  int axis = innermost_axis(totals.domain, all_axes(totals.domain));
  if (!contains(totals.kept, axis))
    reduce_rows(cpu, &totals, axis);
  else if (streams_memory(cpu->kernel) && axis_size(totals.domain, axis) > SHORTEST_LINE)
    stream_columns(cpu, &totals, axis);
  else
    reduce_columns(cpu, &totals, axis);
}
