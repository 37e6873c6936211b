// Writes a product's right operand as [outer, panels, terms, panel width], evaluating whatever is fused into
// it.
#include "codegen/cpu/tile.h"

enum { TERMS_IN_A_TASK = 32, COLUMNS_IN_A_TASK = 256, TERMS_TO_TRANSPOSE = 256 };

typedef struct {
  CpuKernel *cpu;
  const Node *source;
  const Type *type;
  Integers outer_axes, term_axes;
  int column_axis, width;
  int64_t outer_count, terms, columns, panels;
} Packer;

static Value panel_row(const Packer *packer, Value outer, Value panel, Value term) {
  Code *code = packer->cpu->code;
  Integers strides =
      INTEGERS(packer->panels * packer->terms * packer->width, packer->terms * packer->width, packer->width);
  return element_pointer(code, stored_pointer(packer->cpu->emitter, 0), strides,
                         &(Index){{outer, panel, term}});
}

// The source runs along the columns, as panels do.
static void pack_rows(const Packer *packer) {
  Code *code = packer->cpu->code;
  int64_t term_step = even_step(packer->terms, TERMS_IN_A_TASK, 1),
          term_pieces = ceil_divide(packer->terms, term_step);
  int64_t column_step = even_step(packer->columns, COLUMNS_IN_A_TASK, packer->width),
          column_pieces = ceil_divide(packer->columns, column_step);
  Value task =
      open_tasks(packer->cpu, packer->outer_count * term_pieces * column_pieces, element_count(packer->type));
  Span columns = piece_of(code, take_digit(code, &task, column_pieces), column_step, packer->columns);
  Span terms = piece_of(code, take_digit(code, &task, term_pieces), term_step, packer->terms);
  Index index = origin(code);
  unflatten(code, task, packer->type, packer->outer_axes, &index);
  Value term = open_span(code, terms);
  unflatten(code, term, packer->type, packer->term_axes, &index);
  for (Strips strips = strips_of(columns, packer->columns, packer->width); next_strip(code, &strips);) {
    index.along[packer->column_axis] = strips.position;
    Value value = widen(code, evaluate(packer->cpu->emitter, packer->source, &index));
    store_now(code,
              panel_row(packer, task, quotient(code, with_stride(strips.position, 0), packer->width), term),
              value);
  }
  close_scope(code);
  close_scope(code);
}

// The source runs along the terms: a panel's columns are evaluated into scratch rows, and turned in
// registers.
static void pack_transposed(const Packer *packer, int axis) {
  Code *code = packer->cpu->code;
  int lanes = packer->cpu->target->lanes;
  Integers other_terms = axes_without(packer->term_axes, axis);
  int64_t size = axis_size(packer->type, axis), step = even_step(size, TERMS_TO_TRANSPOSE, lanes),
          pieces = ceil_divide(size, step);
  int64_t runs = packer->terms / size, pitch = step + 16;
  Value scratch = claim_scratch(packer->cpu, pitch * packer->width);
  Value task = open_tasks(packer->cpu, packer->outer_count * packer->panels * runs * pieces,
                          element_count(packer->type));
  Span span = piece_of(code, take_digit(code, &task, pieces), step, size);
  Value run = take_digit(code, &task, runs), panel = take_digit(code, &task, packer->panels);
  Index index = origin(code);
  unflatten(code, task, packer->type, packer->outer_axes, &index);
  unflatten(code, run, packer->type, other_terms, &index);
  scratch = advance(code, scratch, times_constant(code, span.begin, -1));

  Span columns = piece_of(code, panel, packer->width, packer->columns);
  Value column = index.along[packer->column_axis] = open_span(code, columns);
  Value row = advance(code, scratch, times_constant(code, minus(code, column, columns.begin), pitch));
  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    Value value = widen(code, evaluate(packer->cpu->emitter, packer->source, &index));
    store_now(code, advance(code, row, strips.position), value);
  }
  close_scope(code);

  for (Strips strips = strips_of(span, size, lanes); next_strip(code, &strips);) {
    Value position = with_stride(strips.position, 0);
    Value first_column =
        open_loop(code, offset_constant(code, 0), offset_constant(code, packer->width), lanes);
    Value from = element_pointer(code, scratch, INTEGERS(1, pitch), &(Index){{position, first_column}});
    Value to =
        advance(code, panel_row(packer, task, panel, plus(code, times_constant(code, run, size), position)),
                first_column);
    transpose_square(packer->cpu, from, pitch, to, packer->width, code->lanes);
    close_scope(code);
  }
  close_scope(code);
}

void schedule_pack(CpuKernel *cpu) {
  const Node *pack = cpu->kernel->anchor;
  const Attributes *layout = &pack->attributes;
  Packer packer = {.cpu = cpu,
                   .source = operand(pack, 0),
                   .type = &pack->type,
                   .column_axis = (int)layout->axis,
                   .width = (int)layout->count};
  for (int index = 0; index < layout->axes.count; index++)
    append_integer(index < layout->chunk ? &packer.outer_axes : &packer.term_axes, layout->axes.items[index]);
  packer.outer_count = count_along(packer.type, packer.outer_axes);
  packer.terms = count_along(packer.type, packer.term_axes);
  packer.columns = size_of(pack, packer.column_axis);
  packer.panels = ceil_divide(packer.columns, packer.width);
  int axis = innermost_axis(packer.type, all_axes(packer.type));
  if (axis != SPARE_AXIS && axis == innermost_axis(packer.type, packer.term_axes))
    pack_transposed(&packer, axis);
  else
    pack_rows(&packer);
}
