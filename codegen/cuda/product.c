// Matrix products. A block of threads makes one block of the result:
//
//   for each line of terms
//     start copying a later line's tiles to shared memory   (windows, views and masks are the copies'
//     addresses) multiply this line's tiles, warp by warp
//   pass the sums through shared memory, so that threads hold neighbouring columns
//   evaluate and store what follows from them              (bias, dropout and residuals ride here)
//
// If the kernel has groups, a block takes the same few columns from each, so one thread has all of a cell's
// gates.
//
// passes/staging.c has put both operands in memory, in whole chunks along the axes that the dot names.
#include <string.h>

#include "codegen/cuda/tiling.h"
#include "ir/equation.h"

enum { LEFT, RIGHT, LETTERS = 26, STEPS_IN_A_LINE = LINE_CHUNKS / STEP_CHUNKS, FEW_LINES = 8 };

// An index for each letter of the equation.
typedef struct {
  Value of[LETTERS];
} Indices;

// Some letters as one flat axis. If chunks run along the last of them, it is widened to whole chunks.
typedef struct {
  char letters[MAX_RANK + 1];
  int64_t last_width, extent;
} Space;

typedef struct {
  CudaPart *part;
  const Node *dot;
  Equation equation;
  Precision precision;
  Size sizes[LETTERS];
  Space outer, terms, sides[2];  // The sides are the rows and the columns.
  bool has_term_lines[2];
  int64_t multiples[LETTERS];  // What a letter that chunks run along is widened to.
  Tiling tiling;
  int widths[2];              // The tiling's rows and columns.
  Indices indices;            // Of the outer letters.
  Value corner[2];            // The block's first row, and its first column in a group.
  int groups, group_columns;  // 1 if the kernel has none; how many of the block's columns each group gets.
  Size group_width;
} Product;

static Size size_of_letter(const Product *product, char letter) { return product->sizes[letter - 'a']; }

static void add_letter(Space *space, char letter) { space->letters[strlen(space->letters)] = letter; }

// `fastest` is the letter that chunks run along, if the space has it.
static void measure_space(const Product *product, Space *space, char fastest) {
  char *found = fastest != '\0' ? strchr(space->letters, fastest) : NULL;
  if (found != NULL) {
    memmove(found, found + 1, strlen(found));
    add_letter(space, fastest);
  }
  space->extent = space->last_width = 1;
  for (const char *letter = space->letters; *letter != '\0'; letter++) {
    space->last_width = size_of_letter(product, *letter);
    if (*letter == fastest)
      space->last_width = round_up(space->last_width, product->multiples[fastest - 'a']);
    space->extent *= space->last_width;
  }
}

// Sets the space's indices, and returns whether the position is a real one. If it is not, they are all 0.
static Value locate(const Product *product, const Space *space, Value position, Indices *indices) {
  Code *code = product->part->code;
  int count = (int)strlen(space->letters);
  if (count == 0) return NO_VALUE;
  Value is_real = is_below(code, position, space->extent);
  Size last_size = size_of_letter(product, space->letters[count - 1]);
  if (space->last_width > last_size)
    is_real = both(code, is_real, is_below(code, residue(code, position, space->last_width), last_size));
  position = choose(code, is_real, position, offset_constant(code, 0));
  for (int place = count - 1; place >= 0; place--) {
    char letter = space->letters[place];
    int64_t radix = place == count - 1 ? space->last_width : size_of_letter(product, letter);
    indices->of[letter - 'a'] = place == 0 ? position : take_digit(code, &position, radix);
  }
  return is_real;
}

static Index index_of(Code *code, const char *letters, const Indices *indices) {
  Index index = origin(code);
  for (int axis = 0; letters[axis] != '\0'; axis++) index.along[axis] = indices->of[letters[axis] - 'a'];
  return index;
}

// Where the block's row or column number `own` is on its side of the product: past the end, if nowhere.
static Value position_on_side(const Product *product, int side, Value own) {
  Code *code = product->part->code;
  if (side == LEFT || product->groups == 1) return plus(code, product->corner[side], own);
  Value column = plus(code, product->corner[RIGHT], take_digit(code, &own, product->group_columns));
  Value is_real =
      both(code, is_below(code, own, product->groups), is_below(code, column, product->group_width));
  Value position = plus(code, column, times_constant(code, own, product->group_width));
  return choose(code, is_real, position, offset_constant(code, product->sides[RIGHT].extent));
}

static char fastest_letter(const Product *product, int side) {
  return product->equation.operands[side][product->dot->attributes.axes.items[side]];
}

static int line_elements(const Product *product) { return LINE_CHUNKS * chunk_elements(product->precision); }

static Tile tile_of(const Product *product, int side, Value stage) {
  Code *code = product->part->code;
  Value first_line =
      plus_constant(code, times_constant(code, stage, product->widths[LEFT] + product->widths[RIGHT]),
                    side == RIGHT ? product->widths[LEFT] : 0);
  bool has_term_lines = product->has_term_lines[side];
  return (Tile){advance(code, product->part->shared, times_constant(code, first_line, LINE_WORDS)),
                product->precision, has_term_lines,
                has_term_lines ? line_elements(product) : product->widths[side], 0};
}

static void copy_one_chunk(const Product *product, int side, const Tile *tile, Value first_term, Value line,
                           Value chunk) {
  Code *code = product->part->code;
  int elements = chunk_elements(product->precision);
  Value along = times_constant(code, chunk, elements);
  Indices indices = product->indices;
  Value is_real = locate(product, &product->sides[side],
                         position_on_side(product, side, tile->has_term_lines ? along : line), &indices);
  is_real = both(code, is_real,
                 locate(product, &product->terms, plus(code, first_term, tile->has_term_lines ? line : along),
                        &indices));
  Index index = index_of(code, product->equation.operands[side], &indices);
  Value source = evaluate_address(product->part->emitter, operand(product->dot, side), &index, &is_real);

  char fastest = fastest_letter(product, side);
  Value count = offset_constant(code, elements);
  if (size_of_letter(product, fastest) % elements != 0)
    count = least(
        code, count,
        minus(code, offset_constant(code, size_of_letter(product, fastest)), indices.of[fastest - 'a']));
  Value bytes = convert_integer(code, times_constant(code, count, 16 / elements), INTEGER);
  bytes = choose(code, is_real, bytes, constant_of(code, INTEGER, 0));
  copy_chunk(product->part, chunk_pointer(code, tile, line, chunk), source, bytes);
}

// Eight neighbouring threads copy one line, which is whole sectors of global memory and all banks of shared.
static void copy_tile(const Product *product, int side, Value stage, Value first_term) {
  Code *code = product->part->code;
  Tile tile = tile_of(product, side, stage);
  Value own_line = product->part->thread, own_chunk = take_digit(code, &own_line, LINE_CHUNKS);
  enum { LINES_AT_ONCE = BLOCK_THREADS / LINE_CHUNKS };
  if (tile.lines < LINES_AT_ONCE) open_if(code, is_below(code, own_line, tile.lines));
  for (int64_t line = 0; line < product->widths[side]; line += LINES_AT_ONCE) {
    Value chunk = plus_constant(code, own_chunk, line / tile.lines * LINE_CHUNKS);
    copy_one_chunk(product, side, &tile, first_term, plus_constant(code, own_line, line % tile.lines), chunk);
  }
  if (tile.lines < LINES_AT_ONCE) close_scope(code);
}

// Where a warp works in the block.
typedef struct {
  Value first[2], first_step;
} WarpPlace;

static WarpPlace place_warp(const Product *product) {
  Code *code = product->part->code;
  Tiling tiling = product->tiling;
  WarpPlace place = {.first_step = quotient(code, product->part->thread, WARP_THREADS)};
  place.first[LEFT] = times_constant(code, take_digit(code, &place.first_step, tiling.row_warps),
                                     tiling.rows / tiling.row_warps);
  place.first[RIGHT] = times_constant(code, take_digit(code, &place.first_step, tiling.column_warps),
                                      tiling.columns / tiling.column_warps);
  if (tiling.term_warps == 1) place.first_step = offset_constant(code, 0);
  return place;
}

static void multiply_line(const Product *product, const WarpSums *sums, Value stage, Value first_term) {
  Code *code = product->part->code;
  WarpPlace warp = place_warp(product);
  Tile left = tile_of(product, LEFT, stage), right = tile_of(product, RIGHT, stage);
  int spacing = product->tiling.term_warps, step_terms = line_elements(product) / STEPS_IN_A_LINE;
  // Terms past the end are zeros. Skipping them takes a loop, which pays only where they are a fair share.
  int64_t terms = product->terms.extent;
  if (product->precision == PRECISION_F32 ||
      (terms % line_elements(product) != 0 && terms < (int64_t)FEW_LINES * line_elements(product))) {
    Value steps =
        quotient(code, minus(code, offset_constant(code, terms + step_terms - 1), first_term), step_terms);
    Value step =
        open_loop(code, warp.first_step, least(code, steps, offset_constant(code, STEPS_IN_A_LINE)), spacing);
    multiply_step(product->part, sums, &left, warp.first[LEFT], &right, warp.first[RIGHT], step);
    close_scope(code);
    return;
  }
  for (int step = 0; step < STEPS_IN_A_LINE; step += spacing)
    multiply_step(product->part, sums, &left, warp.first[LEFT], &right, warp.first[RIGHT],
                  plus_constant(code, warp.first_step, step));
}

// Round r copies line r and multiplies line r - (stages - 1), so one loop fills, runs and drains the
// pipeline.
static void multiply_all_lines(const Product *product, const WarpSums *sums) {
  CudaPart *part = product->part;
  Code *code = part->code;
  int64_t lines = ceil_divide(product->terms.extent, line_elements(product));
  int stages = (int)smaller(count_stages(part->target, product->tiling), lines + 1);
  shared_words(part, smaller(stages, lines) * (product->widths[LEFT] + product->widths[RIGHT]) * LINE_WORDS);
  WarpPlace warp = place_warp(product);
  Value has_work = NO_VALUE;
  for (int side = LEFT; side <= RIGHT; side++)
    has_work =
        both(code, has_work,
             is_below(code, position_on_side(product, side, warp.first[side]), product->sides[side].extent));

  Value zero = offset_constant(code, 0),
        round = open_loop(code, zero, offset_constant(code, lines + stages - 1), 1);
  await_copies(part, stages - 2);
  barrier(code);
  open_if(code, is_below(code, round, lines));
  for (int side = LEFT; side <= RIGHT; side++) {
    Value stage = residue(code, round, stages);
    copy_tile(product, side, stage, times_constant(code, round, line_elements(product)));
  }
  close_scope(code);
  commit_copies(part);
  Value line = plus_constant(code, round, 1 - stages);
  open_if(code, both(code, has_work, is_below(code, line, lines)));
  Value stage = residue(code, line, stages);
  multiply_line(product, sums, stage, times_constant(code, line, line_elements(product)));
  close_scope(code);
  close_scope(code);
  barrier(code);
}

// Evaluates and stores what follows from the sums at `index` in each group. `own` is the first group's, in
// the first of the planes that the warps' shares of the terms are in.
static void finish_sums(const Product *product, Value own, int64_t plane, Index index) {
  Code *code = product->part->code;
  Value sums[MAX_GROUPS];
  for (int group = 0; group < product->groups; group++) {
    for (int share = 0; share < product->tiling.term_warps; share++) {
      int64_t offset = share * plane + (int64_t)group * product->group_columns;
      Value term = load_now(code, advance_by(code, own, offset), REAL, code->lanes);
      sums[group] = share == 0 ? term : plus(code, sums[group], term);
    }
  }
  emit_product_stores(product->part->emitter, &index, sums);
}

static void store_block(const Product *product, const WarpSums *sums) {
  CudaPart *part = product->part;
  Code *code = part->code;
  Tiling tiling = product->tiling;
  int64_t pitch = tiling.columns + 8, plane = tiling.rows * pitch;
  Value planes = shared_words(part, tiling.term_warps * plane);
  WarpPlace warp = place_warp(product);
  store_warp_sums(part, sums,
                  element_pointer(code, planes, INTEGERS(plane, pitch, 1),
                                  &(Index){{warp.first_step, warp.first[LEFT], warp.first[RIGHT]}}),
                  pitch);
  barrier(code);

  int columns = product->group_columns, lanes = vector_lanes(part->kernel, product->group_width);
  // A small block is done sooner by all of its threads than by a few with long vectors.
  while (lanes > 1 && tiling.rows * columns / lanes < BLOCK_THREADS) lanes /= 2;
  Value row =
      open_loop(code, part->thread, offset_constant(code, tiling.rows * columns / lanes), BLOCK_THREADS);
  Value column = times_constant(code, residue(code, part->thread, columns / lanes), lanes);
  row = quotient(code, row, columns / lanes);
  if (columns == WARP_THREADS / 2) {
    // Two rows are read at once, and it is those that are two apart that share no bank.
    Value low = take_digit(code, &row, 2), high = take_digit(code, &row, 2);
    row = plus(code, times_constant(code, plus(code, times_constant(code, row, 2), low), 2), high);
  }
  Indices indices = product->indices;
  Value is_real = locate(product, &product->sides[LEFT], plus(code, product->corner[LEFT], row), &indices);
  Value position = plus(code, product->corner[RIGHT], column);
  open_guard(code, both(code, is_real, is_below(code, position, product->group_width)));
  code->lanes = lanes;
  indices.of[product->sides[RIGHT].letters[0] - 'a'] = with_stride(position, lanes > 1);
  Value own = element_pointer(code, planes, INTEGERS(pitch, 1), &(Index){{row, column}});
  finish_sums(product, own, plane, index_of(code, product->equation.result, &indices));
  close_scope(code);
  close_scope(code);
}

// Positions follow memory, so that the chunks of a line lie in whole sectors.
static int64_t widening_of(const Product *product, int side) {
  const Node *value = operand(product->dot, side);
  while (value->op == OP_SELECT || has_trait(value, VIEW)) value = operand(value, value->op == OP_SELECT);
  int chunk = chunk_elements(product->precision);
  if (value->op == OP_STAGE && value->attributes.count == chunk) return chunk;
  return stage_multiple(product->precision, size_of_letter(product, fastest_letter(product, side)));
}

static Product plan_product(CudaPart *part) {
  const Node *dot = part->kernel->anchor;
  Product product = {.part = part,
                     .dot = dot,
                     .equation = equation_of(dot),
                     .precision = (Precision)dot->attributes.mantissa};
  const char *left = product.equation.operands[LEFT], *right = product.equation.operands[RIGHT],
             *result = product.equation.result;
  for (int axis = 0; left[axis] != '\0'; axis++) {
    product.sizes[left[axis] - 'a'] = size_of(operand(dot, LEFT), axis);
    if (axis_of_letter(result, left[axis]) < 0)
      add_letter(&product.terms, left[axis]);
    else if (axis_of_letter(right, left[axis]) < 0)
      add_letter(&product.sides[LEFT], left[axis]);
  }
  for (int axis = 0; result[axis] != '\0'; axis++) {
    product.sizes[result[axis] - 'a'] = size_of(dot, axis);
    if (axis_of_letter(right, result[axis]) >= 0)
      add_letter(result[axis + 1] == '\0' ? &product.sides[RIGHT] : &product.outer, result[axis]);
  }
  TilingProblem problem = {.precision = product.precision};
  char fastest_term = '\0';
  for (int side = LEFT; side <= RIGHT; side++) {
    char fastest = fastest_letter(&product, side);
    problem.has_term_lines[side] = product.has_term_lines[side] = axis_of_letter(result, fastest) >= 0;
    if (!product.has_term_lines[side]) fastest_term = fastest;
    product.multiples[fastest - 'a'] = larger(product.multiples[fastest - 'a'], widening_of(&product, side));
    measure_space(&product, &product.sides[side], fastest);
    problem.extents[side] = product.sides[side].extent;
  }
  measure_space(&product, &product.terms, fastest_term);
  measure_space(&product, &product.outer, '\0');
  problem.outer_count = product.outer.extent;
  product.groups = (int)larger(1, part->kernel->groups);
  product.group_width = size_of(dot, dot->type.rank - 1) / product.groups;
  int shares = product.groups == 3 ? 4 : product.groups;  // Of a block's columns, which are a power of two.
  if (shares > 1) problem.extents[RIGHT] = shares * product.group_width;
  product.tiling = choose_tiling(&problem);
  product.group_columns = product.tiling.columns / shares;
  product.widths[LEFT] = product.tiling.rows;
  product.widths[RIGHT] = product.tiling.columns;
  return product;
}

void schedule_cuda_product(CudaPart *part) {
  Code *code = part->code;
  Product product = plan_product(part);
  int spans[] = {product.tiling.rows, product.group_columns};
  int64_t counts[] = {ceil_divide(product.sides[LEFT].extent, spans[LEFT]),
                      ceil_divide(product.group_width, spans[RIGHT])};
  Value block = open_blocks(part, product.outer.extent * counts[LEFT] * counts[RIGHT]);
  // Neighbouring blocks share their rows, which then come from the second cache.
  for (int side = RIGHT; side >= LEFT; side--)
    product.corner[side] = times_constant(code, take_digit(code, &block, counts[side]), spans[side]);
  locate(&product, &product.outer, block, &product.indices);
  WarpSums *sums = NEW(code->arena, WarpSums);
  start_warp_sums(code, sums, product.tiling.rows / product.tiling.row_warps,
                  product.tiling.columns / product.tiling.column_warps);
  multiply_all_lines(&product, sums);
  store_block(&product, sums);
  close_scope(code);
}
