// Reductions. A team of threads in one block shares each result's terms, and combines its totals in a fixed
// order.
#include "codegen/cuda/schedules.h"
#include "codegen/reductions.h"

enum { ENOUGH_THREADS = 1 << 17, LONG_ROW = 1024, FEW_ROWS = 2048 };

typedef struct {
  CudaPart *part;
  int vector_axis, lanes;
  int size;      // Threads in a team.
  Value member;  // The thread's number in its team.
  Value is_needed;
  Index index;  // Along the kept axes.
} Team;

// Each member takes every size-th vector of the terms.
static void sweep(const Team *team, Totals *totals, bool stores) {
  Code *code = team->part->code;
  Index index = team->index;
  int64_t count = count_along(totals->domain, totals->reduced) /
                  (contains(totals->reduced, team->vector_axis) ? team->lanes : 1);
  start_totals(totals, team->lanes);
  open_guard(code, team->is_needed);
  locate_vector(code, open_loop(code, team->member, offset_constant(code, count), team->size), totals->domain,
                totals->reduced, team->vector_axis, &index);
  accumulate(totals, &index);
  if (stores) emit_stores(totals->emitter, totals->domain, &index);
  close_scope(code);
  close_scope(code);
}

// The `count` values that lie `spacing` words apart from `first` on.
static Value combine_shared(Code *code, const Node *reduction, Value first, int count, int64_t spacing) {
  Kind kind = (Kind)reduction->type.element;
  Value total = load_now(code, first, kind, code->lanes);
  for (int member = 1; member < count; member++)
    total = combine(
        code, reduction, total,
        load_now(code, advance(code, first, offset_constant(code, member * spacing)), kind, code->lanes));
  return total;
}

// Every member gets the result, which later phases need.
static Value combine_row(const Team *team, const Node *reduction, Value total) {
  CudaPart *part = team->part;
  Code *code = part->code;
  code->lanes = 1;
  total = combine_lanes(code, reduction, total);
  for (int distance = (int)smaller(team->size, WARP_THREADS) / 2; distance > 0; distance /= 2)
    total = combine(code, reduction, total, exchange(code, total, distance));
  if (team->size <= WARP_THREADS) return total;
  Value warps = shared_words(part, BLOCK_WARPS);
  open_guard(code, is_below(code, residue(code, part->thread, WARP_THREADS), 1));
  store_now(code, advance(code, warps, quotient(code, part->thread, WARP_THREADS)), total);
  close_scope(code);
  barrier(code);
  total = combine_shared(code, reduction, warps, BLOCK_WARPS, 1);
  barrier(code);
  return total;
}

static Value combine_column(const Team *team, const Node *reduction, Value total) {
  if (team->size == 1) return total;
  CudaPart *part = team->part;
  Code *code = part->code;
  int64_t teams = BLOCK_THREADS / team->size;
  Value all = shared_words(part, (int64_t)BLOCK_THREADS * team->lanes),
        result = new_variable(code, total.kind, team->lanes);
  Value own = advance(code, all, times_constant(code, part->thread, team->lanes));
  store_now(code, own, total);
  store_now(code, result, total);
  barrier(code);
  open_guard(code, is_below(code, team->member, 1));
  store_now(code, result, combine_shared(code, reduction, own, team->size, teams * team->lanes));
  close_scope(code);
  barrier(code);
  return load_now(code, result, total.kind, team->lanes);
}

static int choose_team_size(bool along_rows, int64_t results, int64_t vectors) {
  if (along_rows && vectors >= LONG_ROW && results < FEW_ROWS) return BLOCK_THREADS;
  int size = 1;
  // Neighbours along a row read neighbouring memory, so there a team pays even when there are threads enough.
  while (size < WARP_THREADS && 4L * size <= vectors && (along_rows || size * results < ENOUGH_THREADS))
    size *= 2;
  return size;
}

void schedule_cuda_reduction(CudaPart *part) {
  Code *code = part->code;
  const Kernel *kernel = part->kernel;
  const Type *domain = &kernel->domain;
  Totals totals = totals_of(part->emitter, 0);
  int last_phase = 0;
  for (int number = 0; number < kernel->phases.count; number++)
    last_phase = (int)larger(last_phase, kernel->phases.items[number]);
  part->has_phases |= last_phase > 0;
  Team team = {.part = part,
               .vector_axis = innermost_axis(domain, last_phase > 0 ? totals.reduced : all_axes(domain))};
  team.lanes = streaming_lanes(kernel, axis_size(domain, team.vector_axis));
  bool along_rows = !contains(totals.kept, team.vector_axis);
  int64_t results = count_along(domain, totals.kept) / (along_rows ? 1 : team.lanes);
  team.size = choose_team_size(along_rows, results, element_count(domain) / team.lanes / results);
  int64_t teams = BLOCK_THREADS / team.size;

  Value block = open_blocks(part, ceil_divide(results, teams)), slow = part->thread;
  Value fast = take_digit(code, &slow, along_rows ? team.size : teams);
  Value position = plus(code, times_constant(code, block, teams), along_rows ? slow : fast);
  team.member = along_rows ? fast : slow;
  team.is_needed = is_below(code, position, results);
  team.index = origin(code);
  code->lanes = team.lanes;
  locate_vector(code, position, domain, totals.kept, team.vector_axis, &team.index);
  for (int phase = 0; phase <= last_phase; phase++) {
    totals = totals_of(part->emitter, phase);
    sweep(&team, &totals, phase == last_phase);
    for (int number = 0; number < totals.count; number++)
      provide(part->emitter, totals.reductions[number],
              (along_rows ? combine_row : combine_column)(&team, totals.reductions[number],
                                                          read_total(&totals, number)));
  }
  // A result may replace a value that the last sweep read.
  if (last_phase > 0) barrier(code);
  code->lanes = along_rows ? 1 : team.lanes;
  open_guard(code, both(code, team.is_needed, is_below(code, team.member, 1)));
  store_results(&totals, &team.index);
  close_scope(code);
  close_scope(code);
}
