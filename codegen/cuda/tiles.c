#include "codegen/cuda/tiles.h"

bool has_async_copies(const CudaPart *part) { return part->target->capability >= 80; }

Value chunk_pointer(Code *code, const Tile *tile, Value line, Value chunk) {
  if (tile->pitch != 0)
    return element_pointer(code, tile->words, INTEGERS((int64_t)tile->pitch * CHUNK_WORDS, CHUNK_WORDS),
                           &(Index){{line, chunk}});
  // ldmatrix reads one chunk from each of 8 lines. Term lines of f32 are read word by word: 2 chunks from
  // each of 4.
  bool is_read_by_words = tile->has_term_lines && tile->precision != PRECISION_BF16;
  Value twist =
      is_read_by_words ? times_constant(code, residue(code, line, 4), 2) : residue(code, line, LINE_CHUNKS);
  Value place = binary(code, "arith.xori", take_digit(code, &chunk, LINE_CHUNKS), twist);
  return element_pointer(code, tile->words, INTEGERS(tile->lines * LINE_WORDS, LINE_WORDS, CHUNK_WORDS),
                         &(Index){{chunk, line, place}});
}

void copy_chunk(CudaPart *part, Value destination, Value source, Value bytes) {
  Code *code = part->code;
  if (has_async_copies(part)) {
    write_pinned(code, REAL, 0, "nvvm.cp.async.shared.global $0, $1, 16, cache = cg, $2 : #0, #1, #2",
                 VALUES(destination, source, bytes));
    return;
  }
  code->lanes = CHUNK_WORDS;
  source.points_at_bf16 = false;
  source.zero_bits = 4;
  Value is_wanted = compare(code, "slt", with_stride(constant_of(code, INTEGER, 0), ELEMENT_BYTES), bytes);
  Value words = load_now(code, source, REAL, CHUNK_WORDS);
  store_now(code, destination, choose(code, is_wanted, words, constant_of(code, REAL, 0)));
  code->lanes = 1;
}

void commit_copies(CudaPart *part) {
  if (has_async_copies(part)) write_pinned(part->code, REAL, 0, "nvvm.cp.async.commit.group", 0, NULL);
}

void await_copies(CudaPart *part, int groups) {
  if (has_async_copies(part))
    write_pinned(part->code, REAL, 0, format_string(part->code->arena, "nvvm.cp.async.wait.group %d", groups),
                 0, NULL);
}

void start_warp_sums(Code *code, WarpSums *sums, int rows, int columns) {
  sums->rows = rows;
  sums->columns = columns;
  for (int row = 0; row < rows / 16; row++) {
    for (int column = 0; column < columns / 8; column++) {
      for (int number = 0; number < 4; number++) {
        sums->sums[row][column][number] = new_variable(code, REAL, 1);
        store_now(code, sums->sums[row][column][number], constant_of(code, REAL, 0));
      }
    }
  }
}

Seat seat_of(CudaPart *part) {
  Seat seat = {.lane = residue(part->code, part->thread, WARP_THREADS)};
  seat.group = seat.lane;
  seat.member = take_digit(part->code, &seat.group, 4);
  return seat;
}

Value read_lane(Code *code, Value value, Value lane) {
  Value everyone = constant_of(code, INTEGER, -1), last_lane = constant_of(code, INTEGER, WARP_THREADS - 1);
  Value operands[] = {everyone, value, convert_integer(code, lane, INTEGER), last_lane};
  return write_pure(code, value.kind, 1, "nvvm.shfl.sync idx $0, $1, $2, $3 : #1 -> #r", COUNT_OF(operands),
                    operands);
}

// Of an f32 tile with term lines.
static Value load_word(Code *code, const Tile *tile, Value row, Value term, Kind kind) {
  Value word = take_digit(code, &row, CHUNK_WORDS);
  return load_now(code, advance(code, chunk_pointer(code, tile, term, row), word), kind, 1);
}

static Value part_of(Code *code, Value structure, int number, Kind kind) {
  return write_pure(code, kind, 1, format_string(code->arena, "llvm.extractvalue $0[%d] : #0", number),
                    VALUES(structure));
}

static Value load_matrices(Code *code, const Tile *tile, Seat seat, Value first_row, Value step) {
  Value matrix = seat.lane, line = take_digit(code, &matrix, 8), row_half = take_digit(code, &matrix, 2),
        term_half = matrix;
  Value term_chunk = plus(code, times_constant(code, step, STEP_CHUNKS), term_half);
  Value row_chunk = plus(code, quotient(code, first_row, 8), row_half);
  line = plus(code, line, times_constant(code, tile->has_term_lines ? term_chunk : row_chunk, 8));
  const char *form = format_string(code->arena,
                                   "nvvm.ldmatrix $0 {num = 4 : i32, layout = #nvvm.mma_layout<%s>, shape = "
                                   "#nvvm.ld_st_matrix_shape<m = 8, n = 8>, "
                                   "eltType = #nvvm.ld_st_matrix_elt_type<b16>} : (#0) -> #r",
                                   tile->has_term_lines ? "col" : "row");
  Value pointer = chunk_pointer(code, tile, line, tile->has_term_lines ? row_chunk : term_chunk);
  return write_pinned(code, FOUR_INTEGERS, 1, form, VALUES(pointer));
}

// The tensor cores would truncate, which biases long sums.
static Value round_to_tf32(Code *code, Value real) {
  return write_pure(code, INTEGER, 1, "nvvm.convert.float.to.tf32 $0 {rnd = #nvvm.fp_rnd_mode<rna>}",
                    VALUES(real));
}

// 16 rows by a step of terms, as four registers: the first and second 8 rows of the first chunk's terms, then
// of the second's. That is mma's order for its left operand, and every other one makes a right operand.
static void load_fragment(CudaPart *part, const Tile *tile, Value first_row, Value step, Value fragment[4]) {
  Code *code = part->code;
  Seat seat = seat_of(part);
  bool is_tf32 = tile->precision == PRECISION_TF32;
  Value matrices =
      is_tf32 && tile->has_term_lines ? NO_VALUE : load_matrices(code, tile, seat, first_row, step);
  for (int number = 0; number < 4; number++) {
    Value row = plus_constant(code, plus(code, first_row, seat.group), 8L * (number % 2));
    Value term =
        plus_constant(code, plus(code, times_constant(code, step, 8), seat.member), 4L * (number / 2));
    fragment[number] = matrices.id != 0 ? part_of(code, matrices, number, INTEGER)
                                        : load_word(code, tile, row, term, INTEGER);
    if (is_tf32) fragment[number] = round_to_tf32(code, cast(code, "arith.bitcast", fragment[number], REAL));
  }
}

static void multiply_fragments(Code *code, Precision precision, const Value left[4], Value right_first,
                               Value right_second, const Value block[4]) {
  const char *type = precision == PRECISION_BF16 ? "bf16" : "tf32";
  const char *form = format_string(code->arena,
                                   "nvvm.mma.sync A[$0, $1, $2, $3] B[$4, $5] C[$6, $7, $8, $9] {layoutA = "
                                   "#nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>, "
                                   "multiplicandAPtxType = #nvvm.mma_type<%s>, multiplicandBPtxType = "
                                   "#nvvm.mma_type<%s>, shape = #nvvm.shape<m = 16, n = 8, k = %d>} "
                                   ": (i32, i32, f32) -> #r",
                                   type, type, STEP_CHUNKS * chunk_elements(precision));
  Value operands[10] = {left[0], left[1], left[2], left[3], right_first, right_second};
  for (int number = 0; number < 4; number++) operands[6 + number] = load_now(code, block[number], REAL, 1);
  Value result = write_pinned(code, FOUR_REALS, 1, form, COUNT_OF(operands), operands);
  for (int number = 0; number < 4; number++)
    store_now(code, block[number], part_of(code, result, number, REAL));
}

static void multiply_on_tensor_cores(CudaPart *part, const WarpSums *sums, const TileBlocks *left,
                                     const TileBlocks *right, Value step) {
  Value columns[MOST_COLUMN_BLOCKS / 2][4] = {0}, rows[4];
  for (int pair = 0; pair < right->count; pair++)
    load_fragment(part, &right->tile, right->firsts[pair], step, columns[pair]);
  for (int row = 0; row < left->count; row++) {
    load_fragment(part, &left->tile, left->firsts[row], step, rows);
    for (int column = 0; column < 2 * right->count; column++)
      multiply_fragments(part->code, left->tile.precision, rows, columns[column / 2][column % 2],
                         columns[column / 2][column % 2 + 2], sums->sums[row][column]);
  }
}

// The terms of one chunk, for one row.
static void load_terms(Code *code, const Tile *tile, Value row, Value chunk, Value terms[CHUNK_WORDS]) {
  Value vector = tile->has_term_lines
                     ? NO_VALUE
                     : load_now(code, chunk_pointer(code, tile, row, chunk), REAL, CHUNK_WORDS);
  for (int term = 0; term < CHUNK_WORDS; term++)
    terms[term] = vector.id != 0
                      ? extract_lane(code, vector, term)
                      : load_word(code, tile, row,
                                  plus_constant(code, times_constant(code, chunk, CHUNK_WORDS), term), REAL);
}

static void multiply_exactly(CudaPart *part, const WarpSums *sums, const TileBlocks *left,
                             const TileBlocks *right, Value step) {
  Code *code = part->code;
  Seat seat = seat_of(part);
  Value first_chunk = times_constant(code, step, STEP_CHUNKS);
  Value chunk = open_loop(code, first_chunk, plus_constant(code, first_chunk, STEP_CHUNKS), 1);
  Value rows[2 * MOST_ROW_BLOCKS][CHUNK_WORDS] = {0}, terms[CHUNK_WORDS];
  for (int row = 0; row < sums->rows / 8; row++) {
    Value own = plus(code, left->firsts[row / 2], seat.group);
    load_terms(code, &left->tile, plus_constant(code, own, 8L * (row % 2)), chunk, rows[row]);
  }
  for (int column = 0; column < sums->columns / 4; column++) {
    Value own = plus(code, right->firsts[column / 4], times_constant(code, seat.member, 2));
    load_terms(code, &right->tile, plus_constant(code, own, 8L * (column / 2 % 2) + column % 2), chunk,
               terms);
    for (int row = 0; row < sums->rows / 8; row++) {
      Value variable = sums->sums[row / 2][column / 2][2 * (row % 2) + column % 2],
            sum = load_now(code, variable, REAL, 1);
      for (int term = 0; term < CHUNK_WORDS; term++)
        sum = multiply_add(code, rows[row][term], terms[term], sum);
      store_now(code, variable, sum);
    }
  }
  close_scope(code);
}

void multiply_blocks(CudaPart *part, const WarpSums *sums, const TileBlocks *left, const TileBlocks *right,
                     Value step) {
  (left->tile.precision == PRECISION_F32 ? multiply_exactly : multiply_on_tensor_cores)(part, sums, left,
                                                                                        right, step);
}

static TileBlocks blocks_from(Code *code, const Tile *tile, Value first, int rows) {
  TileBlocks blocks = {.tile = *tile, .count = rows / 16};
  for (int block = 0; block < blocks.count; block++)
    blocks.firsts[block] = plus_constant(code, first, 16L * block);
  return blocks;
}

void multiply_step(CudaPart *part, const WarpSums *sums, const Tile *left, Value first_row, const Tile *right,
                   Value first_column, Value step) {
  TileBlocks rows = blocks_from(part->code, left, first_row, sums->rows),
             columns = blocks_from(part->code, right, first_column, sums->columns);
  multiply_blocks(part, sums, &rows, &columns, step);
}

static Value pair_of(Code *code, Value first, Value second) {
  Value vector = write_pure(code, REAL, 2, "vector.broadcast $0 : #0 to #r", VALUES(first));
  return insert_lane(code, vector, 1, second);
}

// Two blocks of sums are just mma's left operand, once each pair of columns is packed.
static void multiply_held_in_bf16(CudaPart *part, const WarpSums *sums, const Value *const held[2],
                                  const Tile *right) {
  Code *code = part->code;
  Value left[4], columns[4], zero = offset_constant(code, 0);
  for (int number = 0; number < 4; number++) {
    const Value *pair = &held[number / 2][2L * (number % 2)];
    Value halves = cast(code, "arith.truncf", pair_of(code, pair[0], pair[1]), HALF);
    left[number] = write_pure(code, INTEGER, 1, "llvm.bitcast $0 : #0 to #r", VALUES(halves));
  }
  for (int column = 0; column < sums->columns / 8; column++) {
    if (column % 2 == 0) load_fragment(part, right, offset_constant(code, 8L * column), zero, columns);
    multiply_fragments(code, PRECISION_BF16, left, columns[column % 2], columns[column % 2 + 2],
                       sums->sums[0][column]);
  }
}

// mma wants the terms t and t + 4 where a thread holds 2t and 2t + 1, so the right operand's are taken in
// that order too.
static void multiply_held_in_tf32(CudaPart *part, const WarpSums *sums, const Value *const held[2],
                                  const Tile *right) {
  Code *code = part->code;
  Seat seat = seat_of(part);
  for (int step = 0; step < 2; step++) {
    Value left[4], terms[2];
    for (int number = 0; number < 4; number++)
      left[number] = round_to_tf32(code, held[step][2 * (number % 2) + number / 2]);
    for (int column = 0; column < sums->columns / 8; column++) {
      for (int side = 0; side < 2; side++) {
        Value line = plus_constant(code, times_constant(code, seat.member, 2), 8L * step + side);
        Value chunk = chunk_pointer(code, right, line, offset_constant(code, 2L * column));
        terms[side] = round_to_tf32(code, load_now(code, advance(code, chunk, seat.group), REAL, 1));
      }
      multiply_fragments(code, PRECISION_TF32, left, terms[0], terms[1], sums->sums[0][column]);
    }
  }
}

// The four threads that hold a row hand their terms round in turn.
static void multiply_held_exactly(CudaPart *part, const WarpSums *sums, const Value *const held[2],
                                  const Tile *right) {
  Code *code = part->code;
  Seat seat = seat_of(part);
  Value zero = offset_constant(code, 0), own_column = times_constant(code, seat.member, 2);
  Value member = open_loop(code, zero, offset_constant(code, 4), 1);
  Value holder = plus(code, times_constant(code, seat.group, 4), member);
  for (int term = 0; term < 4; term++) {
    Value line = plus_constant(code, times_constant(code, member, 2), 8L * (term / 2) + term % 2);
    for (int column = 0; column < sums->columns / 8; column++) {
      Value chunk = chunk_pointer(code, right, line, offset_constant(code, 2L * column));
      Value pair = load_now(code, advance(code, chunk, own_column), REAL, 2);
      for (int number = 0; number < 4; number++) {
        Value variable = sums->sums[0][column][number];
        Value left = read_lane(code, held[term / 2][2 * (number / 2) + term % 2], holder);
        Value sum = load_now(code, variable, REAL, 1);
        store_now(code, variable, multiply_add(code, left, extract_lane(code, pair, number % 2), sum));
      }
    }
  }
  close_scope(code);
}

void multiply_held(CudaPart *part, const WarpSums *sums, const Value first[4], const Value second[4],
                   const Tile *right, Value first_term) {
  const Value *const held[] = {first, second};
  Tile terms = *right;
  terms.words = chunk_pointer(part->code, right, first_term, offset_constant(part->code, 0));
  terms.has_term_lines = true;
  if (terms.precision == PRECISION_BF16)
    multiply_held_in_bf16(part, sums, held, &terms);
  else if (terms.precision == PRECISION_TF32)
    multiply_held_in_tf32(part, sums, held, &terms);
  else
    multiply_held_exactly(part, sums, held, &terms);
}

void store_warp_sums(CudaPart *part, const WarpSums *sums, Value corner, int64_t pitch) {
  Code *code = part->code;
  Seat seat = seat_of(part);
  Value own = element_pointer(code, corner, INTEGERS(pitch, 2), &(Index){{seat.group, seat.member}});
  for (int row = 0; row < sums->rows / 8; row++) {
    for (int column = 0; column < sums->columns / 8; column++) {
      const Value *pair = &sums->sums[row / 2][column][2L * (row % 2)];
      Value first = load_now(code, pair[0], REAL, 1);
      Value vector = pair_of(code, first, load_now(code, pair[1], REAL, 1));
      store_now(code, advance(code, own, offset_constant(code, 8 * (row * pitch + column))), vector);
    }
  }
}
