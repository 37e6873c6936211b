// The program format: what the compiler writes and the runtime runs, on every target.
//
// A program is one image (a header, then tables of the plain structs below, little-endian) and its kernels.
// All tensors live in one arena, at offsets that the compiler chose: state first, then constants, then the
// working memory that all entry points share. Every element of an input, an output or the state is 4 bytes; a
// bool is an i32 of 0 or 1.
#pragma once

#include <stdint.h>

#define STAPES_PROGRAM_MAGIC "stapes\0p"
enum {
  STAPES_PROGRAM_VERSION = 1,
  STAPES_IMAGE_ALIGNMENT = 64,  // A CPU reads constants that are so aligned in place, from the image.
  STAPES_MAX_RANK = 8,
  STAPES_MAX_LOOP_DEPTH = 3,
  STAPES_MAX_ARGUMENTS = 256
};

// Runs the tasks [begin, end). Tasks are independent, and how they are dealt to threads changes no bit.
// `scratch` is the thread's own: `scratch_bytes` long, aligned to 64. Kernels expect denormals to be flushed.
// A reversible kernel also takes negative numbers, where -1 - n stands for task n.
typedef void (*StapesKernel)(void *const *arguments, int64_t begin, int64_t end, void *scratch);

// `count` items, `offset` bytes into the image. Offsets are multiples of 8.
typedef struct {
  int64_t offset, count;
} StapesSpan;

typedef enum { STAPES_F32, STAPES_I32, STAPES_BOOL } StapesElement;

typedef enum {
  STAPES_INPUT,      // Written by the caller before each run. A run may overwrite it.
  STAPES_OUTPUT,     // Valid until the caller writes an input or starts another run.
  STAPES_WEIGHT,     // State that the optimizer trains.
  STAPES_STATISTIC,  // Other state of the model: frozen weights, moving statistics.
  STAPES_SLOT,       // State that only training needs: moments, accumulators, counters.
} StapesRole;

// Names here and below are offsets into the `strings` table.
typedef struct {
  int64_t name, role, element, rank;
  int64_t sizes[STAPES_MAX_RANK];  // Row-major and dense.
  int64_t offset, bytes;           // In the arena.
} StapesTensor;

// The address arena + offset + sum of step[depth] * (index of the enclosing loop at that depth).
typedef struct {
  int64_t offset;
  int64_t step[STAPES_MAX_LOOP_DEPTH];
} StapesArgument;

typedef enum {
  // Runs `count` tasks of `kernel` on the arguments. If `reverse`, the kernel is reversible, and a CPU runs
  // its tasks backwards in a loop's odd rounds.
  STAPES_LAUNCH,
  // Runs the body for each index below the i32 at argument 0, clamped to [0, count]: upwards, or downwards if
  // `reverse`. The index is stored, as an i32, at argument 1 before each round.
  STAPES_LOOP,
  // Runs the body while the bool at argument 0 holds, at most `count` times. Stores the index like a loop.
  STAPES_WHILE,
  // Runs the body if the bool at argument 0 holds, or if `reverse`, if it does not.
  STAPES_IF,
  // Starts to replace the `count` f32s at argument 0 by their sums over all replicas. An entry's `collective`
  // numbers count these from 0. Neither this command nor the next is ever in a body.
  STAPES_ALL_REDUCE,
  // Waits for the all-reduce with that number.
  STAPES_AWAIT,
} StapesCommandKind;

typedef struct {
  int64_t kind, kernel, count, reverse;
  int64_t body_length;  // The commands that follow and belong to this one, nested ones included.
  int64_t first_argument, argument_count;
  // For profiles: what it is called, its layer's name, and the products' arithmetic and the bytes moved in
  // one launch.
  int64_t name, layer, flops, bytes;
  int64_t collective;
} StapesCommand;

typedef struct {
  int64_t name;
  int64_t bucket;                      // -1 if it serves them all.
  int64_t first_tensor, tensor_count;  // Its inputs and outputs.
  int64_t first_command, command_count;
  int64_t flops, bytes, launches;  // With every loop at its bound.
} StapesEntry;

typedef struct {
  int64_t samples, tokens, batch;
} StapesBucket;

// Bytes that the layers above the core need, such as the vocabulary. A NUL follows them.
typedef struct {
  int64_t name;
  StapesSpan bytes;
} StapesAttachment;

typedef struct {
  char magic[8];
  int64_t version, image_bytes;
  int64_t arena_bytes, scratch_bytes, kernel_count;
  int64_t state_count;       // The first tensors are the state.
  int64_t constants_offset;  // Where in the arena the `constants` bytes go.
  int64_t architecture;      // A name: "x86-64", "x86-64-v3", "x86-64-v4", "aarch64" or "cuda".
  StapesSpan strings, constants, tensors, arguments, commands, entries, buckets, attachments;
} StapesHeader;

// A program for "cuda" does not use the table of StapesKernels. Its kernels are in attachments:
//   cuda/ptx      one module, whose `.version` and `.target` say what driver and card it needs;
//   cuda/sm_80    and the like, optional: cubins of that module;
//   cuda/kernels  `kernel_count` of these.
typedef struct {
  int64_t name;          // Of an `.entry`.
  int64_t threads;       // In a block. A launch's `count` is its number of blocks; both have one dimension.
  int64_t shared_bytes;  // Dynamic. May exceed 48 KB.
} StapesCudaKernel;
// A CUDA kernel's parameters are its command's arguments (.u64), then `guard` (.u64, the address of an i32)
// and `threshold` (.s32). Every thread returns at once unless *guard > threshold: that is how a CUDA graph,
// in which loops are unrolled to their `count`, skips rounds and branches.
//
// An unrolled loop does not store its index. An argument whose address equals argument 1 of an enclosing loop
// is pointed into a constant table of integers instead, aligned to 4 bytes. So nothing else may have that
// address anywhere in the loop's body.

// What the compiler links into each executable.
extern const StapesHeader stapes_program_image;
extern const StapesKernel stapes_program_kernels[];
