// Runs one warp. Its lanes advance in lockstep; a branch that they disagree on splits them into groups, which
// merge again when they reach the same instruction (see rank.c).
#include <string.h>

#include "tests/gpu/ptx/machine.h"
#include "tests/gpu/ptx/operations.h"

#define EIGHT_BITS(first)                                                                     \
  1U << (first), 2U << (first), 4U << (first), 8U << (first), 16U << (first), 32U << (first), \
      64U << (first), 128U << (first)
static const LaneMask LANE_BITS[LANES] = {EIGHT_BITS(0), EIGHT_BITS(8), EIGHT_BITS(16), EIGHT_BITS(24)};

LaneMask nonzero_lanes(const uint32_t *values) {
  LaneMask lanes = 0;
  for (int lane = 0; lane < LANES; lane++) lanes |= -(uint32_t)(values[lane] != 0) & LANE_BITS[lane];
  return lanes;
}

// Whether writing all of a register's lanes would lose nothing.
static inline bool only_holds(const Warp *warp, Operand result, LaneMask lanes) {
  return (warp->defined[result.row] & warp->alive & ~lanes) == 0;
}

void write_result(Warp *warp, Operand result, const void *restrict values, LaneMask lanes, LaneMask defined) {
  Row *row = &warp->rows[result.row];
  if (only_holds(warp, result, lanes)) {
    memcpy(row, values, sizeof(Row));
    if (result.is_wide) memcpy(row + 1, (const Row *)values + 1, sizeof(Row));
  } else if (result.is_wide) {
    FOR_LANES(lane, lanes)((uint64_t *)row)[lane] = ((const uint64_t *)values)[lane];
  } else {
    for (int lane = 0; lane < LANES; lane++) {
      uint32_t chosen = -(uint32_t)((lanes & LANE_BITS[lane]) != 0);
      row->lanes[lane] = (((const uint32_t *)values)[lane] & chosen) | (row->lanes[lane] & ~chosen);
    }
  }
  set_defined(warp, result, lanes, defined);
}

// The lanes in which a defined operand of `and` or `or` settles the result alone.
static LaneMask settling_lanes(const Warp *warp, const Instruction *instruction, Operand operand) {
  if (operand.is_wide) return 0;
  uint32_t settling = instruction->dependence == NEEDS_UNLESS_ZERO ? 0 : ~0U;
  LaneMask lanes = 0;
  for (int lane = 0; lane < LANES; lane++)
    lanes |= words_of(warp, operand)[lane] == settling ? LANE_BITS[lane] : 0;
  return lanes & defined_lanes(warp, operand);
}

// The lanes whose result is defined although some source is not.
static LaneMask excused_lanes(const Warp *warp, const Instruction *instruction) {
  const Operand *sources = instruction->sources;
  LaneMask lanes = 0;
  switch (instruction->dependence) {
    case NEEDS_ALL: return 0;
    case NEEDS_ANY:
      for (int index = 0; index < 4; index++)
        lanes |= sources[index].is_register ? defined_lanes(warp, sources[index]) : 0;
      return lanes;
    case NEEDS_CHOSEN:
      lanes = nonzero_lanes(words_of(warp, sources[2]));
      return defined_lanes(warp, sources[2]) &
             ((lanes & defined_lanes(warp, sources[0])) | (~lanes & defined_lanes(warp, sources[1])));
    default:
      return settling_lanes(warp, instruction, sources[0]) | settling_lanes(warp, instruction, sources[1]);
  }
}

static inline LaneMask lanes_with_defined_sources(const Warp *warp, const Instruction *instruction) {
  const Operand *sources = instruction->sources;
  return defined_lanes(warp, sources[0]) & defined_lanes(warp, sources[1]) & defined_lanes(warp, sources[2]) &
         defined_lanes(warp, sources[3]);
}

static inline __attribute__((always_inline)) void compute(Warp *warp, const Instruction *instruction,
                                                          LaneMask active) {
  const Operand *sources = instruction->sources;
  Operand result = instruction->results[0];
  LaneMask defined = lanes_with_defined_sources(warp, instruction);
  if ((active & ~defined) != 0) defined |= excused_lanes(warp, instruction);
  _Alignas(64) Row values[2];
  bool in_place = instruction->is_plain && only_holds(warp, result, active);
  Compute *function =
      instruction->flags & NEEDS_FLOAT_MODES ? compute_with_float_modes : instruction->compute;
  function(in_place ? &warp->rows[result.row] : values, values_of(warp, sources[0]),
           values_of(warp, sources[1]), values_of(warp, sources[2]), values_of(warp, sources[3]),
           instruction);
  if (in_place)
    warp->defined[result.row] = defined & active;
  else
    write_result(warp, result, values, active, defined);
}

static inline LaneMask guarded_lanes(const Warp *warp, const Instruction *instruction, LaneMask lanes) {
  if (!instruction->is_guarded) return lanes;
  require_defined(warp, instruction, instruction->guard, lanes, "a guard");
  LaneMask holding = nonzero_lanes(words_of(warp, instruction->guard));
  return lanes & (instruction->guard_is_negated ? ~holding : holding);
}

static void add_group(Warp *warp, int position, LaneMask lanes, bool waits) {
  if (lanes == 0) return;
  for (int index = 0; index < warp->group_count; index++) {
    if (warp->groups[index].position != position) continue;
    warp->groups[index] = (Group){position, warp->groups[index].lanes | lanes, false};
    return;
  }
  warp->groups[warp->group_count++] = (Group){position, lanes, waits};
}

// The lanes that must execute a collective instruction or a barrier together with `active`.
static LaneMask required_lanes(const Warp *warp, const Instruction *instruction, LaneMask active) {
  require_defined(warp, instruction, instruction->members, active, "a member mask");
  const uint32_t *members = words_of(warp, instruction->members);
  LaneMask required = instruction->members.is_register ? 0 : members[0], outsiders = active & ~required;
  if (instruction->members.is_register) {
    FOR_LANES(lane, active) {
      required |= members[lane];
      outsiders &= ~(members[lane] & 1U << lane);
    }
  }
  if (outsiders != 0)
    fail(warp, instruction, __builtin_ctz(outsiders), FAULT_UNDEFINED_BEHAVIOUR,
         "the thread is not in its member mask");
  bool needs_whole_warp = instruction->action == DO_COLLECTIVE && (instruction->flags & NEEDS_WHOLE_WARP);
  return needs_whole_warp ? required : required & warp->lanes;
}

static _Noreturn void fail_on_missing_lanes(const Warp *warp, const Instruction *instruction,
                                            LaneMask active) {
  fail(warp, instruction, __builtin_ctz(active), FAULT_UNDEFINED_BEHAVIOUR,
       "%s: lanes 0x%08x of the warp never arrive",
       instruction->action == DO_BARRIER ? "divergent barrier" : "missing lanes",
       required_lanes(warp, instruction, active) & ~active);
}

static void branch_by_index(Warp *warp, const Instruction *instruction, LaneMask active) {
  require_defined(warp, instruction, instruction->sources[0], active, "a branch's index");
  FOR_LANES(lane, active) {
    uint32_t index = words_of(warp, instruction->sources[0])[lane];
    if (index >= (uint32_t)instruction->target_count)
      fail(warp, instruction, lane, FAULT_UNDEFINED_BEHAVIOUR, "branch index %u is out of range", index);
    add_group(warp, instruction->targets[index], 1U << lane, false);
  }
}

static void count_execution(Counters *counters, const Instruction *instruction, LaneMask active) {
  counters->executions++;
  if (instruction->flags & IS_FMA)
    counters->fma_flops += (2U << instruction->type.is_pair) * (uint64_t)__builtin_popcount(active);
}

// Runs a group until it splits, ends, waits, or may meet another. It adds back what remains of it.
static void run_group(Warp *warp, Group group) {
  const Instruction *instructions = warp->machine->code->instructions;
  Counters *counters = warp->machine->counters;
  for (int position = group.position;;) {
    const Instruction *instruction = &instructions[position++];
    LaneMask active = guarded_lanes(warp, instruction, group.lanes);
    Action action = instruction->action;
    if (active != 0 && (action == DO_COLLECTIVE || action == DO_BARRIER) &&
        (required_lanes(warp, instruction, active) & ~active) != 0) {
      if (active != group.lanes) fail_on_missing_lanes(warp, instruction, active);
      add_group(warp, position - 1, group.lanes, true);
      return;
    }
    if (counters != NULL) count_execution(&counters[position - 1], instruction, active);
    if (active == 0) {
      // Nothing to do.
    } else if (action == DO_COMPUTE) {
      compute(warp, instruction, active);
    } else if (action <= DO_COLLECTIVE) {
      instruction->effect(warp, instruction, active);
    } else if (action == DO_BRANCH && active == group.lanes) {
      position = instruction->targets[0];
    } else {
      if (action == DO_BRANCH) add_group(warp, instruction->targets[0], active, false);
      if (action == DO_INDEXED_BRANCH) branch_by_index(warp, instruction, active);
      if (action == DO_EXIT) warp->alive &= ~active;
      if (action == DO_BARRIER) warp->barrier = instruction;
      add_group(warp, position, action == DO_BARRIER ? active : group.lanes & ~active, false);
      return;
    }
    if (warp->group_count > 0 && (instructions[position].is_label || action >= DO_COLLECTIVE)) {
      add_group(warp, position, group.lanes, false);
      return;
    }
  }
}

void run_warp(Warp *warp) {
  const Instruction *instructions = warp->machine->code->instructions;
  warp->barrier = NULL;
  while (warp->group_count > 0 && warp->barrier == NULL) {
    Group *next = NULL;
    for (Group *group = warp->groups; group < warp->groups + warp->group_count; group++)
      if (!group->waits &&
          (next == NULL || instructions[group->position].rank < instructions[next->position].rank))
        next = group;
    if (next == NULL)
      fail_on_missing_lanes(warp, &instructions[warp->groups[0].position], warp->groups[0].lanes);
    Group group = *next;
    *next = warp->groups[--warp->group_count];
    run_group(warp, group);
  }
  if (warp->barrier == NULL) abandon_copies(warp);
}

// Follows one lane whose thread and block numbers are left undefined. If it reaches an exit without needing
// them and without an effect, every thread of the launch would.
bool exits_without_effect(Warp *warp) {
  enum { MOST_STEPS = 256 };
  for (int step = 0, position = 0; step < MOST_STEPS; step++) {
    const Instruction *instruction = &warp->machine->code->instructions[position++];
    if (instruction->is_guarded && !(defined_lanes(warp, instruction->guard) & 1)) return false;
    if (guarded_lanes(warp, instruction, 1) == 0) continue;
    bool is_uniform = lanes_with_defined_sources(warp, instruction) & 1;
    if (instruction->action == DO_BRANCH)
      position = instruction->targets[0];
    else if (instruction->action == DO_LOAD && is_uniform)
      instruction->effect(warp, instruction, 1);
    else if (instruction->action != DO_COMPUTE)
      return instruction->action == DO_EXIT;
    else if (is_uniform)
      compute(warp, instruction, 1);
    else
      set_defined(warp, instruction->results[0], 1, 0);
  }
  return false;
}
