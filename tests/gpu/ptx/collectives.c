// Instructions in which a warp's lanes exchange registers. All the lanes that they name are present.
#include <math.h>

#include "tests/gpu/ptx/machine.h"
#include "tests/gpu/ptx/operations.h"

void do_shuffle(Warp *warp, const Instruction *instruction, LaneMask active) {
  for (int index = 1; index <= 2; index++)
    require_defined(warp, instruction, instruction->sources[index], active, "a shuffle's lane");
  const uint32_t *values = words_of(warp, instruction->sources[0]),
                 *offsets = words_of(warp, instruction->sources[1]);
  const uint32_t *clamps = words_of(warp, instruction->sources[2]),
                 *members = words_of(warp, instruction->members);
  LaneMask offered = defined_lanes(warp, instruction->sources[0]) & active, defined = 0;
  Row taken, in_range;
  for (int lane = 0; lane < LANES; lane++) {
    int offset = (int)offsets[lane] & 31, segment_bits = (int)(clamps[lane] >> 8) & 31;
    int segment = lane & segment_bits, bound = segment | ((int)clamps[lane] & 31 & ~segment_bits);
    int source = segment | (offset & ~segment_bits);
    if (instruction->mode == SHUFFLE_UP) source = lane - offset;
    if (instruction->mode == SHUFFLE_DOWN) source = lane + offset;
    if (instruction->mode == SHUFFLE_BUTTERFLY) source = lane ^ offset;
    bool valid = instruction->mode == SHUFFLE_UP ? source >= bound : source <= bound;
    if (!valid) source = lane;
    taken.lanes[lane] = values[source];
    in_range.lanes[lane] = valid ? ALL_LANES : 0;
    defined |= ((offered & members[lane]) >> source & 1) << lane;
  }
  write_result(warp, instruction->results[0], &taken, active, defined);
  if (instruction->results[1].is_register)
    write_result(warp, instruction->results[1], &in_range, active, ALL_LANES);
}

void do_vote(Warp *warp, const Instruction *instruction, LaneMask active) {
  require_defined(warp, instruction, instruction->sources[0], active, "a vote");
  LaneMask ayes = nonzero_lanes(words_of(warp, instruction->sources[0]));
  Row outcomes;
  for (int lane = 0; lane < LANES; lane++) {
    LaneMask voters = words_of(warp, instruction->members)[lane] & active, ballot = ayes & voters;
    bool all = ballot == voters, any = ballot != 0;
    bool holds = instruction->mode == VOTE_ALL ? all : instruction->mode == VOTE_ANY ? any : all || !any;
    outcomes.lanes[lane] = instruction->mode == VOTE_BALLOT ? ballot : -(uint32_t)holds;
  }
  write_result(warp, instruction->results[0], &outcomes, active, ALL_LANES);
}

void do_reduce(Warp *warp, const Instruction *instruction, LaneMask active) {
  require_defined(warp, instruction, instruction->sources[0], active, "a reduced value");
  const uint32_t *values = words_of(warp, instruction->sources[0]),
                 *members = words_of(warp, instruction->members);
  Row totals = {0};
  FOR_LANES(lane, active) {
    LaneMask group = members[lane] & active;
    uint32_t first = __builtin_ctz(group), total = first == lane ? values[first] : totals.lanes[first];
    if (first == lane) FOR_LANES(other, group & (group - 1))
    total = combine_integers(instruction->mode, instruction->type, total, values[other]);
    totals.lanes[lane] = total;
  }
  write_result(warp, instruction->results[0], &totals, active, ALL_LANES);
}

void do_active_mask(Warp *warp, const Instruction *instruction, LaneMask active) {
  Row masks;
  fill_rows(&masks, active, false);
  write_result(warp, instruction->results[0], &masks, active, ALL_LANES);
}

// A barrier of some lanes is taken to order the accesses of the whole warp.
void do_warp_barrier(Warp *warp, const Instruction *instruction, LaneMask active) {
  (void)active;
  advance_clock(warp, instruction);
}

void do_trap(Warp *warp, const Instruction *instruction, LaneMask active) {
  fail(warp, instruction, __builtin_ctz(active), FAULT_UNDEFINED_BEHAVIOUR, "the kernel trapped");
}

void transpose_matrix(Row *transposed, const void *elements) {
  for (int row = 0; row < 8; row++)
    for (int column = 0; column < 8; column++)
      ((uint16_t *)transposed)[row * 8 + column] = ((const uint16_t *)elements)[column * 8 + row];
}

void do_transpose(Warp *warp, const Instruction *instruction, LaneMask active) {
  require_defined(warp, instruction, instruction->sources[0], active, "a matrix");
  Row transposed;
  transpose_matrix(&transposed, values_of(warp, instruction->sources[0]));
  write_result(warp, instruction->results[0], &transposed, active, ALL_LANES);
}

typedef union {
  uint32_t bits;
  float value;
} Single;

// Across a warp, one register of A or B holds 8 lines along k: lane l has part l % 4 of line l / 4. A part is
// two 16-bit elements or one tf32, whose low 13 bits the hardware ignores. Fills lines[k][line].
static void unpack_fragment(const uint32_t *words, Type type, double lines[8][8]) {
  for (int part = 0; part < 4; part++) {
    for (int line = 0; line < 8; line++) {
      uint32_t word = words[line * 4 + part];
      if (type.kind == TENSOR_FLOAT) {
        lines[part][line] = (Single){word & 0xFFFFE000}.value;
        continue;
      }
      bool is_bf16 = type.kind == BRAIN_FLOAT;
      lines[(size_t)2 * part][line] = is_bf16 ? (Single){word << 16}.value : decode_float(word, type);
      lines[2 * part + 1][line] =
          is_bf16 ? (Single){word & 0xFFFF0000}.value : decode_float(word >> 16, type);
    }
  }
}

// Tensor cores truncate their sums.
static uint32_t truncate_sum(double sum) {
  Single nearest = {.value = (float)sum};
  bool overshoots = (fabs((double)nearest.value) > fabs(sum)) & (fabsf(nearest.value) != INFINITY);
  return isnan(sum) ? 0x7FFFFFFF : nearest.bits - overshoots;
}

// mma.m16n8kK, with `count` registers of B. A's registers go down the rows first, then along k. C and D's
// registers 2 h and 2 h + 1 hold, in lane l, columns 2 (l % 4) and the next of row 8 h + l / 4.
void do_multiply_matrices(Warp *warp, const Instruction *instruction, LaneMask active) {
  int steps = instruction->count, depth = instruction->source_type.kind == TENSOR_FLOAT ? 4 : 8;
  const Operand *a = instruction->sources, *b = a + (size_t)2 * steps, *c = b + steps;
  for (const Operand *source = a; source < c + 4; source++)
    require_defined(warp, instruction, *source, active, "a matrix");
  double left[2][2][8][8], right[2][8][8];
  for (int step = 0; step < steps; step++) {
    unpack_fragment(words_of(warp, b[step]), instruction->source_type, right[step]);
    for (int half = 0; half < 2; half++)
      unpack_fragment(words_of(warp, a[2 * step + half]), instruction->source_type, left[half][step]);
  }
  Row results[4];
  for (size_t half = 0; half < 2; half++) {
    typedef double Line __attribute__((vector_size(32), aligned(8)));
    Line sums[8][2] = {0};
    for (int step = 0; step < steps; step++)
      for (int k = 0; k < depth; k++)
        for (int row = 0; row < 8; row++)
          for (int side = 0; side < 2; side++)
            sums[row][side] += left[half][step][k][row] * ((Line *)right[step][k])[side];
    for (size_t odd = 0; odd < 2; odd++) {
      const float *addends = values_of(warp, c[2 * half + odd]);
      for (size_t lane = 0; lane < LANES; lane++)
        results[2 * half + odd].lanes[lane] = truncate_sum(((double *)sums)[2 * lane + odd] + addends[lane]);
    }
  }
  for (int index = 0; index < 4; index++)
    write_result(warp, instruction->results[index], &results[index], active, ALL_LANES);
  Counters *counters = counters_of(warp, instruction);
  if (counters != NULL) counters->mma_flops += (uint64_t)2 * 16 * 8 * steps * depth;
}
