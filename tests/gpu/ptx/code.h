// A kernel as the executor runs it: decoded instructions whose operands are rows of 32 lanes.
#pragma once

#include "tests/gpu/ptx/ptx.h"

enum { LANES = 32 };
typedef uint32_t LaneMask;
#define ALL_LANES 0xFFFFFFFFU
// NOLINTBEGIN(bugprone-macro-parentheses): `lane` is declared here.
#define FOR_LANES(lane, mask) \
  for (LaneMask rest = (mask), lane; rest != 0 && (lane = __builtin_ctz(rest), true); rest &= rest - 1)
// NOLINTEND(bugprone-macro-parentheses)

// A register of every lane. 64-bit registers take two rows. Narrow ones leave their upper bits unspecified.
// A predicate is 0 or ~0.
typedef struct {
  uint32_t lanes[LANES];
} Row;

static inline void fill_rows(Row *rows, uint64_t value, bool wide) {
  for (int lane = 0; lane < LANES; lane++) {
    if (wide)
      ((uint64_t *)rows)[lane] = value;
    else
      rows->lanes[lane] = (uint32_t)value;
  }
}

// A zeroed operand is the constant 0.
typedef struct {
  uint32_t row : 30;
  uint32_t is_register : 1;  // Otherwise the row is one of the kernel's constants.
  uint32_t is_wide : 1;
} Operand;

// The first rows of a warp hold these. The uniform ones come first.
#define SPECIAL_REGISTERS                                                                                 \
  "%ntid.x", "%ntid.y", "%ntid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%dynamic_smem_size", "%tid.x", \
      "%tid.y", "%tid.z", "%ctaid.x", "%ctaid.y", "%ctaid.z", "%laneid", "%warpid", "%lanemask_eq",       \
      "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge"
enum {
  ROW_NTID = 0,
  ROW_NCTAID = 3,
  ROW_DYNAMIC_SHARED_SIZE = 6,
  ROW_TID = 7,
  ROW_CTAID = 10,
  ROW_LANEID = 13,
  ROW_WARPID,
  ROW_LANEMASK_EQ,
  ROW_LANEMASK_LT,
  ROW_LANEMASK_LE,
  ROW_LANEMASK_GT,
  ROW_LANEMASK_GE,
  SPECIAL_ROWS
};

typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAMETER } Space;

// Where a space appears among generic addresses. Global addresses are generic as they are.
static inline uint64_t window_of(Space space) {
  return space <= SPACE_GLOBAL ? 0 : (uint64_t)(0x1000 + space) << REGION_SHIFT;
}

// Shared memory starts here, so that a null address is out of bounds.
enum { SHARED_START = 1024 };

typedef enum { BITS, UNSIGNED, SIGNED, FLOAT, BRAIN_FLOAT, TENSOR_FLOAT, PREDICATE } TypeKind;

typedef struct {
  uint8_t kind, bits;
  bool is_pair;  // Such as bf16x2, whose `bits` is 16.
} Type;

typedef enum { TO_NEAREST, TO_ZERO, DOWNWARD, UPWARD, TO_NEAREST_AWAY } Rounding;

// Instruction.flags
enum {
  FLUSHES = 1,  // .ftz
  SATURATES = 2,
  RECTIFIES = 4,  // .relu
  KEEPS_NAN = 8,
  STAYS_FINITE = 16,
  ROUNDS_TO_INTEGER = 32,
  READ_ONLY = 64,  // ld.global.nc
  TRANSPOSES = 128,
  IS_FMA = 256,
  NEEDS_FLOAT_MODES = 512,  // An f32 or f64 operation whose .ftz, .sat or rounding the executor applies.
  TAKES_ROUNDING = 1024,
  NEEDS_WHOLE_WARP = 2048,  // Even in a block that is not a whole number of warps.
};

// How a result's definedness follows from its sources'.
typedef enum { NEEDS_ALL, NEEDS_ANY, NEEDS_CHOSEN, NEEDS_UNLESS_ZERO, NEEDS_UNLESS_ONE } Dependence;

typedef struct Instruction Instruction;
typedef struct Warp Warp;

// Computes all 32 lanes, active or not, so it must be harmless on any bits.
typedef void Compute(void *restrict result, const void *first, const void *second, const void *third,
                     const void *fourth, const Instruction *instruction);
typedef void Effect(Warp *warp, const Instruction *instruction, LaneMask active);

typedef enum {
  DO_COMPUTE,
  DO_LOAD,
  DO_EFFECT,
  DO_COLLECTIVE,  // An effect that first awaits the lanes named by `members`.
  DO_BRANCH,
  DO_INDEXED_BRANCH,
  DO_BARRIER,
  DO_EXIT,
} Action;

struct Instruction {
  uint8_t action, dependence, rounding, space;
  uint8_t count;  // Of vector elements, matrices or bytes.
  bool is_guarded, guard_is_negated;
  bool is_plain;  // A computation whose result is none of its sources.
  bool is_label, is_in_loop;
  uint16_t flags;
  Type type, source_type;
  uint32_t mode;  // The opcode's own.
  union {
    Compute *compute;
    Effect *effect;
  };
  Operand guard, members, results[4], sources[10];
  int64_t offsets[2];  // Of the addresses in sources[0] and sources[1].
  int target_count, *targets;
  int rank;  // Lanes at the lowest rank run first: see rank_instructions.
  int line;
  const char *opcode;  // NULL in the extra steps that a few instructions need.
};

#define COUNTERS(X)       \
  X(executions)           \
  X(global_load_sectors)  \
  X(global_load_bytes)    \
  X(global_store_sectors) \
  X(global_store_bytes)   \
  X(shared_wavefronts)    \
  X(shared_conflicts)     \
  X(mma_flops)            \
  X(fma_flops)

typedef struct {
#define DECLARE_COUNTER(name) uint64_t name;
  COUNTERS(DECLARE_COUNTER)
} Counters;

struct Code {
  Arena *arena;
  Instruction *instructions;
  int instruction_count, row_count;
  const Row *constants;
  uint32_t special_rows_used;  // A bit for each.
  int dynamic_shared_start;
  Counters *counters;  // One per instruction, from the first counted launch on.
};

void rank_instructions(Arena *scratch, Code *code);
