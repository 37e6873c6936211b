// A block's sweep over its share of one head's scores, which the four attention kernels have in common.
//
// The scores have three indices: the query i, the key j, and the offset i - j. The one that the result runs
// along gives the sweep its rows, of which a block owns some. Another gives the columns, which go by in
// rounds. The third is then the diagonal, column - row:
//
//   result by   row     column   diagonal
//   query       i       j        j - i
//   key         j       i        i - j
//   offset      i - j   i        j
//
// A factor along the rows stays in shared memory, and the others pass through rings there. A product with a
// factor along the diagonals is made for a band of them, and sheared by shuffles. A warp has 16 rows and a
// group of each round's columns, and keeps their scores in registers.
//
// Wide heads leave room in shared memory for fewer cells than the warps could take. Several warps then
// compute the same scores, and each sums its own slice of the head.
#pragma once

#include "codegen/cuda/tiles.h"
#include "ir/tiled_attention.h"

enum { MOST_COLUMN_GROUPS = 2, MOST_WARP_COLUMNS = 32 };

// A warp's 16 rows, in blocks of 8 columns, as WarpSums lie. A band has two more blocks than the scores.
typedef struct {
  int blocks;
  Value at[MOST_WARP_COLUMNS / 8 + 2][4];
} Cells;

// NOLINTBEGIN(bugprone-macro-parentheses): `block` and `number` are declared here.
#define FOR_EACH_CELL(block, number, cells)            \
  for (int block = 0; block < (cells).blocks; block++) \
    for (int number = 0; number < 4; number++)
// NOLINTEND(bugprone-macro-parentheses)

typedef struct {
  int rows, groups, warp_columns;
  int stages;  // With two, the next round's copies arrive beside this one's products.
} SweepTiles;

typedef struct {
  CudaPart *part;
  const Node *node;
  AttentionIndex owner;  // What the rows are.
  Precision precision;
  Size frames, head_size;
  int width;  // The head size in whole steps of terms.
  SweepTiles tiles;
  int slices;
  Value batch_row, head, length;
  Value first_row, first_column, end_column;  // The block's.
  Value group, warp_row;                      // The warp's share of the columns; its first row in the block.
  Value slice;                                // The warp's share of the head. From `slices` on, it has none.
  Value warp_column;                          // Its first in this round, counted from `first_column`.
} Sweep;

// Opens the scope of the part's blocks.
Sweep open_sweep(CudaPart *part);
// Between these, a warp has the tiles of one round. Rounds that lengths or the window hide are left out.
void open_rounds(Sweep *sweep);
void close_rounds(const Sweep *sweep);

// For each cell, the product over the head of two factors that run along different indices.
Cells multiply_factors(const Sweep *sweep, TiledRole one, TiledRole other);
WarpSums *start_head_sums(const Sweep *sweep);
// To each row's sums, adds each of its cells times the factor's line for that cell.
void add_weighted(const Sweep *sweep, const WarpSums *sums, const Cells *weights, TiledRole factor);

typedef struct {
  Value query, key;
  Value is_seen;  // Both are real, and the key is in the query's window.
} CellPlace;

CellPlace place_cell(const Sweep *sweep, int block, int number);
// A cell's element of an operand [batch, heads, frames]. Past the length, it is the last query's.
Value query_statistic(const Sweep *sweep, TiledRole role, int block, int number);

// Puts the warp's sums in its group's plane of shared memory, and returns where its first row starts. Each
// row has 8 spare words after its `width`.
Value share_sums(const Sweep *sweep, const WarpSums *sums);
int64_t plane_pitch(const Sweep *sweep);

// One vector of the result, which a thread makes from the planes.
typedef struct {
  Value rows[MOST_COLUMN_GROUPS];  // Where its row starts in each plane.
  Value frame, column;
} ResultPlace;

// Between these, threads go through the block's rows of `columns` columns, stored from `first_column` on.
ResultPlace open_results(const Sweep *sweep, int64_t columns);
void close_results(const Sweep *sweep, ResultPlace place, int64_t first_column, Value value);
