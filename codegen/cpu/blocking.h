// How a matrix product is cut into blocks that stay in cache and tasks that share out evenly.
#pragma once

#include "codegen/cpu/schedules.h"

// Cuts `runs` runs of `length` elements, laid end to end, into blocks of whole runs or of part of one run.
typedef struct {
  int64_t runs, length;
  int64_t run_step, length_step;
} Blocks;

int64_t block_count(Blocks blocks);
int64_t block_size(Blocks blocks);  // Of the largest.

// result[outer, row, column] = the sum over terms of left[outer, row, term] * right[outer, term, column]
typedef struct {
  int64_t outer_count, columns;
  Blocks rows, terms;  // Only `runs` and `length` need be set.
  bool left_runs_along_rows;
  // Chosen by choose_blocks:
  int tile_rows;
  int64_t column_step;
} ProductShape;

// Only the terms' blocks affect the result's bits.
void choose_blocks(const Target *target, ProductShape *shape);
