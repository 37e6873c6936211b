#include "codegen/reductions.h"

#include "ir/ops.h"

enum { MOST_LANES = 64 };

static Kind kind_of(const Node *reduction) { return (Kind)reduction->type.element; }

static Value neutral(Code *code, const Node *reduction) {
  return constant_of(code, kind_of(reduction),
                     reduction->op == OP_REDUCE_SUM ? 0 : lowest_value(reduction->type.element));
}

Value combine(Code *code, const Node *reduction, Value total, Value term) {
  return reduction->op == OP_REDUCE_SUM ? plus(code, total, term) : greatest(code, total, term);
}

Totals totals_of(Emitter *emitter, int phase) {
  const Kernel *kernel = emitter->kernel;
  Totals totals = {.emitter = emitter, .domain = &kernel->domain, .reduced = kernel->anchor->attributes.axes};
  totals.kept = axes_outside(totals.domain, totals.reduced);
  for (int number = 0; number < kernel->members.count; number++)
    if (has_trait(kernel->members.items[number], REDUCTION) && kernel->phases.items[number] == phase)
      totals.reductions[totals.count++] = kernel->members.items[number];
  return totals;
}

void clear_totals(const Totals *totals) {
  Code *code = totals->emitter->code;
  for (int number = 0; number < totals->count; number++)
    store_now(code, totals->totals[number], widen(code, neutral(code, totals->reductions[number])));
}

void start_totals(Totals *totals, int lanes) {
  Code *code = totals->emitter->code;
  totals->lanes = code->lanes = lanes;
  for (int number = 0; number < totals->count; number++)
    totals->totals[number] = new_variable(code, kind_of(totals->reductions[number]), lanes);
  clear_totals(totals);
}

Value read_total(const Totals *totals, int number) {
  return load_now(totals->emitter->code, totals->totals[number], kind_of(totals->reductions[number]),
                  totals->lanes);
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
  return insert_lane(code, filler, 0, term);
}

void accumulate(Totals *totals, const Index *index) {
  Emitter *emitter = totals->emitter;
  Code *code = emitter->code;
  for (int number = 0; number < totals->count; number++) {
    const Node *reduction = totals->reductions[number], *source = operand(reduction, 0);
    Value total = read_total(totals, number);
    if (code->lanes < totals->lanes)
      total = combine(code, reduction, total,
                      fill_lanes(code, reduction, evaluate(emitter, source, index), totals->lanes));
    else if (reduction->op == OP_REDUCE_SUM)
      total = evaluate_sum(emitter, source, index, total);
    else
      total = combine(code, reduction, total, evaluate(emitter, source, index));
    store_now(code, totals->totals[number], total);
  }
}

Value combine_lanes(Code *code, const Node *reduction, Value total) {
  return fold_lanes(code, total, reduction->op == OP_REDUCE_SUM ? plus : greatest);
}

void store_results(const Totals *totals, const Index *index) {
  Index result = origin(totals->emitter->code);
  for (int axis = 0; axis < totals->kept.count; axis++)
    result.along[axis] = index->along[totals->kept.items[axis]];
  emit_stores(totals->emitter, &totals->emitter->kernel->anchor->type, &result);
}
