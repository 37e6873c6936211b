#include "codegen/cpu/schedules.h"

// Handing work to another thread costs about a microsecond.
enum { FEWEST_ELEMENTS_TO_SHARE = 4096, FLOPS_LIKE_AN_ELEMENT = 32 };
enum { FEWEST_HOT_FLOPS = 1 << 20, FEWEST_INNER_ROUNDS = 4 };

Value open_tasks(CpuKernel *cpu, int64_t count, int64_t elements) {
  bool is_shared = count > 1 && elements >= FEWEST_ELEMENTS_TO_SHARE;
  cpu->task_count = is_shared ? count : 1;
  return open_span(cpu->code,
                   is_shared ? (Span){cpu->first_task, cpu->task_end} : whole_span(cpu->code, count));
}

Value open_product_tasks(CpuKernel *cpu, int64_t count, int64_t flops) {
  cpu->is_hot = flops >= FEWEST_HOT_FLOPS;
  return open_tasks(cpu, count, flops / FLOPS_LIKE_AN_ELEMENT);
}

Value claim_scratch(CpuKernel *cpu, int64_t elements) {
  Value pointer =
      advance(cpu->code, cpu->scratch, offset_constant(cpu->code, cpu->scratch_bytes / ELEMENT_BYTES));
  cpu->scratch_bytes += round_up(elements * ELEMENT_BYTES, 64);
  return pointer;
}

Span whole_span(Code *code, int64_t size) {
  Value begin = offset_constant(code, 0);
  return (Span){begin, offset_constant(code, size)};
}

Span piece_of(Code *code, Value number, int64_t step, int64_t size) {
  if (step >= size) return whole_span(code, size);
  Value begin = times_constant(code, number, step);
  Value end = plus_constant(code, begin, step);
  return (Span){begin, size % step == 0 ? end : least(code, end, offset_constant(code, size))};
}

Span fair_piece_of(Code *code, Value number, int64_t pieces, int64_t unit, int64_t size) {
  int64_t units = ceil_divide(size, unit);
  if (units % pieces == 0) return piece_of(code, number, units / pieces * unit, size);
  Value scaled = times_constant(code, number, units);
  Value begin = times_constant(code, quotient(code, scaled, pieces), unit);
  Value end = times_constant(code, quotient(code, plus_constant(code, scaled, units), pieces), unit);
  return (Span){begin, size % unit == 0 ? end : least(code, end, offset_constant(code, size))};
}

int64_t even_step(int64_t size, int64_t limit, int64_t unit) {
  return round_up(ceil_divide(size, ceil_divide(size, limit)), unit);
}

Value span_length(Code *code, Span span) { return minus(code, span.end, span.begin); }

Value open_span(Code *code, Span span) {
  Value index = open_loop(code, span.begin, span.end, 1);
  return span.begin.is_constant && span.end.is_constant && span.end.constant == span.begin.constant + 1
             ? span.begin
             : index;
}

Span open_pieces(Code *code, Span span, int64_t step) {
  Value begin = open_loop(code, span.begin, span.end, step);
  return (Span){begin, least(code, plus_constant(code, begin, step), span.end)};
}

Value open_places(Code *code, Span span, const Type *type, Integers axes, Index *index) {
  int inner = innermost_axis(type, axes);
  int64_t size = axis_size(type, inner);
  if (size < FEWEST_INNER_ROUNDS || size == count_along(type, axes)) {
    Value position = open_span(code, span);
    unflatten(code, position, type, axes, index);
    return position;
  }
  Value outer = open_span(code, (Span){quotient(code, span.begin, size),
                                       quotient(code, plus_constant(code, span.end, size - 1), size)});
  unflatten(code, outer, type, axes_without(axes, inner), index);
  Value first = times_constant(code, outer, size);
  Value begin = greatest(code, minus(code, span.begin, first), offset_constant(code, 0));
  Value end = least(code, minus(code, span.end, first), offset_constant(code, size));
  index->along[inner] = open_span(code, (Span){begin, end});
  return plus(code, first, index->along[inner]);
}

Strips strips_of(Span span, int64_t size, int lanes) {
  return (Strips){.span = span, .size = size, .lanes = lanes};
}

bool next_strip(Code *code, Strips *strips) {
  if (strips->is_open) close_scope(code);
  strips->is_open = false;
  code->lanes = 1;
  int64_t rest = strips->size - strips->done;
  if (rest == 0) return false;
  if (rest >= strips->lanes) {
    strips->done = strips->size - rest % strips->lanes;
    Value end = strips->span.end;
    if (strips->done < strips->size) end = least(code, end, offset_constant(code, strips->done));
    strips->position = open_loop(code, strips->span.begin, end, strips->lanes);
    code->lanes = strips->lanes;
  } else {
    int lanes = (int)rest;
    while (strips->has_even_tails && (lanes & (lanes - 1)) != 0) lanes &= lanes - 1;
    Value first = offset_constant(code, strips->done);
    // A loop of at most one round. Unlike an `if`, it keeps the tail's work from being hoisted to every task.
    strips->position = open_loop(code, first, strips->span.end, strips->lanes);
    if (strips->span.end.is_constant) strips->position = first;
    // Between blocks of code, LLVM keeps a vector whose width is no power of two as so many scalars.
    if ((lanes & (lanes - 1)) != 0) stop_hoisting(code);
    code->lanes = lanes;
    strips->done += lanes;
  }
  strips->is_open = true;
  strips->position.stride = code->lanes > 1;
  return true;
}
