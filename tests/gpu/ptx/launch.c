// Runs a launch: its blocks in turn, and each block's warps from barrier to barrier.
#include <stdio.h>
#include <string.h>

#include "tests/gpu/ptx/shadow.h"

static void split_thread_number(const Launch *launch, unsigned number, unsigned thread[3]) {
  thread[0] = number % launch->block[0];
  thread[1] = number / launch->block[0] % launch->block[1];
  thread[2] = number / launch->block[0] / launch->block[1];
}

void fail(const Warp *warp, const Instruction *instruction, unsigned lane, FaultKind kind, const char *format,
          ...) {
  Machine *machine = warp->machine;
  Fault *fault = machine->fault;
  unsigned thread[3], *block = machine->block;
  split_thread_number(machine->launch, warp->index * LANES + lane, thread);
  fault->kind = kind;
  int length = snprintf(fault->message, sizeof fault->message,
                        "kernel %.400s, PTX line %d (%.100s), block (%u, %u, %u), thread (%u, %u, %u): ",
                        machine->launch->kernel->name, instruction->line,
                        instruction->opcode ? instruction->opcode : "", block[0], block[1], block[2],
                        thread[0], thread[1], thread[2]);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault->message + length, sizeof fault->message - length, format, arguments);
  va_end(arguments);
  longjmp(machine->on_fault, 1);
}

void advance_clock(const Warp *warp, const Instruction *instruction) {
  Machine *machine = warp->machine;
  if (machine->memory->clock >= STAMP_OF_PENDING_COPY - 3 * CLOCK_TICK)
    fail(warp, instruction, 0, FAULT_UNDEFINED_BEHAVIOUR, "the launch is too long for the race detector");
  machine->times.now = machine->memory->clock += CLOCK_TICK;
}

static Stamp next_time(const Machine *machine) { return machine->memory->clock + CLOCK_TICK; }

static size_t round_to_rows(size_t bytes) { return (bytes + sizeof(Row) - 1) / sizeof(Row) * sizeof(Row); }

// Registers, their definedness, locals and theirs.
static size_t bytes_per_warp(const Machine *machine) {
  return round_to_rows(machine->code->row_count * (sizeof(Row) + sizeof(LaneMask)) +
                       (size_t)2 * LANES * machine->launch->kernel->local_bytes);
}

// The workspace holds shared memory, its stamps, and then a slot for each warp.
static void prepare_workspace(Machine *machine) {
  const Launch *launch = machine->launch;
  size_t shared_bytes = launch->kernel->shared_bytes;
  if (launch->dynamic_shared_bytes > 0)
    shared_bytes = machine->code->dynamic_shared_start - SHARED_START + launch->dynamic_shared_bytes;
  size_t padded = round_to_rows(shared_bytes);
  size_t needed = padded * (1 + 2 * sizeof(Stamp)) + bytes_per_warp(machine) * machine->warp_count;
  if (needed > machine->workspace_bytes) {
    machine->workspace_bytes = 2 * needed;
    uint8_t *bytes = arena_allocate(machine->memory->arena, machine->workspace_bytes + sizeof(Row));
    machine->workspace = bytes + -(uintptr_t)bytes % sizeof(Row);
  }
  Stamp *stamps = (Stamp *)(machine->workspace + padded);
  machine->shared = (Allocation){.address = SHARED_START,
                                 .size = shared_bytes,
                                 .bytes = machine->workspace,
                                 .writers = stamps,
                                 .readers = stamps + padded};
}

static uint32_t special_value(const Warp *warp, int row, unsigned lane) {
  const Launch *launch = warp->machine->launch;
  if (row < ROW_NCTAID) return launch->block[row - ROW_NTID];
  if (row < ROW_DYNAMIC_SHARED_SIZE) return launch->grid[row - ROW_NCTAID];
  if (row == ROW_DYNAMIC_SHARED_SIZE) return launch->dynamic_shared_bytes;
  if (row < ROW_CTAID) {
    unsigned thread[3] = {warp->index * LANES + lane, 0, 0};
    if (launch->block[1] * launch->block[2] > 1) split_thread_number(launch, thread[0], thread);
    return thread[row - ROW_TID];
  }
  if (row < ROW_LANEID) return warp->machine->block[row - ROW_CTAID];
  LaneMask own = 1U << lane, below = own - 1;
  switch (row) {
    case ROW_LANEID: return lane;
    case ROW_WARPID: return warp->index;
    case ROW_LANEMASK_EQ: return own;
    case ROW_LANEMASK_LT: return below;
    case ROW_LANEMASK_LE: return below | own;
    case ROW_LANEMASK_GT: return ~(below | own);
    default: return ~below;
  }
}

static Warp *start_warp(Machine *machine, int index, int slot, uint32_t special_rows) {
  const Launch *launch = machine->launch;
  const Code *code = machine->code;
  Warp *warp = &machine->warps[index];
  size_t local_bytes = (size_t)LANES * launch->kernel->local_bytes;
  unsigned threads = launch->block[0] * launch->block[1] * launch->block[2] - index * LANES;
  warp->machine = machine;
  warp->index = index;
  warp->constants = code->constants;
  warp->rows = (Row *)((uint8_t *)(machine->shared.readers + round_to_rows(machine->shared.size)) +
                       slot * bytes_per_warp(machine));
  warp->defined = (LaneMask *)(warp->rows + code->row_count);
  warp->local_defined = (uint8_t *)(warp->defined + code->row_count);
  warp->local_bytes = warp->local_defined + local_bytes;
  memset(warp->defined, 0, code->row_count * sizeof(LaneMask) + local_bytes);
  warp->lanes = warp->alive = threads < LANES ? (1U << threads) - 1 : ALL_LANES;
  warp->groups[0] = (Group){0, warp->lanes, false};
  warp->group_count = 1;
  warp->copies.count = 0;
  memset(warp->committed_groups, 0, sizeof warp->committed_groups);
  FOR_LANES(row, code->special_rows_used & special_rows) {
    Row values;
    for (unsigned lane = 0; lane < LANES; lane++) values.lanes[lane] = special_value(warp, (int)row, lane);
    warp->rows[row] = values;
    warp->defined[row] = ALL_LANES;
  }
  return warp;
}

static void take_turn(Warp *warp) {
  advance_clock(warp, warp->machine->code->instructions);
  warp->machine->times.turn = warp->machine->times.now;
  run_warp(warp);
}

// The result of bar.red.
static void reduce_across_block(Machine *machine, const Instruction *barrier) {
  uint32_t ayes = 0, voters = 0;
  for (Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
    require_defined(warp, barrier, barrier->sources[0], warp->lanes, "a vote");
    ayes += __builtin_popcount(nonzero_lanes(words_of(warp, barrier->sources[0])) & warp->lanes);
    voters += __builtin_popcount(warp->lanes);
  }
  Row outcome;
  fill_rows(
      &outcome,
      barrier->mode == VOTE_COUNT ? ayes : -(uint32_t)(barrier->mode == VOTE_ALL ? ayes == voters : ayes > 0),
      false);
  for (Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++)
    write_result(warp, barrier->results[0], &outcome, warp->lanes, ALL_LANES);
}

// The barrier at which all warps have stopped, or NULL if all have exited.
static const Instruction *common_barrier(const Machine *machine) {
  const Warp *first = machine->warps;
  for (const Warp *other = first + 1; other < first + machine->warp_count; other++) {
    if (other->barrier == first->barrier) continue;
    const Warp *waiting = first->barrier != NULL ? first : other, *absent = waiting == first ? other : first;
    if (absent->barrier == NULL)
      fail(waiting, waiting->barrier, 0, FAULT_UNDEFINED_BEHAVIOUR, "divergent barrier: warp %d has exited",
           absent->index);
    fail(waiting, waiting->barrier, 0, FAULT_UNDEFINED_BEHAVIOUR,
         "divergent barrier: warp %d waits at line %d", absent->index, absent->barrier->line);
  }
  return first->barrier;
}

static void run_block(Machine *machine) {
  machine->times.block = machine->times.phase = next_time(machine);
  // A warp that exits hands its slot on, which keeps kernels without barriers in the cache.
  for (int index = 0, slot = 0; index < machine->warp_count; index++) {
    Warp *warp = start_warp(machine, index, slot, ~0U);
    take_turn(warp);
    slot += warp->barrier != NULL;
  }
  for (const Instruction *barrier = NULL; (barrier = common_barrier(machine)) != NULL;) {
    if (barrier->results[0].is_register) reduce_across_block(machine, barrier);
    machine->times.phase = next_time(machine);
    for (int index = 0; index < machine->warp_count; index++) take_turn(&machine->warps[index]);
  }
}

static bool is_idle(Machine *machine) {
  Warp *warp = start_warp(machine, 0, 0, (1U << ROW_TID) - 1);
  advance_clock(warp, machine->code->instructions);
  Stamp now = machine->times.now;
  machine->times = (Times){now, now, now, now, now};
  return exits_without_effect(warp);
}

static void run_grid(Machine *machine, bool counting) {
  const Launch *launch = machine->launch;
  Kernel *kernel = launch->kernel;
  Code *code = kernel->code;
  unsigned *block = machine->block;
  block[0] = block[1] = block[2] = 0;
  machine->counters = NULL;
  memset(machine->shared.writers, 0, 2 * sizeof(Stamp) * round_to_rows(machine->shared.size));
  kernel->launches++;
  if (is_idle(machine)) {
    kernel->idle_launches++;
    return;
  }
  if (counting && code->counters == NULL)
    code->counters = NEW_ARRAY(code->arena, Counters, code->instruction_count);
  if (counting) machine->counters = code->counters;
  machine->times.launch = next_time(machine);
  for (block[2] = 0; block[2] < launch->grid[2]; block[2]++)
    for (block[1] = 0; block[1] < launch->grid[1]; block[1]++)
      for (block[0] = 0; block[0] < launch->grid[0]; block[0]++) run_block(machine);
}

bool ptx_run(const Launch *launch, Memory *memory, bool counting, Fault *fault) {
  if (memory->machine == NULL) memory->machine = NEW(memory->arena, Machine);
  if (memory->clock > STAMP_OF_PENDING_COPY / 2) memory_rewind_clock(memory);
  Machine *machine = memory->machine;
  machine->launch = launch;
  machine->code = launch->kernel->code;
  machine->memory = memory;
  machine->fault = fault;
  machine->warp_count = (int)(launch->block[0] * launch->block[1] * launch->block[2] + LANES - 1) / LANES;
  prepare_workspace(machine);
  if (setjmp(machine->on_fault) != 0) return false;
  run_grid(machine, counting);
  return true;
}
