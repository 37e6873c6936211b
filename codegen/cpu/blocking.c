#include "codegen/cpu/blocking.h"

#include <math.h>

#include "codegen/cpu/tile.h"

enum {
  PANEL_BYTES = 14 * 1024,   // Of the right operand, while a block's tiles pass over it in the first cache.
  BLOCK_BYTES = 288 * 1024,  // Of the left operand's and the result's blocks, in the second.
  NEAR_BYTES = 512 * 1024,
  STREAMED_TERMS = 4096,  // With a tile or two there is no reuse to block for.
  FEWEST_TERMS = 112,     // However wide a panel is, since each block of terms loads and stores the sums.
  ENOUGH_SUMS = 16,       // In a tile, to hide the latency of a multiply-add.
  MOST_ROWS = 240,
  CYCLES_FOR_A_ROW = 80,  // To start on a row of the result, whose memory lies apart from the last one's.
  CYCLES_FOR_A_TASK = 200,
};

int64_t element_total(Blocks blocks) { return blocks.runs * blocks.length; }

int64_t block_count(Blocks blocks) {
  return ceil_divide(blocks.runs, blocks.run_step) * ceil_divide(blocks.length, blocks.length_step);
}

int64_t block_size(Blocks blocks) { return blocks.run_step * smaller(blocks.length, blocks.length_step); }

int64_t tiles_in_a_block(const ProductShape *shape) {
  return ceil_divide(block_size(shape->rows), shape->tile_rows);
}

int64_t columns_in_a_block(const ProductShape *shape) {
  return round_up(shape->groups * shape->column_step, shape->tile_columns);
}

bool is_streamed(const Target *target, const ProductShape *shape) {
  return element_total(shape->rows) <= 2L * target->tile_rows;
}

static Blocks cut(Blocks blocks, int64_t limit, int64_t unit) {
  bool takes_whole_runs = blocks.length <= limit;
  blocks.run_step = takes_whole_runs ? even_step(blocks.runs, limit / blocks.length, 1) : 1;
  blocks.unit = unit;
  blocks.length_step = takes_whole_runs ? blocks.length : even_step(blocks.length, limit, unit);
  return blocks;
}

// In cycles, roughly, for a core that starts two vector multiply-adds in each. The weight on two threads
// favours an even split; the one on many keeps enough tasks for a large machine.
static double estimate_time(const Target *target, const ProductShape *shape) {
  double rows = (double)round_up(block_size(shape->rows), shape->tile_rows),
         columns = (double)columns_in_a_block(shape);
  double terms = (double)element_total(shape->terms);
  int64_t column_blocks = ceil_divide(shape->columns, shape->column_step),
          tasks = shape->outer_count * block_count(shape->rows) * column_blocks;
  // Neighbouring tasks share the left block if it holds all the terms.
  double repacks = block_count(shape->terms) > 1 ? 1 : 1 / fmin((double)column_blocks, 8);
  // Weights that fit the second cache cost little to pass over again.
  bool stays_near = shape->has_ragged_rows && ELEMENT_BYTES * terms * (double)shape->columns <= NEAR_BYTES;
  double fetching = stays_near ? 0.2 : 0.6;
  double term =
      rows * columns / (2 * target->lanes) + shape->left_cycles * rows * repacks + fetching * columns;
  double task = terms * term + CYCLES_FOR_A_ROW * rows + CYCLES_FOR_A_TASK;
  double imbalance = shape->has_ragged_rows ? 1 : 0;
  return task * ((double)ceil_divide(tasks, 2) + imbalance + 0.25 * (double)ceil_divide(tasks, 16));
}

// A tile with a sixth fewer rows still keeps a core busy, and may waste less at the end.
static int rows_in_a_tile(const Target *target, int64_t rows) {
  int most = target->tile_rows, fewer = most - most / 6;
  if (rows <= 4L * most) return (int)even_step(rows, most, 1);
  return round_up(rows, fewer) * 26 < round_up(rows, most) * 25 ? fewer : most;
}

void choose_blocks(const Target *target, ProductShape *shape) {
  int64_t width = target->panel_width;
  shape->tile_rows = rows_in_a_tile(target, element_total(shape->rows));
  // A tile with fewer rows is wider, to keep enough sums in flight.
  int64_t in_a_panel = width / target->lanes, sums = smaller(ENOUGH_SUMS, target->tile_rows * in_a_panel);
  int64_t vectors = larger(in_a_panel, smaller(MOST_TILE_VECTORS, sums / shape->tile_rows));
  shape->tile_columns =
      smaller(vectors * target->lanes, round_up(shape->groups * shape->columns, target->lanes));
  int64_t most_terms = larger(FEWEST_TERMS, PANEL_BYTES / ELEMENT_BYTES / width);
  shape->terms =
      cut(shape->terms, is_streamed(target, shape) ? STREAMED_TERMS : most_terms, working_lanes(target));
  int64_t row_unit = shape->left_runs_along_rows ? shape->left_lanes : shape->tile_rows;

  ProductShape trial = *shape;
  double best_time = INFINITY;
  for (int64_t row_limit = shape->tile_rows; row_limit <= MOST_ROWS; row_limit += shape->tile_rows) {
    trial.rows = cut(trial.rows, row_limit, row_unit);
    for (int64_t column_limit = width; column_limit < shape->columns + width; column_limit += width) {
      trial.column_step = even_step(shape->columns, column_limit, width);
      int64_t bytes = ELEMENT_BYTES * block_size(trial.rows) *
                      (block_size(trial.terms) + trial.groups * trial.column_step);
      if (bytes > BLOCK_BYTES && best_time < INFINITY) break;
      double time = estimate_time(target, &trial);
      if (time >= best_time) continue;
      best_time = time;
      *shape = trial;
    }
  }
}
