#include "codegen/cpu/blocking.h"

#include <math.h>

enum {
  PANEL_BYTES =
      20 * 1024,  // Of the right operand, while every tile of a block passes over it in the first cache.
  BLOCK_BYTES = 288 * 1024,  // Of the left operand's and the result's blocks, in the second.
  STREAMED_TERMS = 4096,     // With a tile or two there is no reuse to block for.
  MOST_ROWS = 240,
};

int64_t block_count(Blocks blocks) {
  return ceil_divide(blocks.runs, blocks.run_step) * ceil_divide(blocks.length, blocks.length_step);
}

int64_t block_size(Blocks blocks) { return blocks.run_step * smaller(blocks.length, blocks.length_step); }

static Blocks cut(Blocks blocks, int64_t limit, int64_t unit) {
  bool takes_whole_runs = blocks.length <= limit;
  blocks.run_step = takes_whole_runs ? even_step(blocks.runs, limit / blocks.length, 1) : 1;
  blocks.length_step = takes_whole_runs ? blocks.length : even_step(blocks.length, limit, unit);
  return blocks;
}

// In cycles, roughly, for a core that starts two vector multiply-adds in each. The weight on two threads
// favours an even split; the one on many keeps enough tasks for a large machine.
static double estimate_time(const Target *target, const ProductShape *shape) {
  double rows = (double)round_up(block_size(shape->rows), shape->tile_rows),
         columns = (double)shape->column_step;
  double terms = (double)(shape->terms.runs * shape->terms.length);
  int64_t column_blocks = ceil_divide(shape->columns, shape->column_step),
          tasks = shape->outer_count * block_count(shape->rows) * column_blocks;
  // Neighbouring tasks share the left block if it holds all the terms.
  double repacks = block_count(shape->terms) > 1 ? 1 : 1 / fmin((double)column_blocks, 8);
  double task = terms * (rows * columns / (2 * target->lanes) + 0.6 * rows * repacks + 0.4 * columns) + 200;
  return task * ((double)ceil_divide(tasks, 2) + 0.25 * (double)ceil_divide(tasks, 16));
}

void choose_blocks(const Target *target, ProductShape *shape) {
  int64_t rows = shape->rows.runs * shape->rows.length, width = target->panel_width;
  shape->tile_rows =
      rows > 4L * target->tile_rows ? target->tile_rows : (int)even_step(rows, target->tile_rows, 1);
  shape->terms =
      cut(shape->terms, rows <= 2L * target->tile_rows ? STREAMED_TERMS : PANEL_BYTES / ELEMENT_BYTES / width,
          working_lanes(target));
  int64_t row_unit = shape->tile_rows;
  while (shape->left_runs_along_rows && row_unit % working_lanes(target) != 0) row_unit += shape->tile_rows;

  ProductShape trial = *shape;
  double best_time = INFINITY;
  for (int64_t row_limit = shape->tile_rows; row_limit <= MOST_ROWS; row_limit += shape->tile_rows) {
    trial.rows = cut(trial.rows, row_limit, row_unit);
    for (int64_t column_limit = width; column_limit < shape->columns + width; column_limit += width) {
      trial.column_step = even_step(shape->columns, column_limit, width);
      int64_t bytes = ELEMENT_BYTES * block_size(trial.rows) * (block_size(trial.terms) + trial.column_step);
      if (bytes > BLOCK_BYTES && best_time < INFINITY) break;
      double time = estimate_time(target, &trial);
      if (time >= best_time) continue;
      best_time = time;
      *shape = trial;
    }
  }
}
