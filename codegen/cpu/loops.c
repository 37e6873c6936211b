#include "codegen/cpu/schedules.h"

// Handing work to another thread costs about a microsecond.
enum { FEWEST_ELEMENTS_TO_SHARE = 4096 };

Value open_tasks(CpuKernel *cpu, int64_t count, int64_t elements) {
  bool is_shared = count > 1 && elements >= FEWEST_ELEMENTS_TO_SHARE;
  cpu->task_count = is_shared ? count : 1;
  return open_span(cpu->code,
                   is_shared ? (Span){cpu->first_task, cpu->task_end} : whole_span(cpu->code, count));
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

int64_t even_step(int64_t size, int64_t limit, int64_t unit) {
  return round_up(ceil_divide(size, ceil_divide(size, limit)), unit);
}

Value open_span(Code *code, Span span) {
  Value index = open_loop(code, span.begin, span.end, 1);
  return span.begin.is_constant && span.end.is_constant && span.end.constant == span.begin.constant + 1
             ? span.begin
             : index;
}

Strips strips_of(Span span, int64_t size, int lanes) {
  return (Strips){.span = span, .size = size, .lanes = lanes};
}

bool next_strip(Code *code, Strips *strips) {
  if (strips->is_open) close_scope(code);
  strips->is_open = false;
  int tail = (int)(strips->size % strips->lanes);
  Value whole = offset_constant(code, strips->size - tail);
  if (strips->stage == 0 && whole.constant == 0) strips->stage++;
  int stage = strips->stage++;
  code->lanes = 1;
  if (stage == 0) {
    strips->position =
        open_loop(code, strips->span.begin,
                  tail == 0 ? strips->span.end : least(code, strips->span.end, whole), strips->lanes);
    code->lanes = strips->lanes;
  } else if (stage == 1 && tail > 0) {
    // A loop of at most one round. Unlike an `if`, it keeps the tail's work from being hoisted to every task.
    strips->position = open_loop(code, whole, strips->span.end, strips->lanes);
    if (strips->span.end.is_constant) strips->position = whole;
    code->lanes = tail;
  } else {
    return false;
  }
  strips->is_open = true;
  strips->position.stride = code->lanes > 1;
  return true;
}
