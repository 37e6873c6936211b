// The block of a product's result that one block of threads makes.
#pragma once

#include "codegen/cuda/tiles.h"

// Warps divide the rows, the columns and the steps of terms among them.
typedef struct {
  int rows, columns;
  int row_warps, column_warps, term_warps;
} Tiling;

typedef struct {
  int64_t outer_count, extents[2];  // Rows, then columns.
  bool has_term_lines[2];           // Of the left tile, then the right.
  Precision precision;
} TilingProblem;

Tiling choose_tiling(const TilingProblem *problem);
// How many tiles of each operand are in shared memory at once: one is multiplied while the others arrive.
int count_stages(const Target *target, Tiling tiling);
