#include "codegen/cpu/tile.h"

enum { MOST_ROWS = 16, MOST_LANES = 16 };

typedef struct {
  const Tile *tile;
  Value variables[MOST_ROWS][MOST_TILE_VECTORS];
} Sums;

// The element of term number `term + more`.
static Value at_term(Code *code, Value first, int64_t pitch, Value term, int64_t more) {
  return advance_by(code, advance(code, first, times_constant(code, term, pitch)), more * pitch);
}

static Value load_columns(Code *code, const Tile *tile, int vector, Value term, int64_t more) {
  int64_t leader = vector;
  while (tile->right[leader].id == 0) leader--;
  Value first = at_term(code, tile->right[leader], tile->right_pitch, term, more);
  return load_now(code, advance_by(code, first, (vector - leader) * code->lanes), REAL, code->lanes);
}

// The shorter side of the tile stays in registers while the longer one passes.
static void add_term(Code *code, const Sums *sums, Value term, int64_t more) {
  const Tile *tile = sums->tile;
  int lanes = code->lanes;
  Value left = at_term(code, tile->left, tile->left_term_pitch, term, more);
  Value factors[MOST_ROWS] = {0}, columns[MOST_TILE_VECTORS] = {0};
  for (int cell = 0; cell < tile->rows * tile->vectors; cell++) {
    bool by_rows = tile->rows >= tile->vectors;
    int row = by_rows ? cell / tile->vectors : cell % tile->rows,
        vector = by_rows ? cell % tile->vectors : cell / tile->rows;
    if (columns[vector].id == 0) columns[vector] = load_columns(code, tile, vector, term, more);
    if (factors[row].id == 0)
      factors[row] = widen(code, load_now(code, advance_by(code, left, row * tile->left_row_pitch), REAL, 1));
    Value sum = sums->variables[row][vector];
    store_now(code, sum, multiply_add(code, factors[row], columns[vector], load_now(code, sum, REAL, lanes)));
  }
}

static void add_terms(Code *code, const Sums *sums, Span terms, int in_a_round) {
  const Tile *tile = sums->tile;
  if (terms.begin.id == terms.end.id) return;
  Value term = open_loop(code, terms.begin, terms.end, in_a_round);
  for (int stream = 0; stream < MOST_TILE_VECTORS; stream++) {
    if (tile->upcoming[stream].id == 0) continue;
    Value upcoming = at_term(code, tile->upcoming[stream], tile->upcoming_step, term, 0);
    for (int64_t ahead = 0; ahead < in_a_round * tile->upcoming_step;
         ahead += upcoming.points_at_f16 ? 2 * LINE_ELEMENTS : LINE_ELEMENTS)
      prefetch(code, advance_by(code, upcoming, ahead));
  }
  for (int more = 0; more < in_a_round; more++) add_term(code, sums, term, more);
  close_scope(code);
}

static void write_tile(const CpuKernel *cpu, Code *code, const Tile *tile, Value result_pitch) {
  int lanes = code->lanes = cpu->target->lanes;
  Sums sums = {.tile = tile};
  Value zeros = widen(code, constant_of(code, REAL, 0));
  for (int row = 0; row < tile->rows; row++) {
    for (int vector = 0; vector < tile->vectors; vector++) {
      sums.variables[row][vector] = new_variable(code, REAL, lanes);
      store_now(code, sums.variables[row][vector], zeros);
    }
  }
  int round = cpu->is_hot ? cpu->target->terms_in_a_round : 1;
  Value whole = tile->term_count;
  if ((1 << smaller(whole.zero_bits, 8)) < round)
    whole = times_constant(code, quotient(code, whole, round), round);
  add_terms(code, &sums, (Span){offset_constant(code, 0), whole}, round);
  add_terms(code, &sums, (Span){whole, tile->term_count}, 1);
  for (int row = 0; row < tile->rows; row++) {
    for (int vector = 0; vector < tile->vectors; vector++) {
      Value line = advance(code, tile->result, times_constant(code, result_pitch, row));
      Value place = advance_by(code, line, (int64_t)vector * lanes);
      Value sum = load_now(code, sums.variables[row][vector], REAL, lanes);
      if (tile->adds_on.id != 0)
        sum = plus(code, sum, choose(code, tile->adds_on, load_now(code, place, REAL, lanes), zeros));
      store_now(code, place, sum);
    }
  }
}

// In a function of its own, because deep in a kernel's loops LLVM may spill the sums to keep constants.
void multiply_tile(CpuKernel *cpu, const Tile *tile) {
  Tile inside = *tile;
  Subroutine routine = begin_subroutine(cpu->code);
  Value *passed[] = {&inside.term_count, &inside.left, &inside.result, &inside.adds_on};
  for (int index = 0; index < COUNT_OF(passed); index++)
    *passed[index] = pass_value(&routine, *passed[index]);
  for (int vector = 0; vector < MOST_TILE_VECTORS; vector++) {
    inside.right[vector] = pass_value(&routine, tile->right[vector]);
    inside.upcoming[vector] =
        pass_value(&routine, tile->upcoming_step > 0 ? tile->upcoming[vector] : NO_VALUE);
  }
  // As a parameter, since it costs the loop nothing and lets more kernels share the function.
  Value result_pitch = {.id = offset_constant(cpu->code, tile->result_pitch).id, .kind = OFFSET, .lanes = 1};
  write_tile(cpu, routine.code, &inside, pass_value(&routine, result_pitch));
  call_subroutine(&routine);
}

void multiply_columns(CpuKernel *cpu, Tile tile, Value columns, Integers vectors) {
  Code *code = cpu->code;
  for (int choice = 0; choice < vectors.count; choice++) {
    Value is_chosen = NO_VALUE;
    if (choice > 0)
      is_chosen =
          compare(code, "sle", columns, offset_constant(code, vectors.items[choice] * cpu->target->lanes));
    if (choice + 1 < vectors.count) {
      Value narrower = offset_constant(code, vectors.items[choice + 1] * cpu->target->lanes);
      is_chosen = both(code, is_chosen, compare(code, "sgt", columns, narrower));
    }
    tile.vectors = (int)vectors.items[choice];
    if (is_chosen.id != 0) open_if(code, is_chosen);
    multiply_tile(cpu, &tile);
    if (is_chosen.id != 0) close_scope(code);
  }
}

// By swapping ever smaller blocks across the diagonal.
void transpose_square(CpuKernel *cpu, Value from, int64_t from_pitch, Value to, int64_t to_pitch, int rows) {
  Code *code = cpu->code;
  int lanes = cpu->target->lanes;
  Value square[MOST_LANES] = {0};
  for (int row = 0; row < lanes; row++)
    square[row] = load_now(code, advance_by(code, from, row * from_pitch), REAL, lanes);
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    int low[MOST_LANES], high[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      low[lane] = (lane & distance) != 0 ? lanes + lane - distance : lane;
      high[lane] = low[lane] + distance;
    }
    for (int row = 0; row < lanes; row++) {
      if ((row & distance) != 0) continue;
      Value first = square[row], second = square[row + distance];
      square[row] = shuffle(code, first, second, lanes, low);
      square[row + distance] = shuffle(code, first, second, lanes, high);
    }
  }
  for (int row = 0; row < rows; row++) store_now(code, advance_by(code, to, row * to_pitch), square[row]);
}

int64_t pitch_for(int64_t elements) { return (ceil_divide(elements, LINE_ELEMENTS) | 1) * LINE_ELEMENTS; }
