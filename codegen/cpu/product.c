// Matrix products. A task makes one block of the result:
//
//   for each block of terms
//     evaluate the left operand's block into scratch      (views, masks and activations ride here)
//     for each panel of the packed right operand, and each tile of rows: multiply in registers
//   evaluate and store what follows from the block         (bias, dropout and residuals ride here)
//
// A convolution is the case where the left operand is a gather of windows. If the kernel has groups, a task
// makes the same columns of each, so it has all of a cell's gates.
#include "codegen/cpu/product.h"

#include "codegen/cpu/tile.h"

enum { FEWEST_ELEMENTS_TO_PREFETCH = 1 << 16, TERMS_AHEAD = 32 };

static Block block_at(Code *code, Blocks blocks, Value number) {
  Block block;
  int64_t pieces = ceil_divide(blocks.length, blocks.length_step);
  block.elements = fair_piece_of(code, take_digit(code, &number, pieces), pieces, blocks.unit, blocks.length);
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

Index result_row(const Product *product, const Work *work, Value row) {
  Index in_left = origin(product->cpu->code), index = work->in_result;
  unflatten(product->cpu->code, row, &product->left->type, product->row_axes, &in_left);
  share_indices(product->equation.operands[0], &in_left, product->row_axes, product->equation.result, &index);
  return index;
}

Value open_tiles(const Product *product, const Work *work) {
  Code *code = product->cpu->code;
  int rows = product->shape.tile_rows;
  Value count = quotient(code, plus_constant(code, span_length(code, work->rows.flat), rows - 1), rows);
  return open_loop(code, offset_constant(code, 0), count, 1);
}

static Value panel_at(const Product *product, const Work *work, Value column) {
  int64_t width = product->cpu->target->panel_width, terms = element_total(product->shape.terms);
  int64_t columns = round_up(product->shape.groups * product->shape.columns, width);
  return element_pointer(product->cpu->code, loaded_pointer(product->cpu->emitter, operand(product->dot, 1)),
                         INTEGERS(columns * terms, terms, width),
                         &(Index){{work->outer, column, work->terms.flat.begin}});
}

// The right operand's column for one of the block's, which has a group's columns side by side.
static Value column_of(const Product *product, const Work *work, Value in_block) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  if (shape->groups == 1) return plus(code, work->columns.begin, in_block);
  Value own = take_digit(code, &in_block, shape->column_step);
  return plus(code, plus(code, work->columns.begin, own), times_constant(code, in_block, shape->columns));
}

// A tile of few rows takes vectors from several panels, and streams each. Past the end it repeats the last.
static void aim_wide_tile(const Product *product, const Work *work, Value in_block, Tile *tile) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  int64_t width = product->cpu->target->panel_width, lanes = product->cpu->target->lanes;
  Value last = offset_constant(code, round_up(shape->groups * shape->columns, lanes) - lanes);
  tile->upcoming_step = width;
  for (int vector = 0; vector < tile->vectors; vector++) {
    Value own = least(code, plus_constant(code, in_block, vector * lanes),
                      offset_constant(code, shape->groups * shape->column_step - lanes));
    Value column = least(code, column_of(product, work, own), last), in_panel = residue(code, column, width);
    tile->right[vector] = advance(code, panel_at(product, work, minus(code, column, in_panel)), in_panel);
    if (vector * lanes % width == 0)
      tile->upcoming[vector] = advance_by(code, tile->right[vector], TERMS_AHEAD * width);
  }
}

// While the tiles pass over one panel, each fetches its share of the next.
static void aim_at_panel(const Product *product, const Work *work, const Work *next, Value in_block,
                         Value end, Value number, Tile *tile) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  int64_t width = product->cpu->target->panel_width, tiles = tiles_in_a_block(shape);
  Value last = offset_constant(code, round_up(shape->groups * shape->columns, width) - width);
  Value panel = panel_at(product, work, least(code, column_of(product, work, in_block), last));
  tile->right[0] = panel;
  Value following = plus_constant(code, in_block, width);
  Value next_panel = panel_at(product, next, next->columns.begin);
  next_panel = choose(code, compare(code, "slt", following, end),
                      panel_at(product, work, column_of(product, work, following)), next_panel);
  tile->upcoming_step = ceil_divide(width, tiles);
  Value share = times_constant(code, tile->term_count, tile->upcoming_step);
  tile->upcoming[0] = tiles == 1 ? advance_by(code, panel, TERMS_AHEAD * width)
                                 : advance(code, next_panel, times(code, share, number));
}

// In vectors: the usual tile's width and, if the last columns need less, theirs.
static Integers tile_widths(const Product *product) {
  const ProductShape *shape = &product->shape;
  int64_t lanes = product->cpu->target->lanes, usual = shape->tile_columns / lanes;
  int64_t last = ceil_divide(shape->columns % shape->tile_columns, lanes);
  bool ends_narrower = product->cpu->is_hot && shape->groups == 1 && last > 0 && last < usual;
  return ends_narrower ? INTEGERS(usual, last) : INTEGERS(usual);
}

// Rows and columns past the block's end compute with whatever is there, and nothing reads their results.
static void multiply_block(const Product *product, const Work *work, const Work *next, Value fills_next) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  int64_t width = product->cpu->target->panel_width;
  Value zero = offset_constant(code, 0);
  Tile tile = {.rows = shape->tile_rows,
               .vectors = (int)(shape->tile_columns / product->cpu->target->lanes),
               .left_row_pitch = product->row_pitch,
               .left_term_pitch = product->term_pitch,
               .right_pitch = width,
               .result_pitch = product->result_pitch};
  if (block_count(shape->terms) > 1) tile.adds_on = compare(code, "sgt", work->terms.flat.begin, zero);

  Value end = plus_constant(code, span_length(code, work->columns), (shape->groups - 1) * shape->column_step);
  Value in_block = open_loop(code, zero, end, shape->tile_columns), number = open_tiles(product, work);
  Value turn = times_constant(code, quotient(code, in_block, shape->tile_columns), tiles_in_a_block(shape));
  turn = plus(code, turn, number);
  tile.term_count = terms_for_tile(product, work, number);
  prefetch_left(product, next, turn, fills_next);
  prefetch_results(product, work, turn);
  if (shape->tile_columns > width)
    aim_wide_tile(product, work, in_block, &tile);
  else
    aim_at_panel(product, work, next, in_block, end, number, &tile);
  if (element_count(&operand(product->dot, 1)->type) < FEWEST_ELEMENTS_TO_PREFETCH) tile.upcoming_step = 0;
  tile.left = advance(code, product->left_block, times_constant(code, number, product->tile_pitch));
  tile.result =
      element_pointer(code, product->result_block, INTEGERS(1, shape->tile_rows * product->result_pitch),
                      &(Index){{in_block, number}});
  multiply_columns(product->cpu, tile, minus(code, end, in_block), tile_widths(product));
  close_scope(code);
  close_scope(code);
}

static void store_block(const Product *product, const Work *work) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  Value row = open_span(code, work->rows.flat);
  Index index = result_row(product, work, row);
  Value start = times_constant(code, minus(code, row, work->rows.flat.begin), product->result_pitch);
  Value sums = advance(code, product->result_block, minus(code, start, work->columns.begin));
  for (Strips strips = strips_of(work->columns, shape->columns, working_lanes(product->cpu->target));
       next_strip(code, &strips);) {
    index.along[product->dot->type.rank - 1] = strips.position;
    Value own = advance(code, sums, strips.position), by_group[MAX_GROUPS];
    for (int group = 0; group < shape->groups; group++)
      by_group[group] = load_now(code, advance_by(code, own, group * shape->column_step), REAL, code->lanes);
    emit_product_stores(product->cpu->emitter, &index, by_group);
  }
  close_scope(code);
}

static Blocks runs_along(const Type *type, Integers axes, int vector_axis) {
  int64_t count = count_along(type, axes), length = contains(axes, vector_axis) || vector_axis == SPARE_AXIS
                                                        ? axis_size(type, vector_axis)
                                                        : count;
  return (Blocks){.runs = count / length, .length = length};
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
  shape->groups = (int)larger(1, cpu->kernel->groups);
  shape->columns = size_of(dot, dot->type.rank - 1) / shape->groups;
  shape->rows = runs_along(left, product.row_axes, product.vector_axis);
  shape->terms = runs_along(left, product.term_axes, product.vector_axis);
  plan_left_block(&product);
  choose_blocks(cpu->target, shape);

  claim_left_block(&product);
  product.result_pitch = pitch_for(columns_in_a_block(shape));
  product.result_block =
      claim_scratch(cpu, tiles_in_a_block(shape) * shape->tile_rows * product.result_pitch);
  return product;
}

// A reversible kernel is also given -1 - n for task n.
static Value task_meant(const CpuKernel *cpu, Value number) {
  Code *code = cpu->code;
  return cpu->is_reversible ? greatest(code, number, minus(code, offset_constant(code, -1), number)) : number;
}

// Whether the task has other rows than the one before. A reversible kernel's all have the same.
static Value starts_new_rows(const Product *product, const Work *work) {
  Code *code = product->cpu->code;
  if (product->cpu->is_reversible) return constant_of(code, TRUTH, 0);
  return compare(code, "eq", work->column_block, offset_constant(code, 0));
}

void schedule_product(CpuKernel *cpu) {
  Code *code = cpu->code;
  Product product = plan_product(cpu);
  const ProductShape *shape = &product.shape;
  int64_t term_blocks = block_count(shape->terms);
  int64_t task_count = shape->outer_count * block_count(shape->rows) * column_blocks(shape);
  Value task = open_product_tasks(cpu, task_count, dot_flops(product.dot));
  // A product of few rows waits for its weights. In a loop, it finds some still in cache if it turns back.
  cpu->is_reversible =
      is_streamed(cpu->target, shape) && cpu->task_count > 1 && task_count == column_blocks(shape);
  Work work = locate_task(&product, task_meant(cpu, task));
  Value term_block = open_span(code, whole_span(code, term_blocks));
  work.terms = block_at(code, shape->terms, term_block);
  Value is_last = compare(code, "eq", term_block, offset_constant(code, term_blocks - 1));
  Value following = choose(code, is_last, plus_constant(code, task, 1), task);
  Block next_terms =
      block_at(code, shape->terms, residue(code, plus_constant(code, term_block, 1), term_blocks));
  // It stays a real task, since the positions of a gather in its left operand may be loaded in any case.
  Work next =
      locate_task(&product, least(code, task_meant(cpu, following), offset_constant(code, task_count - 1)));
  next.terms = next_terms;

  // If the left block holds all the terms, the task before may have left the very one that this task needs.
  bool may_reuse = term_blocks == 1 && column_blocks(shape) > 1;
  if (may_reuse) {
    Value is_first = compare(code, "eq", task, cpu->first_task);
    open_if(code, binary(code, "arith.ori", starts_new_rows(&product, &work), is_first));
  }
  fill_left_block(&product, &work);
  if (may_reuse) close_scope(code);
  Value fills_next = compare(code, "slt", following, offset_constant(code, task_count));
  if (may_reuse) fills_next = both(code, fills_next, starts_new_rows(&product, &next));
  multiply_block(&product, &work, &next, fills_next);
  close_scope(code);
  store_block(&product, &work);
  close_scope(code);
}
