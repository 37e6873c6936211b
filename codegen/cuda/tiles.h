// Tiles of a product's operands in shared memory, and a warp's product of two of them.
#pragma once

#include "codegen/cuda/schedules.h"

// Memory moves in chunks of 16 bytes, 8 to a line. A warp multiplies a step of two chunks' terms at a time.
enum { CHUNK_WORDS = 4, LINE_CHUNKS = 8, LINE_WORDS = CHUNK_WORDS * LINE_CHUNKS, STEP_CHUNKS = 2 };

// Lines of 128 bytes, in panels of `lines` lines; a wider tile has more panels. Within a line the chunks are
// permuted by the line's number, so that neither filling nor reading the tile has bank conflicts.
typedef struct {
  Value words;
  Precision precision;  // bf16 takes 2 bytes, and the others 4.
  bool has_term_lines;  // A line is one term of many rows (or columns), and not many terms of one.
  int64_t lines;
  // If not 0, there are no panels and no permutation: lines are this odd number of chunks apart. That wastes
  // less on a width such as 36, and serves as term lines too, but in f32 and tf32 for multiply_held alone.
  int pitch;
} Tile;

Value chunk_pointer(Code *code, const Tile *tile, Value line, Value chunk);

// From sm_80 on.
bool has_async_copies(const CudaPart *part);
// Starts to copy the first `bytes` (an INTEGER, up to 16) of a chunk, with zeros after them.
void copy_chunk(CudaPart *part, Value destination, Value source, Value bytes);
// Ends a group of copies; waits until no more than `groups` are on their way. A barrier must follow the wait.
void commit_copies(CudaPart *part);
void await_copies(CudaPart *part, int groups);

enum { MOST_ROW_BLOCKS = 4, MOST_COLUMN_BLOCKS = 16 };

// A warp's sums, in blocks of 16 rows by 8 columns. In each block thread 4g + t has the rows g and g + 8 of
// the columns 2t and 2t + 1, as the tensor cores lay them out.
typedef struct {
  int rows, columns;  // Multiples of 16, but multiply_held takes columns in steps.
  Value sums[MOST_ROW_BLOCKS][MOST_COLUMN_BLOCKS][4];  // Variables.
} WarpSums;

// A thread's place in a block of sums: row `group`, and columns from twice `member` on.
typedef struct {
  Value lane, group, member;
} Seat;

Seat seat_of(CudaPart *part);
// The value of another thread of the warp. All of them must be there, from where the operands are defined on.
Value read_lane(Code *code, Value value, Value lane);

// Some blocks of 16 rows (or columns) of a tile, each from a multiple of 16 on.
typedef struct {
  Tile tile;
  int count;
  Value firsts[MOST_COLUMN_BLOCKS / 2];
} TileBlocks;

void start_warp_sums(Code *code, WarpSums *sums, int rows, int columns);
// Adds step number `step` of the terms, for the rows and columns from those given (multiples of 16).
void multiply_step(CudaPart *part, const WarpSums *sums, const Tile *left, Value first_row, const Tile *right,
                   Value first_column, Value step);
void multiply_blocks(CudaPart *part, const WarpSums *sums, const TileBlocks *left, const TileBlocks *right,
                     Value step);
// Adds 16 terms to 16 rows. The left operand is in registers, as two blocks of sums lie; the right one is the
// lines from `first_term` on of a tile with a pitch.
void multiply_held(CudaPart *part, const WarpSums *sums, const Value first[4], const Value second[4],
                   const Tile *right, Value first_term);
// To row-major f32 in shared memory. A pitch of 8 words more than a multiple of 16 has no bank conflicts.
void store_warp_sums(CudaPart *part, const WarpSums *sums, Value corner, int64_t pitch);
