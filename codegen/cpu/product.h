// What the parts of the product schedule share. codegen/cpu/product.c has the outline.
#pragma once

#include "codegen/cpu/blocking.h"
#include "ir/equation.h"

typedef struct {
  CpuKernel *cpu;
  const Node *dot, *left;
  Equation equation;
  Integers outer_axes;           // Of the result.
  Integers row_axes, term_axes;  // Of the left operand.
  int vector_axis;               // Of the left operand: the innermost of its rows or of its terms.
  ProductShape shape;
  Value left_block, lines;
  int64_t tile_pitch, row_pitch, term_pitch, line_pitch;  // In those two.
  // NULL, or the condition without which a whole line of the left operand is zeros. Then `needed_terms` says
  // how many of the block's terms count: for each tile if lines are rows, or else once for all.
  const Node *line_mask;
  Value needed_terms;
  Value result_block;  // [row, group, column]
  int64_t result_pitch;
} Product;

// One block, as spans of runs and of elements in a run, and as a span of all elements.
typedef struct {
  Span runs, elements, flat;
} Block;

// One block of terms of one task.
typedef struct {
  Value outer, column_block;
  Span columns;  // In each group.
  Block rows, terms;
  Index in_result, in_left;  // Along the outer axes.
} Work;

Index result_row(const Product *product, const Work *work, Value row);
// Opens the loop over the tiles of the block's rows, and returns a tile's number.
Value open_tiles(const Product *product, const Work *work);

// The left operand is evaluated in lines along its vector axis: a line for each row or else for each term.
// Lines are made of runs, which go along the other axes of their own side.
typedef struct {
  Integers line_axes, run_axes;
  Blocks lines, runs;  // How each side is cut.
} LeftLayout;

LeftLayout left_layout(const Product *product);
void plan_left_block(Product *product);  // Before the blocks are chosen.
void claim_left_block(Product *product);
void fill_left_block(const Product *product, const Work *work);
Value terms_for_tile(const Product *product, const Work *work, Value tile);

// Memory is slow to answer, and idle while tiles multiply. So each of a block's tiles, whose number in the
// order of the work is `turn`, first asks for its share of what will be read and written next.
void prefetch_left(const Product *product, const Work *next, Value turn, Value is_wanted);
void prefetch_results(const Product *product, const Work *work, Value turn);
