// Reductions. Each element of a result belongs to one task, and its terms are combined in an order that the
// shape alone decides.
#include "codegen/cpu/schedules.h"
#include "ir/ops.h"

enum { MOST_LANES = 64, ENOUGH_TASKS = 64 };

typedef struct {
  CpuKernel *cpu;
  const Type *domain;
  Integers reduced, kept;
  int count;
  const Node *reductions[MAX_KERNEL_ARGUMENTS];
  Value totals[MAX_KERNEL_ARGUMENTS];  // Variables of `lanes` lanes.
  int lanes;
} Reducer;

static Kind kind_of(const Node *reduction) { return (Kind)reduction->type.element; }

static Value neutral(Code *code, const Node *reduction) {
  return constant_of(code, kind_of(reduction),
                     reduction->op == OP_REDUCE_SUM ? 0 : lowest_value(reduction->type.element));
}

static Value combine(Code *code, const Node *reduction, Value total, Value term) {
  return reduction->op == OP_REDUCE_SUM ? plus(code, total, term) : greatest(code, total, term);
}

static void start_totals(Reducer *reducer, int lanes) {
  Code *code = reducer->cpu->code;
  reducer->lanes = code->lanes = lanes;
  for (int number = 0; number < reducer->count; number++) {
    reducer->totals[number] = new_variable(code, kind_of(reducer->reductions[number]), lanes);
    store_now(code, reducer->totals[number], widen(code, neutral(code, reducer->reductions[number])));
  }
}

// A row's narrow tail, filled out with the neutral value.
static Value fill_lanes(Code *code, const Node *reduction, Value term, int lanes) {
  int narrow = code->lanes, picks[MOST_LANES];
  for (int lane = 0; lane < lanes; lane++) picks[lane] = (int)smaller(lane, narrow);
  if (narrow > 1) {
    term = widen(code, term);
    return shuffle(code, term, widen(code, neutral(code, reduction)), lanes, picks);
  }
  code->lanes = lanes;
  Value filler = widen(code, neutral(code, reduction));
  code->lanes = narrow;
  return write_pure(code, term.kind, lanes, "vector.insert $0, $1[0] : #0 into #r", VALUES(term, filler));
}

static void accumulate(Reducer *reducer, const Index *index) {
  Code *code = reducer->cpu->code;
  Emitter *emitter = reducer->cpu->emitter;
  for (int number = 0; number < reducer->count; number++) {
    const Node *reduction = reducer->reductions[number], *source = operand(reduction, 0);
    Value total = load_now(code, reducer->totals[number], kind_of(reduction), reducer->lanes);
    if (code->lanes < reducer->lanes)
      total = combine(code, reduction, total,
                      fill_lanes(code, reduction, evaluate(emitter, source, index), reducer->lanes));
    else if (reduction->op == OP_REDUCE_SUM)
      total = evaluate_sum(emitter, source, index, total);
    else
      total = combine(code, reduction, total, evaluate(emitter, source, index));
    store_now(code, reducer->totals[number], total);
  }
  emit_stores(emitter, reducer->domain, index);
}

static Value combine_lanes(Code *code, const Node *reduction, Value total) {
  while (total.lanes > 2) {
    int half = total.lanes / 2, picks[MOST_LANES] = {0};
    for (int lane = 0; lane < total.lanes; lane++) picks[lane] = lane;
    Value low = shuffle(code, total, total, half, picks);
    total = combine(code, reduction, low, shuffle(code, total, total, half, picks + half));
  }
  Value first = extract_lane(code, total, 0);
  return total.lanes == 1 ? first : combine(code, reduction, first, extract_lane(code, total, 1));
}

static void store_results(Reducer *reducer, const Index *index, bool combines_lanes) {
  Code *code = reducer->cpu->code;
  for (int number = 0; number < reducer->count; number++) {
    const Node *reduction = reducer->reductions[number];
    Value total = load_now(code, reducer->totals[number], kind_of(reduction), reducer->lanes);
    provide(reducer->cpu->emitter, reduction, combines_lanes ? combine_lanes(code, reduction, total) : total);
  }
  Index result = origin(code);
  for (int axis = 0; axis < reducer->kept.count; axis++)
    result.along[axis] = index->along[reducer->kept.items[axis]];
  emit_stores(reducer->cpu->emitter, &reducer->reductions[0]->type, &result);
}

// Vectors run along a reduced axis. They are two registers wide, so that two additions are in flight.
static void reduce_rows(Reducer *reducer, int axis) {
  Code *code = reducer->cpu->code;
  const Type *domain = reducer->domain;
  int64_t size = axis_size(domain, axis);
  int lanes = 2 * reducer->cpu->target->lanes;
  while (lanes > size) lanes /= 2;
  Integers others = axes_without(reducer->reduced, axis);
  Index index = origin(code);
  unflatten(code, open_tasks(reducer->cpu, count_along(domain, reducer->kept), element_count(domain)), domain,
            reducer->kept, &index);
  start_totals(reducer, lanes);
  unflatten(code, open_span(code, whole_span(code, count_along(domain, others))), domain, others, &index);
  for (Strips strips = strips_of(whole_span(code, size), size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    accumulate(reducer, &index);
  }
  close_scope(code);
  store_results(reducer, &index, true);
  close_scope(code);
}

// Vectors run along a kept axis, so each lane has a total of its own.
static void reduce_columns(Reducer *reducer, int axis) {
  Code *code = reducer->cpu->code;
  const Type *domain = reducer->domain;
  int64_t size = axis_size(domain, axis);
  int lanes = reducer->cpu->target->lanes * (reducer->count > 1 ? 2 : 4);
  Integers others = axes_without(reducer->kept, axis);
  Index index = origin(code);
  // Where there are rows enough to share out, a task takes a whole one.
  int64_t rows = count_along(domain, others), step = rows >= ENOUGH_TASKS ? size : lanes,
          pieces = ceil_divide(size, step);
  Value task = open_tasks(reducer->cpu, rows * pieces, element_count(domain));
  Span span = piece_of(code, take_digit(code, &task, pieces), step, size);
  unflatten(code, task, domain, others, &index);
  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    start_totals(reducer, code->lanes);
    unflatten(code, open_span(code, whole_span(code, count_along(domain, reducer->reduced))), domain,
              reducer->reduced, &index);
    accumulate(reducer, &index);
    close_scope(code);
    store_results(reducer, &index, false);
  }
  close_scope(code);
}

void schedule_reduction(CpuKernel *cpu) {
  const Kernel *kernel = cpu->kernel;
  Reducer reducer = {.cpu = cpu, .domain = &kernel->domain, .reduced = kernel->anchor->attributes.axes};
  for (int axis = 0; axis < kernel->domain.rank; axis++)
    if (!contains(reducer.reduced, axis)) append_integer(&reducer.kept, axis);
  for (int number = 0; number < kernel->members.count; number++)
    if (has_trait(kernel->members.items[number], REDUCTION))
      reducer.reductions[reducer.count++] = kernel->members.items[number];
  int axis = innermost_axis(reducer.domain, all_axes(reducer.domain));
  if (contains(reducer.kept, axis))
    reduce_columns(&reducer, axis);
  else
    reduce_rows(&reducer, axis);
}
