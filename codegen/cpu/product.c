// Matrix products. A task makes one block of the result:
//
//   for each block of terms
//     evaluate the left operand's block into scratch      (views, masks and activations ride here)
//     for each panel of the packed right operand, and each tile of rows: multiply in registers
//   evaluate and store what follows from the block         (bias, dropout and residuals ride here)
//
// A convolution is the case where the left operand is a gather of windows.
#include "codegen/cpu/blocking.h"
#include "ir/equation.h"

enum { MOST_TILE_ROWS = 16, MOST_TILE_VECTORS = 4, FEWEST_ELEMENTS_TO_PREFETCH = 1 << 16 };

typedef struct {
  CpuKernel *cpu;
  const Node *dot, *left;
  Equation equation;
  Integers outer_axes;           // Of the result.
  Integers row_axes, term_axes;  // Of the left operand.
  int vector_axis;               // Of the left operand: the innermost of its rows or of its terms.
  ProductShape shape;
  Value left_block, result_block;
  int64_t row_pitch, term_pitch;  // In the left block; one of them is 1.
  int64_t result_pitch;
} Product;

// One block, as spans of runs and of elements in a run, and as a span of all elements.
typedef struct {
  Span runs, elements, flat;
} Block;

static Block block_at(Code *code, Blocks blocks, Value number) {
  Block block;
  block.elements = piece_of(code, take_digit(code, &number, ceil_divide(blocks.length, blocks.length_step)),
                            blocks.length_step, blocks.length);
  block.runs = piece_of(code, number, blocks.run_step, blocks.runs);
  block.flat.begin = plus(code, times_constant(code, block.runs.begin, blocks.length), block.elements.begin);
  block.flat.end = plus(code, times_constant(code, plus_constant(code, block.runs.end, -1), blocks.length),
                        block.elements.end);
  return block;
}

// Copies the indices of the letters that both have.
static void share_indices(const char *from_letters, const Index *from, Integers from_axes,
                          const char *to_letters, Index *to) {
  for (int number = 0; number < from_axes.count; number++) {
    int axis = axis_of_letter(to_letters, from_letters[from_axes.items[number]]);
    if (axis >= 0) to->along[axis] = from->along[from_axes.items[number]];
  }
}

// One block of terms of one task.
typedef struct {
  Value outer, column_block;
  Span columns;
  Block rows, terms;
  Index in_result, in_left;  // Along the outer axes.
} Work;

static int64_t column_blocks(const ProductShape *shape) {
  return ceil_divide(shape->columns, shape->column_step);
}

static Work locate_task(const Product *product, Value task) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  Work work = {.outer = task, .in_result = origin(code), .in_left = origin(code)};
  work.column_block = take_digit(code, &work.outer, column_blocks(shape));
  work.columns = piece_of(code, work.column_block, shape->column_step, shape->columns);
  work.rows = block_at(code, shape->rows, take_digit(code, &work.outer, block_count(shape->rows)));
  unflatten(code, work.outer, &product->dot->type, product->outer_axes, &work.in_result);
  share_indices(product->equation.result, &work.in_result, product->outer_axes, product->equation.operands[0],
                &work.in_left);
  return work;
}

static Index result_row(const Product *product, const Work *work, Value row) {
  Index in_left = origin(product->cpu->code), index = work->in_result;
  unflatten(product->cpu->code, row, &product->left->type, product->row_axes, &in_left);
  share_indices(product->equation.operands[0], &in_left, product->row_axes, product->equation.result, &index);
  return index;
}

static Value span_length(Code *code, Span span) { return minus(code, span.end, span.begin); }

static Value at(Code *code, Value pointer, int64_t elements) {
  return advance(code, pointer, offset_constant(code, elements));
}

static void fill_left_block(const Product *product, const Work *work) {
  Index index = work->in_left;
  Code *code = product->cpu->code;
  const Type *type = &product->left->type;
  bool by_rows = product->shape.left_runs_along_rows;
  Block lines = by_rows ? work->terms : work->rows, vectors = by_rows ? work->rows : work->terms;
  int64_t length = axis_size(type, product->vector_axis);

  Value line = open_span(code, lines.flat);
  unflatten(code, line, type, by_rows ? product->term_axes : product->row_axes, &index);
  Value start = times_constant(code, minus(code, line, lines.flat.begin),
                               by_rows ? product->term_pitch : product->row_pitch);
  Value destination = advance(code, product->left_block, minus(code, start, vectors.flat.begin));
  Value run = open_span(code, vectors.runs);
  unflatten(code, run, type,
            axes_without(by_rows ? product->row_axes : product->term_axes, product->vector_axis), &index);
  destination = advance(code, destination, times_constant(code, run, length));
  for (Strips strips = strips_of(vectors.elements, length, working_lanes(product->cpu->target));
       next_strip(code, &strips);) {
    index.along[product->vector_axis] = strips.position;
    Value value = widen(code, evaluate(product->cpu->emitter, product->left, &index));
    store_now(code, advance(code, destination, strips.position), value);
  }
  close_scope(code);
  close_scope(code);
}

static int64_t tiles_in_a_block(const ProductShape *shape) {
  return ceil_divide(block_size(shape->rows), shape->tile_rows);
}

// While the tiles pass over one panel, each fetches its share of the next: this many elements for each term.
static int64_t upcoming_step(const Product *product) {
  return ceil_divide(product->cpu->target->panel_width, tiles_in_a_block(&product->shape));
}

// Rows past the block's end compute with whatever scratch holds, and nothing reads their results.
static void multiply_tile(const Product *product, Value left, Value panel, Value result, Value term_count,
                          Value adds_on, Value upcoming) {
  Code *code = product->cpu->code;
  const Target *target = product->cpu->target;
  int rows = product->shape.tile_rows, lanes = code->lanes = target->lanes;
  int vectors = (int)ceil_divide(smaller(target->panel_width, product->shape.columns), lanes);
  Value sums[MOST_TILE_ROWS][MOST_TILE_VECTORS], columns[MOST_TILE_VECTORS],
      zeros = widen(code, constant_of(code, REAL, 0));
  for (int row = 0; row < rows; row++) {
    for (int vector = 0; vector < vectors; vector++) {
      sums[row][vector] = new_variable(code, REAL, lanes);
      store_now(code, sums[row][vector], zeros);
    }
  }
  Value term = open_loop(code, offset_constant(code, 0), term_count, 1);
  if (upcoming.id != 0)
    prefetch(code, advance(code, upcoming, times_constant(code, term, upcoming_step(product))));
  left = advance(code, left, times_constant(code, term, product->term_pitch));
  panel = advance(code, panel, times_constant(code, term, target->panel_width));
  for (int vector = 0; vector < vectors; vector++)
    columns[vector] = load_now(code, at(code, panel, (int64_t)vector * lanes), REAL, lanes);
  for (int row = 0; row < rows; row++) {
    Value factor = widen(code, load_now(code, at(code, left, row * product->row_pitch), REAL, 1));
    for (int vector = 0; vector < vectors; vector++)
      store_now(code, sums[row][vector],
                multiply_add(code, factor, columns[vector], load_now(code, sums[row][vector], REAL, lanes)));
  }
  close_scope(code);
  for (int row = 0; row < rows; row++) {
    for (int vector = 0; vector < vectors; vector++) {
      Value place = at(code, result, row * product->result_pitch + (int64_t)vector * lanes);
      Value sum = load_now(code, sums[row][vector], REAL, lanes);
      if (adds_on.id != 0)
        sum = plus(code, sum, choose(code, adds_on, load_now(code, place, REAL, lanes), zeros));
      store_now(code, place, sum);
    }
  }
  code->lanes = 1;
}

static void multiply_block(const Product *product, const Work *work, const Work *next) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  const Node *right = operand(product->dot, 1);
  int64_t width = product->cpu->target->panel_width, term_count = shape->terms.runs * shape->terms.length;
  Value zero = offset_constant(code, 0), terms = span_length(code, work->terms.flat);
  Value adds_on =
      block_count(shape->terms) > 1 ? compare(code, "sgt", work->terms.flat.begin, zero) : NO_VALUE;
  Value packed = loaded_pointer(product->cpu->emitter, right);
  Integers strides = INTEGERS(round_up(shape->columns, width) * term_count, term_count, width);
  Value next_block = element_pointer(code, packed, strides,
                                     &(Index){{next->outer, next->columns.begin, next->terms.flat.begin}});

  Value column = open_loop(code, work->columns.begin, work->columns.end, width),
        own_column = minus(code, column, work->columns.begin);
  Value panel =
      element_pointer(code, packed, strides, &(Index){{work->outer, column, work->terms.flat.begin}});
  Value next_panel = choose(code, compare(code, "slt", plus_constant(code, column, width), work->columns.end),
                            at(code, panel, width * term_count), next_block);
  Value tile =
      open_loop(code, zero,
                quotient(code, plus_constant(code, span_length(code, work->rows.flat), shape->tile_rows - 1),
                         shape->tile_rows),
                1);
  Value row = times_constant(code, tile, shape->tile_rows);
  // A block of one tile streams its panels, which the processor foresees by itself.
  Value upcoming = NO_VALUE;
  if (element_count(&right->type) >= FEWEST_ELEMENTS_TO_PREFETCH && tiles_in_a_block(shape) > 1)
    upcoming =
        advance(code, next_panel, times(code, times_constant(code, terms, upcoming_step(product)), tile));
  Value left = advance(code, product->left_block, times_constant(code, row, product->row_pitch));
  Value result = element_pointer(code, product->result_block, INTEGERS(1, product->result_pitch),
                                 &(Index){{own_column, row}});
  multiply_tile(product, left, panel, result, terms, adds_on, upcoming);
  close_scope(code);
  close_scope(code);
}

static void store_block(const Product *product, const Work *work) {
  Code *code = product->cpu->code;
  Value row = open_span(code, work->rows.flat);
  Index index = result_row(product, work, row);
  Value start =
      minus(code, times_constant(code, minus(code, row, work->rows.flat.begin), product->result_pitch),
            work->columns.begin);
  Value sums = advance(code, product->result_block, start);
  for (Strips strips = strips_of(work->columns, product->shape.columns, working_lanes(product->cpu->target));
       next_strip(code, &strips);) {
    index.along[product->dot->type.rank - 1] = strips.position;
    provide(product->cpu->emitter, product->dot,
            load_now(code, advance(code, sums, strips.position), REAL, code->lanes));
    emit_stores(product->cpu->emitter, &product->dot->type, &index);
  }
  close_scope(code);
}

static Blocks runs_along(const Type *type, Integers axes, int vector_axis) {
  int64_t count = count_along(type, axes), length = contains(axes, vector_axis) || vector_axis == SPARE_AXIS
                                                        ? axis_size(type, vector_axis)
                                                        : count;
  return (Blocks){.runs = count / length, .length = length};
}

// Rows that are a power of two apart would fall in the same few cache sets.
static int64_t pitch_for(int64_t elements) {
  return round_up(elements, 16) / 16 % 2 == 0 ? round_up(elements, 16) + 16 : round_up(elements, 16);
}

static Product plan_product(CpuKernel *cpu) {
  const Node *dot = cpu->kernel->anchor;
  Product product = {.cpu = cpu, .dot = dot, .left = operand(dot, 0), .equation = equation_of(dot)};
  const Equation *equation = &product.equation;
  const Type *left = &product.left->type;
  for (int axis = 0; axis < dot->type.rank - 1; axis++)
    if (axis_of_letter(equation->operands[1], equation->result[axis]) >= 0)
      append_integer(&product.outer_axes, axis);
  for (int axis = 0; axis < left->rank; axis++) {
    if (axis_of_letter(equation->result, equation->operands[0][axis]) < 0)
      append_integer(&product.term_axes, axis);
    else if (axis_of_letter(equation->operands[1], equation->operands[0][axis]) < 0)
      append_integer(&product.row_axes, axis);
  }
  ProductShape *shape = &product.shape;
  shape->left_runs_along_rows = contains(product.row_axes, innermost_axis(left, all_axes(left)));
  product.vector_axis =
      innermost_axis(left, shape->left_runs_along_rows ? product.row_axes : product.term_axes);
  shape->outer_count = count_along(&dot->type, product.outer_axes);
  shape->columns = size_of(dot, dot->type.rank - 1);
  shape->rows = runs_along(left, product.row_axes, product.vector_axis);
  shape->terms = runs_along(left, product.term_axes, product.vector_axis);
  choose_blocks(cpu->target, shape);

  int64_t rows = round_up(block_size(shape->rows), shape->tile_rows), terms = block_size(shape->terms);
  product.row_pitch = shape->left_runs_along_rows ? 1 : pitch_for(terms);
  product.term_pitch = shape->left_runs_along_rows ? pitch_for(rows) : 1;
  product.result_pitch = pitch_for(shape->column_step);
  product.left_block = claim_scratch(cpu, larger(rows * product.row_pitch, terms * product.term_pitch));
  product.result_block = claim_scratch(cpu, rows * product.result_pitch);
  return product;
}

void schedule_product(CpuKernel *cpu) {
  Code *code = cpu->code;
  Product product = plan_product(cpu);
  const ProductShape *shape = &product.shape;
  int64_t term_blocks = block_count(shape->terms);
  Value task = open_tasks(cpu, shape->outer_count * block_count(shape->rows) * column_blocks(shape),
                          dot_flops(product.dot) / 32);
  Work work = locate_task(&product, task);
  Value term_block = open_span(code, whole_span(code, term_blocks));
  work.terms = block_at(code, shape->terms, term_block);
  // Past the last task this is nowhere, which does no harm to a prefetch.
  Value following = plus_constant(code, plus(code, times_constant(code, task, term_blocks), term_block), 1);
  Block next_terms = block_at(code, shape->terms, take_digit(code, &following, term_blocks));
  Work next = locate_task(&product, following);
  next.terms = next_terms;

  // If the left block holds all the terms, the task before may have left the very one that this task needs.
  bool may_reuse = term_blocks == 1 && column_blocks(shape) > 1;
  if (may_reuse) {
    Value starts_a_row = compare(code, "eq", work.column_block, offset_constant(code, 0));
    open_if(code, binary(code, "arith.ori", starts_a_row, compare(code, "eq", task, cpu->first_task)));
  }
  fill_left_block(&product, &work);
  if (may_reuse) close_scope(code);
  multiply_block(&product, &work, &next);
  close_scope(code);
  store_block(&product, &work);
  close_scope(code);
}
