// The GPU schedules, and the pieces that they are made of.
#pragma once

#include "codegen/axes.h"
#include "codegen/codegen.h"

// One size for all kernels, so that any of them can share a launch.
enum { BLOCK_THREADS = 256, WARP_THREADS = 32, BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS };

// Two blocks with this much each fit in an A100's multiprocessor.
enum { HALF_OF_SHARED_BYTES = 81 * 1024 };

// One kernel of a launch.
typedef struct {
  Code *code;
  Emitter *emitter;
  const Kernel *kernel;
  const Target *target;
  Value thread, block;  // In the block; in the launch.
  Value shared;         // Dynamic shared memory, aligned to 128 bytes.
  int64_t first_block, block_count, shared_bytes;
  bool has_product, has_attention, has_phases;  // Of the launch's kernels so far.
} CudaPart;

void schedule_cuda_map(CudaPart *part);
void schedule_cuda_reduction(CudaPart *part);
void schedule_cuda_product(CudaPart *part);
void schedule_cuda_attention(CudaPart *part);
void schedule_cuda_scatter(CudaPart *part);
void schedule_cuda_added_rows(CudaPart *part);

// The map of the one row, along axis 0, that has the block's number.
void schedule_cuda_row(CudaPart *part);

// Opens the scope that the part's blocks run, and returns the block's number among them.
Value open_blocks(CudaPart *part, int64_t count);
// Shared memory of at least that many 4-byte words, from its start.
Value shared_words(CudaPart *part, int64_t words);
void barrier(Code *code);
Value is_below(Code *code, Value value, int64_t limit);
// The value of the thread whose number in the warp differs in the bits of `distance`.
Value exchange(Code *code, Value value, int distance);

// The most lanes, up to 16 bytes of what the kernel stores, that divide `size`.
int vector_lanes(const Kernel *kernel, int64_t size);
// Likewise, for a kernel that only streams through memory: up to 16 bytes of its narrowest large tensor.
int streaming_lanes(const Kernel *kernel, int64_t size);
// Sets the indices along `axes` for vector number `position`, of the vectors in hand along `vector_axis`.
void locate_vector(Code *code, Value position, const Type *type, Integers axes, int vector_axis,
                   Index *index);
