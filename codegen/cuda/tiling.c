#include "codegen/cuda/tiling.h"

#include <math.h>

// An A100's. The choice depends on the shape alone, so one PTX module serves every card.
enum { MULTIPROCESSORS = 108 };

// Two stages of any but the first fit in the 48 KB of an older card, and so does its result.
static const Tiling tilings[] = {
    {128, 128, 2, 4, 1}, {128, 64, 4, 2, 1}, {64, 128, 2, 4, 1}, {64, 64, 2, 2, 2}, {128, 32, 4, 1, 2},
    {32, 64, 1, 2, 4},   {16, 64, 1, 4, 2},  {32, 32, 2, 1, 4},  {32, 16, 2, 1, 4}, {16, 32, 1, 2, 4},
};

// Roughly the cycles of the busiest multiprocessor, for one line of terms.
static double estimate_time(const TilingProblem *problem, Tiling tiling) {
  int64_t blocks = problem->outer_count * ceil_divide(problem->extents[0], tiling.rows) *
                   ceil_divide(problem->extents[1], tiling.columns);
  double arithmetic = tiling.rows * tiling.columns / (problem->precision == PRECISION_F32 ? 2.0 : 16.0);
  return (double)ceil_divide(blocks, MULTIPROCESSORS) *
         (arithmetic + 3.0 * (tiling.rows + tiling.columns) + 100);
}

Tiling choose_tiling(const TilingProblem *problem) {
  int line_elements = LINE_CHUNKS * chunk_elements(problem->precision);
  Tiling best = {0};
  double best_time = INFINITY;
  // Without tensor cores, the first one's operands would not fit in registers beside its sums.
  for (int index = problem->precision == PRECISION_F32; index < COUNT_OF(tilings); index++) {
    Tiling tiling = tilings[index];
    if (problem->has_term_lines[0] && tiling.rows % line_elements != 0) continue;
    if (problem->has_term_lines[1] && tiling.columns % line_elements != 0) continue;
    double time = estimate_time(problem, tiling);
    if (time >= best_time) continue;
    best_time = time;
    best = tiling;
  }
  return best;
}

// At most 96 KB, which every card with asynchronous copies has.
int count_stages(const Target *target, Tiling tiling) {
  if (target->capability < 80) return 2;
  int lines = tiling.rows + tiling.columns;
  // A small block waits for memory and not for arithmetic, so it has as many on their way as 48 KB hold.
  return lines > 128 ? 3 : (int)larger(4, 48 * 1024 / (lines * LINE_WORDS * ELEMENT_BYTES));
}
