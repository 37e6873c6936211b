// The state of a running launch. Blocks run one after another, and a block's warps take turns from barrier to
// barrier, so there is one running warp at a time.
#pragma once

#include <setjmp.h>

#include "tests/gpu/ptx/code.h"

// Lanes of a warp that are at the same instruction.
typedef struct {
  int position;
  LaneMask lanes;
  bool waits;  // For other lanes to reach this instruction.
} Group;

// A cp.async that has not been awaited.
typedef struct {
  LaneMask lanes;
  int size;
  uint32_t destinations[LANES], groups[LANES];
} PendingCopy;

typedef struct Machine Machine;

struct Warp {
  Machine *machine;
  int index;
  Row *rows;
  const Row *constants;
  LaneMask *defined;  // For each row, the lanes whose value derives from written registers only.
  uint8_t *local_bytes, *local_defined;  // One frame after another.
  LaneMask lanes, alive;                 // Those that exist, and those that have not exited.
  Group groups[LANES];
  int group_count;
  const Instruction *barrier;  // Where the warp stopped, or NULL if it has exited.
  LIST(PendingCopy) copies;
  uint32_t committed_groups[LANES];
};

// When the present launch, block, stretch between barriers, turn of a warp, and stretch between warp barriers
// began: see shadow.h.
typedef struct {
  Stamp launch, block, phase, turn, now;
} Times;

struct Machine {
  const Launch *launch;
  const Code *code;
  Memory *memory;
  Counters *counters;  // NULL unless counting.
  unsigned block[3];
  Times times;
  Allocation shared;
  Warp warps[LANES];
  int warp_count;
  uint8_t *workspace;
  size_t workspace_bytes;
  Fault *fault;
  jmp_buf on_fault;
};

_Noreturn void fail(const Warp *warp, const Instruction *instruction, unsigned lane, FaultKind kind,
                    const char *format, ...) PRINTF_LIKE(5);
void advance_clock(const Warp *warp, const Instruction *instruction);

static inline const void *values_of(const Warp *warp, Operand operand) {
  return (operand.is_register ? warp->rows : warp->constants) + operand.row;
}

static inline const uint32_t *words_of(const Warp *warp, Operand operand) { return values_of(warp, operand); }

static inline LaneMask defined_lanes(const Warp *warp, Operand operand) {
  LaneMask defined = warp->defined[operand.is_register ? operand.row : 0];
  return operand.is_register ? defined : ALL_LANES;
}

static inline void set_defined(Warp *warp, Operand result, LaneMask written, LaneMask defined) {
  warp->defined[result.row] = (warp->defined[result.row] & ~written) | (defined & written);
}

// Compilers copy and select unwritten registers on purpose, so such a value is only a fault once it has
// `use`.
static inline void require_defined(const Warp *warp, const Instruction *instruction, Operand operand,
                                   LaneMask lanes, const char *use) {
  LaneMask undefined = lanes & ~defined_lanes(warp, operand);
  if (undefined != 0)
    fail(warp, instruction, __builtin_ctz(undefined), FAULT_UNDEFINED_BEHAVIOUR,
         "%s derives from an uninitialised register or local", use);
}

static inline Counters *counters_of(const Warp *warp, const Instruction *instruction) {
  const Machine *machine = warp->machine;
  return machine->counters == NULL ? NULL : &machine->counters[instruction - machine->code->instructions];
}

// warp.c
LaneMask nonzero_lanes(const uint32_t *values);
void write_result(Warp *warp, Operand result, const void *values, LaneMask lanes, LaneMask defined);
void run_warp(Warp *warp);  // Up to its next barrier, or its end.
bool exits_without_effect(Warp *warp);

// accesses.c
#define ATOMIC_OPERATIONS ".add", ".min", ".max", ".and", ".or", ".xor", ".inc", ".dec", ".exch", ".cas"
enum {
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_INC,
  ATOMIC_DEC,
  ATOMIC_EXCH,
  ATOMIC_CAS
};
Effect do_load, do_store, do_atomic, do_load_matrices, do_copy_async, do_commit_copies, do_await_copies;
void abandon_copies(Warp *warp);
uint64_t combine_integers(unsigned operation, Type type, uint64_t old, uint64_t operand);

// collectives.c
enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT, VOTE_COUNT };
Effect do_shuffle, do_vote, do_reduce, do_active_mask, do_warp_barrier, do_multiply_matrices, do_transpose,
    do_trap;
void transpose_matrix(Row *transposed, const void *elements);  // 8 x 8, of 16 bits.

// counters.c
void count_global_access(Counters *counters, const uint64_t *addresses, const uint32_t *sizes, LaneMask lanes,
                         bool is_store);
void count_shared_access(Counters *counters, const uint64_t *addresses, int size, LaneMask lanes);
