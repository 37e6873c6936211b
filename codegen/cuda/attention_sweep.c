#include "codegen/cuda/attention_sweep.h"

#include <assert.h>

enum { LINES_AT_ONCE = BLOCK_THREADS / LINE_CHUNKS };

typedef enum { ALONG_ROWS, ALONG_COLUMNS, ALONG_DIAGONALS } Direction;

static Direction direction_of(const Sweep *sweep, TiledRole factor) {
  AttentionIndex index = index_of_factor(factor);
  if (index == sweep->owner) return ALONG_ROWS;
  return index == (sweep->owner == BY_QUERY ? BY_KEY : BY_QUERY) ? ALONG_COLUMNS : ALONG_DIAGONALS;
}

// ---- Shared memory

static int round_columns(const Sweep *sweep) { return sweep->tiles.groups * sweep->tiles.warp_columns; }
static int line_chunks(const Sweep *sweep) { return sweep->width / chunk_elements(sweep->precision); }
static int line_pitch(const Sweep *sweep) { return line_chunks(sweep) + 1; }

// The lines that are copied before the first round's.
static int leading_lines(const Sweep *sweep, TiledRole factor) {
  return direction_of(sweep, factor) == ALONG_COLUMNS ? 0 : sweep->tiles.rows;
}

static int ring_lines(const Sweep *sweep, TiledRole factor) {
  if (tiled_operand(sweep->node, factor) == NULL) return 0;
  bool moves = direction_of(sweep, factor) != ALONG_ROWS;
  return leading_lines(sweep, factor) + (moves ? sweep->tiles.stages * round_columns(sweep) : 0);
}

static int64_t words_before(const Sweep *sweep, int end) {
  int64_t lines = 0;
  for (int factor = 0; factor < end; factor++) lines += ring_lines(sweep, (TiledRole)factor);
  return lines * line_pitch(sweep) * CHUNK_WORDS;
}

static Tile tile_of(const Sweep *sweep, TiledRole factor) {
  Code *code = sweep->part->code;
  return (Tile){
      .words = advance(code, sweep->part->shared, offset_constant(code, words_before(sweep, factor))),
      .precision = sweep->precision,
      .pitch = line_pitch(sweep)};
}

static int row_warps(const Sweep *sweep) { return sweep->tiles.rows / 16; }
static int spare_warps(const Sweep *sweep) { return BLOCK_WARPS / row_warps(sweep) / sweep->tiles.groups; }

static int64_t plane_words(const Sweep *sweep) { return sweep->tiles.rows * plane_pitch(sweep); }

// The first that fit. Wide rounds share more of the work on each row, but only narrow heads leave them the
// registers.
// A round must divide the rows, or a band's copies would cross the end of its ring.
static void choose_tiles(Sweep *sweep) {
  static const SweepTiles choices[] = {{64, 2, 32, 2}, {64, 2, 16, 2}, {64, 2, 16, 1}, {64, 1, 16, 1},
                                       {32, 2, 16, 1}, {32, 1, 16, 1}, {16, 1, 16, 1}};
  int64_t limit = has_async_copies(sweep->part) ? LARGE_BLOCK_BYTES : SMALL_BLOCK_BYTES;
  int steps = line_chunks(sweep) / STEP_CHUNKS;
  for (int index = 0;; index++) {
    assert(index < COUNT_OF(choices));
    sweep->tiles = choices[index];
    sweep->slices = (int)smaller(spare_warps(sweep), steps & -steps);
    int64_t words = larger(words_before(sweep, TILED_FACTORS), sweep->tiles.groups * plane_words(sweep));
    if (ELEMENT_BYTES * words > (index == 0 ? smaller(limit, HALF_OF_SHARED_BYTES) : limit) ||
        sweep->width / sweep->slices > MOST_WARP_WIDTH)
      continue;
    shared_words(sweep->part, words);
    return;
  }
}

// The index along its operand of a factor's line, counted from the sweep's first.
static Value frame_of_line(const Sweep *sweep, TiledRole factor, Value line) {
  Code *code = sweep->part->code;
  Direction direction = direction_of(sweep, factor);
  Value first = direction == ALONG_ROWS ? sweep->first_row : sweep->first_column;
  if (direction == ALONG_DIAGONALS)
    first = plus_constant(code, minus(code, first, sweep->first_row), 1 - sweep->tiles.rows);
  Value coordinate = plus(code, first, line);
  if (factor != TILED_POSITIONS) return coordinate;
  return (sweep->owner == BY_QUERY ? plus : minus)(code, offset_constant(code, sweep->frames - 1),
                                                   coordinate);
}

// What is padding, or is no element at all, arrives as zeros. The stage's own rows end in zeros.
static void copy_line_chunk(const Sweep *sweep, TiledRole factor, Value destination, Value frame,
                            Value chunk) {
  Code *code = sweep->part->code;
  int elements = chunk_elements(sweep->precision);
  bool is_positions = factor == TILED_POSITIONS;
  Value zero = offset_constant(code, 0), column = times_constant(code, chunk, elements);
  Value is_frame = compare(code, "ult", frame,
                           is_positions ? offset_constant(code, 2 * sweep->frames - 1) : sweep->length);
  Value is_column = is_below(code, column, sweep->head_size);
  Index index = origin(code);
  int axis = 0;
  if (!is_positions) index.along[axis++] = sweep->batch_row;
  index.along[axis++] = choose(code, is_frame, frame, zero);
  index.along[axis++] = sweep->head;
  index.along[axis] = choose(code, is_column, column, zero);
  Value is_real = both(code, is_frame, is_column);
  Value source = evaluate_address(sweep->part->emitter, tiled_operand(sweep->node, factor), &index, &is_real);
  Value bytes = offset_constant(code, (int64_t)CHUNK_WORDS * ELEMENT_BYTES);
  copy_chunk(sweep->part, destination, source,
             convert_integer(code, choose(code, is_real, bytes, zero), INTEGER));
}

// Eight neighbouring threads copy neighbouring chunks of one line.
static void copy_lines(const Sweep *sweep, TiledRole factor, Value first, int count) {
  Code *code = sweep->part->code;
  Tile tile = tile_of(sweep, factor);
  Value own_line = sweep->part->thread, own_chunk = take_digit(code, &own_line, LINE_CHUNKS);
  Value in_ring = plus(code, residue(code, first, ring_lines(sweep, factor)), own_line);
  Value line = plus(code, first, own_line);
  for (int done = 0; done < line_chunks(sweep); done += LINE_CHUNKS) {
    Value chunk = plus_constant(code, own_chunk, done);
    Value is_line = count < LINES_AT_ONCE ? is_below(code, own_line, count) : NO_VALUE;
    open_if(code, both(code, is_line, is_below(code, chunk, line_chunks(sweep))));
    for (int more = 0; more < count; more += LINES_AT_ONCE) {
      Value destination = chunk_pointer(code, &tile, plus_constant(code, in_ring, more), chunk);
      Value frame = frame_of_line(sweep, factor, plus_constant(code, line, more));
      copy_line_chunk(sweep, factor, destination, frame, chunk);
    }
    close_scope(code);
  }
}

// The lines that the round from `column` on needs, and no earlier one.
static void copy_round(const Sweep *sweep, Value column) {
  for (TiledRole factor = 0; factor <= TILED_COTANGENT; factor++)
    if (ring_lines(sweep, factor) > 0 && direction_of(sweep, factor) != ALONG_ROWS)
      copy_lines(sweep, factor, plus_constant(sweep->part->code, column, leading_lines(sweep, factor)),
                 round_columns(sweep));
  commit_copies(sweep->part);
}

// ---- The rounds

// The columns that can hold a seen cell of the block's rows.
static void bound_columns(Sweep *sweep) {
  Code *code = sweep->part->code;
  const Attributes *window = &sweep->node->attributes;
  int64_t lowest = 1 - sweep->frames, highest = sweep->frames - 1;  // Of i - j.
  if (window->chunk > 0) lowest = larger(lowest, 1 - window->chunk);
  if (window->chunk > 0 && window->history >= 0)
    highest = smaller(highest, window->chunk - 1 + window->history);
  if (window->causal) lowest = 0;
  Value zero = offset_constant(code, 0), top = sweep->first_row,
        below = plus_constant(code, top, sweep->tiles.rows);
  Value first = top, end, has_rows;
  if (sweep->owner == BY_OFFSET) {
    end = plus(code, sweep->length, plus_constant(code, below, -1));
    has_rows = compare(code, "sle", top, offset_constant(code, highest));
    has_rows = both(code, has_rows, compare(code, "sgt", below, offset_constant(code, lowest)));
  } else {
    first = plus_constant(code, top, sweep->owner == BY_QUERY ? -highest : lowest);
    end = plus_constant(code, below, sweep->owner == BY_QUERY ? -lowest : highest);
    has_rows = compare(code, "slt", top, sweep->length);
  }
  sweep->first_column = greatest(code, first, zero);
  sweep->end_column = choose(code, has_rows, least(code, end, sweep->length), zero);
}

Sweep open_sweep(CudaPart *part) {
  Code *code = part->code;
  const Node *node = part->kernel->anchor, *query = tiled_operand(node, TILED_QUERY);
  Sweep sweep = {.part = part,
                 .node = node,
                 .owner = node->op == OP_TILED_ATTENTION ? BY_QUERY : (AttentionIndex)node->attributes.axis,
                 .precision = (Precision)node->attributes.mantissa,
                 .frames = size_of(query, 1),
                 .head_size = size_of(query, 3)};
  sweep.width = (int)tiled_width(sweep.head_size, sweep.precision);
  choose_tiles(&sweep);
  // Neighbouring blocks have the same head, whose lines then come from the second cache.
  int64_t row_blocks = ceil_divide(size_of(node, 1), sweep.tiles.rows);
  sweep.batch_row = open_blocks(part, size_of(node, 0) * size_of(node, 2) * row_blocks);
  sweep.first_row = times_constant(code, take_digit(code, &sweep.batch_row, row_blocks), sweep.tiles.rows);
  if (sweep.owner == BY_OFFSET) sweep.first_row = plus_constant(code, sweep.first_row, 1 - sweep.frames);
  sweep.head = take_digit(code, &sweep.batch_row, size_of(node, 2));
  Index index = origin(code);
  index.along[0] = sweep.batch_row;
  Value length = evaluate(part->emitter, tiled_operand(node, TILED_LENGTHS), &index);
  length = greatest(code, convert_integer(code, length, OFFSET), offset_constant(code, 0));
  sweep.length = least(code, length, offset_constant(code, sweep.frames));
  bound_columns(&sweep);
  // By way of a shuffle, so that ptxas knows that no warp is divided by the branches on it.
  Value warp = convert_integer(code, quotient(code, part->thread, WARP_THREADS), INTEGER);
  warp = convert_integer(code, read_lane(code, warp, offset_constant(code, 0)), OFFSET);
  sweep.warp_row = times_constant(code, take_digit(code, &warp, row_warps(&sweep)), 16);
  bool has_spares = spare_warps(&sweep) > 1;
  sweep.group = has_spares ? take_digit(code, &warp, sweep.tiles.groups) : warp;
  sweep.slice = has_spares ? warp : offset_constant(code, 0);
  return sweep;
}

void open_rounds(Sweep *sweep) {
  CudaPart *part = sweep->part;
  Code *code = part->code;
  Value zero = offset_constant(code, 0), columns = minus(code, sweep->end_column, sweep->first_column);
  open_guard(code, compare(code, "sgt", columns, zero));
  for (TiledRole factor = 0; factor <= TILED_COTANGENT; factor++)
    if (ring_lines(sweep, factor) > 0 && leading_lines(sweep, factor) > 0)
      copy_lines(sweep, factor, zero, sweep->tiles.rows);
  if (sweep->tiles.stages > 1) copy_round(sweep, zero);

  Value column = open_loop(code, zero, columns, round_columns(sweep));
  if (sweep->tiles.stages == 1) {
    barrier(code);
    copy_round(sweep, column);
  }
  await_copies(part, 0);
  barrier(code);
  if (sweep->tiles.stages > 1) {
    Value next = plus_constant(code, column, round_columns(sweep));
    open_if(code, compare(code, "slt", next, columns));
    copy_round(sweep, next);
    close_scope(code);
  }
  sweep->warp_column = plus(code, column, times_constant(code, sweep->group, sweep->tiles.warp_columns));
  Value has_rows = compare(code, "slt", plus(code, sweep->first_row, sweep->warp_row), sweep->length);
  has_rows = both(code, has_rows, is_below(code, sweep->slice, sweep->slices));
  open_if(code, both(code, has_rows, compare(code, "slt", sweep->warp_column, columns)));
}

void close_rounds(const Sweep *sweep) {
  for (int scope = 0; scope < 3; scope++) close_scope(sweep->part->code);
}

// ---- Products

// The lines of a factor that the warp's cells need, in blocks of 16. Cell (row, column) has the line
// column - row + 15 of a band.
static TileBlocks blocks_of(const Sweep *sweep, TiledRole factor) {
  Code *code = sweep->part->code;
  Direction direction = direction_of(sweep, factor);
  TileBlocks blocks = {.tile = tile_of(sweep, factor), .count = 1, .firsts = {sweep->warp_row}};
  if (direction == ALONG_ROWS) return blocks;
  blocks.count = sweep->tiles.warp_columns / 16 + (direction == ALONG_DIAGONALS);
  Value first = sweep->warp_column;
  if (direction == ALONG_DIAGONALS)
    first = plus_constant(code, minus(code, first, sweep->warp_row), sweep->tiles.rows - 16);
  for (int block = 0; block < blocks.count; block++)
    blocks.firsts[block] = residue(code, plus_constant(code, first, 16L * block), ring_lines(sweep, factor));
  return blocks;
}

static TileBlocks some_blocks(const TileBlocks *all, int first, int count) {
  TileBlocks some = {.tile = all->tile, .count = count};
  for (int block = 0; block < count; block++) some.firsts[block] = all->firsts[first + block];
  return some;
}

// Gives Cells for each of the left factor's blocks.
static void multiply_lines(const Sweep *sweep, const TileBlocks *left, const TileBlocks *right,
                           Cells *products) {
  Code *code = sweep->part->code;
  WarpSums *sums = NEW(code->arena, WarpSums);
  start_warp_sums(code, sums, 16 * left->count, 16 * right->count);
  int steps = line_chunks(sweep) / STEP_CHUNKS;
  if (sweep->precision == PRECISION_F32) {
    Value zero = offset_constant(code, 0);
    multiply_blocks(sweep->part, sums, left, right, open_loop(code, zero, offset_constant(code, steps), 1));
    close_scope(code);
  } else {
    for (int step = 0; step < steps; step++)
      multiply_blocks(sweep->part, sums, left, right, offset_constant(code, step));
  }
  for (int row = 0; row < left->count; row++) {
    products[row].blocks = 2 * right->count;
    FOR_EACH_CELL (block, number, products[row])
      products[row].at[block][number] = load_now(code, sums->sums[row][block][number], REAL, 1);
  }
}

// Each row moves sideways by its own distance, within the four threads that hold it:
//   result[row, column] = cells[row, column + distance + 8 * skips[row / 8]], or 0 outside them.
// The distance, from 0 to 8, is the same for the thread's two rows.
static Cells slide_rows(const Sweep *sweep, const Cells *cells, int blocks, Value distance,
                        const int skips[2]) {
  Code *code = sweep->part->code;
  Seat seat = seat_of(sweep->part);
  Value pair = times_constant(code, seat.member, 2), zero = constant_of(code, REAL, 0);
  Cells result = {.blocks = blocks};
  FOR_EACH_CELL (block, number, result) {
    // Each thread picks the one of its cells that another will ask for.
    Value reach = plus_constant(code, distance, number % 2), side = residue(code, reach, 2);
    Value is_first = is_below(code, side, 1), offers[2];
    for (int further = 0; further < 2; further++) {
      int source = block + skips[number / 2] + further, first = number - number % 2;
      offers[further] = source < 0 || source >= cells->blocks
                            ? zero
                            : choose(code, is_first, cells->at[source][first], cells->at[source][first + 1]);
    }
    Value offer = choose(code, compare(code, "sge", plus(code, pair, side), distance), offers[0], offers[1]);
    Value holder = residue(code, quotient(code, plus(code, pair, reach), 2), 4);
    result.at[block][number] =
        read_lane(code, offer, plus(code, times_constant(code, seat.group, 4), holder));
  }
  return result;
}

// Each of 16 columns moves along the 8 threads that hold it, and is turned over:
//   result[row, column] = band[column - row + 15, column], where the band has 32 rows.
static void slide_columns(const Sweep *sweep, const Cells band[2], Value (*result)[4]) {
  Code *code = sweep->part->code;
  Seat seat = seat_of(sweep->part);
  for (int cell = 0; cell < 8; cell++) {
    int block = cell / 4, number = cell % 4;
    // The line is 8 * (block - number / 2 + 1) + reach, and two threads trade cells.
    Value reach =
        minus(code, plus_constant(code, times_constant(code, seat.member, 2), 7 + number % 2), seat.group);
    Value offers[2];
    for (int further = 0; further < 2; further++) {
      int eighth = block - number / 2 + 1 + further;
      offers[further] = band[eighth / 2].at[block][2 * (eighth % 2) + number % 2];
    }
    Value offer = choose(code, is_below(code, reach, 8), offers[0], offers[1]);
    Value holder = plus(code, times_constant(code, residue(code, reach, 8), 4), seat.member);
    result[block][number] = read_lane(code, offer, holder);
  }
}

Cells multiply_factors(const Sweep *sweep, TiledRole one, TiledRole other) {
  if (direction_of(sweep, one) == ALONG_COLUMNS || direction_of(sweep, other) == ALONG_ROWS)
    return multiply_factors(sweep, other, one);
  Code *code = sweep->part->code;
  TileBlocks left = blocks_of(sweep, one), right = blocks_of(sweep, other);
  Cells cells = {.blocks = sweep->tiles.warp_columns / 8}, products[2] = {0};
  if (direction_of(sweep, one) == ALONG_ROWS) {
    multiply_lines(sweep, &left, &right, products);
    if (direction_of(sweep, other) == ALONG_COLUMNS) return products[0];
    Value group = seat_of(sweep->part).group;
    return slide_rows(sweep, products, cells.blocks, minus(code, offset_constant(code, 7), group),
                      (int[]){1, 0});
  }
  for (int block = 0; block < right.count; block++) {
    TileBlocks band = some_blocks(&left, block, 2), columns = some_blocks(&right, block, 1);
    multiply_lines(sweep, &band, &columns, products);
    slide_columns(sweep, products, &cells.at[2L * block]);
  }
  return cells;
}

static int slice_width(const Sweep *sweep) { return sweep->width / sweep->slices; }

WarpSums *start_head_sums(const Sweep *sweep) {
  WarpSums *sums = NEW(sweep->part->code->arena, WarpSums);
  start_warp_sums(sweep->part->code, sums, 16, slice_width(sweep));
  return sums;
}

void add_weighted(const Sweep *sweep, const WarpSums *sums, const Cells *weights, TiledRole factor) {
  Cells terms = *weights;
  if (direction_of(sweep, factor) == ALONG_DIAGONALS) {
    Value distance = plus_constant(sweep->part->code, seat_of(sweep->part).group, 1);
    terms = slide_rows(sweep, weights, weights->blocks + 2, distance, (int[]){-2, -1});
  }
  TileBlocks lines = blocks_of(sweep, factor);
  Value first_chunk = times_constant(sweep->part->code, sweep->slice, line_chunks(sweep) / sweep->slices);
  lines.tile.words =
      chunk_pointer(sweep->part->code, &lines.tile, offset_constant(sweep->part->code, 0), first_chunk);
  for (int block = 0; block < lines.count; block++)
    multiply_held(sweep->part, sums, terms.at[2L * block], terms.at[2L * block + 1], &lines.tile,
                  lines.firsts[block]);
}

// ---- Cells

static Value first_warp_row(const Sweep *sweep) {
  return plus(sweep->part->code, sweep->first_row, sweep->warp_row);
}

static Value first_warp_column(const Sweep *sweep) {
  return plus(sweep->part->code, sweep->first_column, sweep->warp_column);
}

// These two count from the warp's first.
static Value row_of_cell(const Sweep *sweep, int number) {
  return plus_constant(sweep->part->code, seat_of(sweep->part).group, 8L * (number / 2));
}

static Value column_of_cell(const Sweep *sweep, int block, int number) {
  Code *code = sweep->part->code;
  return plus_constant(code, times_constant(code, seat_of(sweep->part).member, 2), 8L * block + number % 2);
}

static Value is_seen(const Sweep *sweep, Value query, Value key) {
  Code *code = sweep->part->code;
  const Attributes *window = &sweep->node->attributes;
  Value zero = offset_constant(code, 0), first = zero, end = sweep->length;
  if (window->causal) end = least(code, end, plus_constant(code, query, 1));
  if (window->chunk > 0) {
    int64_t chunk = smaller(window->chunk, sweep->frames);
    Value start = minus(code, query, residue(code, query, chunk));
    end = least(code, end, plus_constant(code, start, chunk));
    if (window->history >= 0)
      first = greatest(code, plus_constant(code, start, -smaller(window->history, sweep->frames)), zero);
  }
  Value count = choose(code, compare(code, "slt", query, sweep->length), minus(code, end, first), zero);
  return compare(code, "ult", minus(code, key, first), count);
}

CellPlace place_cell(const Sweep *sweep, int block, int number) {
  Code *code = sweep->part->code;
  Value row = first_warp_row(sweep), column = first_warp_column(sweep);
  row = plus(code, row, row_of_cell(sweep, number));
  column = plus(code, column, column_of_cell(sweep, block, number));
  CellPlace place = {.query = column, .key = sweep->owner == BY_OFFSET ? minus(code, column, row) : row};
  if (sweep->owner == BY_QUERY) place = (CellPlace){.query = row, .key = column};
  place.is_seen = is_seen(sweep, place.query, place.key);
  return place;
}

// Each lane reads it for one of the warp's queries.
Value query_statistic(const Sweep *sweep, TiledRole role, int block, int number) {
  Code *code = sweep->part->code;
  bool by_row = sweep->owner == BY_QUERY;
  Value query = (by_row ? first_warp_row : first_warp_column)(sweep);
  query = plus(code, query, residue(code, sweep->part->thread, by_row ? 16 : sweep->tiles.warp_columns));
  Index index = origin(code);
  index.along[0] = sweep->batch_row;
  index.along[1] = sweep->head;
  index.along[2] = least(code, query, plus_constant(code, sweep->length, -1));
  Value own = evaluate(sweep->part->emitter, tiled_operand(sweep->node, role), &index);
  return read_lane(code, own, by_row ? row_of_cell(sweep, number) : column_of_cell(sweep, block, number));
}

// ---- The result

int64_t plane_pitch(const Sweep *sweep) { return round_up(sweep->width, 16) + 8; }

static Value plane_row(const Sweep *sweep, Value group, Value row) {
  return element_pointer(sweep->part->code, sweep->part->shared,
                         INTEGERS(plane_words(sweep), plane_pitch(sweep)), &(Index){{group, row}});
}

Value share_sums(const Sweep *sweep, const WarpSums *sums) {
  Code *code = sweep->part->code;
  Value row = plane_row(sweep, sweep->group, sweep->warp_row);
  barrier(code);
  open_if(code, is_below(code, sweep->slice, sweep->slices));
  store_warp_sums(sweep->part, sums,
                  advance(code, row, times_constant(code, sweep->slice, slice_width(sweep))),
                  plane_pitch(sweep));
  close_scope(code);
  return row;
}

ResultPlace open_results(const Sweep *sweep, int64_t columns) {
  CudaPart *part = sweep->part;
  Code *code = part->code;
  barrier(code);
  int lanes = (int)smaller(CHUNK_WORDS, vector_lanes(part->kernel, sweep->head_size));
  Value row = open_loop(code, part->thread, offset_constant(code, sweep->tiles.rows * columns / lanes),
                        BLOCK_THREADS);
  ResultPlace place = {.column = times_constant(code, take_digit(code, &row, columns / lanes), lanes)};
  place.frame = plus(code, sweep->first_row, row);
  if (sweep->owner == BY_OFFSET) place.frame = frame_of_line(sweep, TILED_POSITIONS, row);
  open_guard(code, is_below(code, place.frame, size_of(sweep->node, 1)));
  for (int group = 0; group < sweep->tiles.groups; group++)
    place.rows[group] = plane_row(sweep, offset_constant(code, group), row);
  code->lanes = lanes;
  return place;
}

void close_results(const Sweep *sweep, ResultPlace place, int64_t first_column, Value value) {
  Code *code = sweep->part->code;
  Value column = with_stride(plus_constant(code, place.column, first_column), code->lanes > 1);
  provide(sweep->part->emitter, sweep->node, value);
  emit_stores(sweep->part->emitter, &sweep->node->type,
              &(Index){{sweep->batch_row, place.frame, sweep->head, column}});
  code->lanes = 1;
  close_scope(code);
  close_scope(code);
}
