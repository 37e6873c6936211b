// The innermost work of every product on a CPU: a few rows by a few vectors of sums, held in registers.
#pragma once

#include "codegen/cpu/schedules.h"

enum { MOST_TILE_VECTORS = 8 };

// result[row, column] = the sum over terms of left[row, term] * right[term, column]
typedef struct {
  int rows, vectors;
  Value term_count;
  Value left, result;              // The result's columns are contiguous.
  Value right[MOST_TILE_VECTORS];  // NO_VALUE for a vector that follows the one before.
  int64_t left_row_pitch, left_term_pitch, right_pitch, result_pitch;
  Value adds_on;  // Whether to add to what the result holds. NO_VALUE for never.
  // Unless NO_VALUE, memory to fetch meanwhile: `upcoming_step` elements for each term.
  Value upcoming[MOST_TILE_VECTORS];
  int64_t upcoming_step;
} Tile;

void multiply_tile(CpuKernel *cpu, const Tile *tile);
// With the narrowest tile that covers that many columns, of those whose vectors are listed. The list falls.
void multiply_columns(CpuKernel *cpu, Tile tile, Value columns, Integers vectors);

// Turns a square of the target's vectors. Only the first `rows` of the turned square are stored.
void transpose_square(CpuKernel *cpu, Value from, int64_t from_pitch, Value to, int64_t to_pitch, int rows);

// Room for a row in scratch. Rows that are a power of two apart would fall in the same few cache sets.
int64_t pitch_for(int64_t elements);
