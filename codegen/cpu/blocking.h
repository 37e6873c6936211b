// How a matrix product is cut into blocks that stay in cache and tasks that share out evenly.
#pragma once

#include "codegen/cpu/schedules.h"

// Cuts `runs` runs of `length` elements, laid end to end, into blocks of whole runs or of part of one run.
typedef struct {
  int64_t runs, length;
  int64_t run_step, length_step;  // At most.
  int64_t unit;                   // A run is cut at multiples of this.
} Blocks;

int64_t element_total(Blocks blocks);
int64_t block_count(Blocks blocks);
int64_t block_size(Blocks blocks);  // Of the largest.

// result[outer, row, column] = the sum over terms of left[outer, row, term] * right[outer, term, column]
typedef struct {
  int64_t outer_count;
  int groups;          // The columns are in this many equal groups, which are all cut alike.
  int64_t columns;     // Of one group.
  Blocks rows, terms;  // Only `runs` and `length` need be set.
  bool left_runs_along_rows;
  bool has_ragged_rows;  // Tasks with masked rows end early.
  int left_lanes;        // In hand while the left operand is evaluated.
  double left_cycles;    // What that takes for each element.
  // Chosen by choose_blocks:
  int tile_rows;
  int64_t tile_columns, column_step;
} ProductShape;

int64_t tiles_in_a_block(const ProductShape *shape);    // Along its rows.
int64_t columns_in_a_block(const ProductShape *shape);  // Of all groups, in whole tiles.

// Whether it has so few rows that each element of the right operand is used at once, and not again.
bool is_streamed(const Target *target, const ProductShape *shape);

// Only the terms' blocks affect the result's bits.
void choose_blocks(const Target *target, ProductShape *shape);
