// The kernels of ir/tiled_attention.h: what a warp does with its cells in each round of a sweep.
#include <float.h>
#include <math.h>

#include "codegen/cuda/attention_sweep.h"
#include "codegen/functions.h"

static Value scaled(Code *code, Value value, double factor) {
  return factor == 1 ? value : times(code, value, constant_of(code, REAL, factor));
}

static double score_factor(const Sweep *sweep) { return 1 / sqrt((double)sweep->head_size); }

static bool has_operand(const Sweep *sweep, TiledRole role) {
  return tiled_operand(sweep->node, role) != NULL;
}

// -inf where they are not seen.
static Cells compute_scores(const Sweep *sweep) {
  Code *code = sweep->part->code;
  bool has_positions = has_operand(sweep, TILED_POSITIONS);
  Cells by_position =
      has_positions ? multiply_factors(sweep, TILED_POSITION_QUERY, TILED_POSITIONS) : (Cells){0};
  Cells scores = multiply_factors(sweep, TILED_QUERY, TILED_KEY);
  Value hidden = constant_of(code, REAL, -INFINITY);
  FOR_EACH_CELL (block, number, scores) {
    Value score = scores.at[block][number];
    if (has_positions) score = plus(code, score, by_position.at[block][number]);
    score = scaled(code, score, score_factor(sweep));
    scores.at[block][number] = choose(code, place_cell(sweep, block, number).is_seen, score, hidden);
  }
  return scores;
}

// Without the gain.
static Cells drop_out(const Sweep *sweep, Cells cells) {
  if (!has_operand(sweep, TILED_DROPOUT_BITS)) return cells;
  Code *code = sweep->part->code;
  Value zero = constant_of(code, REAL, 0);
  FOR_EACH_CELL (block, number, cells) {
    Value key = convert_integer(code, place_cell(sweep, block, number).key, INTEGER);
    Value bits = emit_hash(code, query_statistic(sweep, TILED_DROPOUT_BITS, block, number), key);
    Value is_kept = emit_survives(code, bits, sweep->node->attributes.value);
    cells.at[block][number] = choose(code, is_kept, cells.at[block][number], zero);
  }
  return cells;
}

// ---- Forward

// The online softmax of one of a thread's two rows, in variables. The total is of the thread's own cells.
typedef struct {
  Value peak, total;
} RunningRow;

static Value across_row(Code *code, Value value, Value (*combine)(Code *, Value, Value)) {
  for (int distance = 1; distance < 4; distance *= 2)
    value = combine(code, value, exchange(code, value, distance));
  return value;
}

// Turns the row's scores into exp(score - peak), and brings what it has summed so far to the new peak.
static void advance_row(Code *code, RunningRow row, int half, Cells *cells, const WarpSums *sums) {
  Value old_peak = load_now(code, row.peak, REAL, 1), peak = old_peak;
  FOR_EACH_CELL (block, number, *cells)
    if (number / 2 == half) peak = binary(code, "arith.maxnumf", peak, cells->at[block][number]);
  peak = across_row(code, peak, greatest);
  Value decay = emit_exp(code, minus(code, old_peak, peak));
  Value total = times(code, load_now(code, row.total, REAL, 1), decay);
  FOR_EACH_CELL (block, number, *cells) {
    if (number / 2 != half) continue;
    cells->at[block][number] = emit_exp(code, minus(code, cells->at[block][number], peak));
    total = plus(code, total, cells->at[block][number]);
  }
  store_now(code, row.peak, peak);
  store_now(code, row.total, total);
  for (int column = 0; column < sums->columns / 4; column++) {
    Value variable = sums->sums[0][column / 2][2 * half + column % 2];
    store_now(code, variable, times(code, load_now(code, variable, REAL, 1), decay));
  }
}

static RunningRow statistics_in_plane(const Sweep *sweep, Value row) {
  Code *code = sweep->part->code;
  Value peak = advance(code, row, offset_constant(code, sweep->width));
  return (RunningRow){peak, advance(code, peak, offset_constant(code, 1))};
}

static void share_statistics(const Sweep *sweep, const RunningRow rows[2], Value corner) {
  Code *code = sweep->part->code;
  Seat seat = seat_of(sweep->part);
  for (int half = 0; half < 2; half++) {
    Value total = across_row(code, load_now(code, rows[half].total, REAL, 1), plus);
    Value offset = times_constant(code, plus_constant(code, seat.group, 8L * half), plane_pitch(sweep));
    RunningRow shared = statistics_in_plane(sweep, advance(code, corner, offset));
    open_if(code, is_below(code, plus(code, seat.member, sweep->slice), 1));
    store_now(code, shared.peak, load_now(code, rows[half].peak, REAL, 1));
    store_now(code, shared.total, total);
    close_scope(code);
  }
}

// Joins the softmaxes of the groups of warps.
static void store_attended(const Sweep *sweep) {
  Code *code = sweep->part->code;
  ResultPlace place = open_results(sweep, size_of(sweep->node, 3));
  Value zero = constant_of(code, REAL, 0), peaks[MOST_COLUMN_GROUPS], peak = NO_VALUE, total = zero,
        sum = zero;
  for (int group = 0; group < sweep->tiles.groups; group++) {
    peaks[group] = load_now(code, statistics_in_plane(sweep, place.rows[group]).peak, REAL, 1);
    peak = group == 0 ? peaks[0] : greatest(code, peak, peaks[group]);
  }
  Value is_in_head = is_below(code, place.column, sweep->head_size);
  Value column = least(code, place.column, offset_constant(code, sweep->head_size - code->lanes));
  column.zero_bits = place.column.zero_bits;
  for (int group = 0; group < sweep->tiles.groups; group++) {
    Value decay = emit_exp(code, minus(code, peaks[group], peak));
    Value own_total = load_now(code, statistics_in_plane(sweep, place.rows[group]).total, REAL, 1);
    total = multiply_add(code, own_total, decay, total);
    sum = multiply_add(code, load_now(code, advance(code, place.rows[group], column), REAL, code->lanes),
                       decay, sum);
  }
  Value attended =
      times(code, sum, emit_divide(code, constant_of(code, REAL, tiled_dropout_gain(sweep->node)), total));
  Value result = choose(code, is_in_head, attended, plus(code, peak, emit_log(code, total)));
  close_results(sweep, place, 0,
                choose(code, compare(code, "slt", place.frame, sweep->length), result, zero));
}

static void attend(Sweep *sweep) {
  Code *code = sweep->part->code;
  WarpSums *sums = start_head_sums(sweep);
  RunningRow rows[2];
  for (int half = 0; half < 2; half++) {
    rows[half].peak = new_variable(code, REAL, 1);
    rows[half].total = new_variable(code, REAL, 1);
    // From -inf, a row that has seen nothing yet would decay by NaN.
    store_now(code, rows[half].peak, constant_of(code, REAL, -FLT_MAX));
    store_now(code, rows[half].total, constant_of(code, REAL, 0));
  }
  open_rounds(sweep);
  Cells weights = compute_scores(sweep);
  for (int half = 0; half < 2; half++) advance_row(code, rows[half], half, &weights, sums);
  weights = drop_out(sweep, weights);
  add_weighted(sweep, sums, &weights, TILED_VALUE);
  close_rounds(sweep);
  share_statistics(sweep, rows, share_sums(sweep, sums));
  store_attended(sweep);
}

// ---- Backward

static Cells recompute_weights(const Sweep *sweep) {
  Code *code = sweep->part->code;
  Cells cells = compute_scores(sweep);
  FOR_EACH_CELL (block, number, cells) {
    Value log_sum = query_statistic(sweep, TILED_LOG_SUMS, block, number);
    cells.at[block][number] = emit_exp(code, minus(code, cells.at[block][number], log_sum));
  }
  return cells;
}

// The gradient by the scaled scores.
static Cells compute_slopes(const Sweep *sweep, const Cells *weights) {
  Code *code = sweep->part->code;
  Cells cells = drop_out(sweep, multiply_factors(sweep, TILED_COTANGENT, TILED_VALUE));
  FOR_EACH_CELL (block, number, cells) {
    Value slope = scaled(code, cells.at[block][number], tiled_dropout_gain(sweep->node));
    slope = minus(code, slope, query_statistic(sweep, TILED_EXPECTATIONS, block, number));
    cells.at[block][number] = times(code, weights->at[block][number], slope);
  }
  return cells;
}

static void store_gradient(const Sweep *sweep, const WarpSums *sums, int64_t first_column, double factor) {
  Code *code = sweep->part->code;
  share_sums(sweep, sums);
  ResultPlace place = open_results(sweep, sweep->head_size);
  Value sum = NO_VALUE;
  for (int group = 0; group < sweep->tiles.groups; group++) {
    Value own = load_now(code, advance(code, place.rows[group], place.column), REAL, code->lanes);
    sum = group == 0 ? own : plus(code, sum, own);
  }
  close_results(sweep, place, first_column, scaled(code, sum, factor));
}

static void backpropagate(Sweep *sweep) {
  static const TiledRole partners[] = {[TILED_QUERY] = TILED_KEY,
                                       [TILED_KEY] = TILED_QUERY,
                                       [TILED_VALUE] = TILED_COTANGENT,
                                       [TILED_POSITION_QUERY] = TILED_POSITIONS,
                                       [TILED_POSITIONS] = TILED_POSITION_QUERY};
  WarpSums *sums[TILED_COTANGENT] = {0};
  for (TiledRole role = 0; role < TILED_COTANGENT; role++)
    if (has_operand(sweep, role) && index_of_factor(role) == sweep->owner)
      sums[role] = start_head_sums(sweep);
  open_rounds(sweep);
  Cells weights = recompute_weights(sweep), slopes = compute_slopes(sweep, &weights);
  for (TiledRole role = 0; role < TILED_COTANGENT; role++) {
    if (sums[role] == NULL) continue;
    Cells terms = role == TILED_VALUE ? drop_out(sweep, weights) : slopes;
    add_weighted(sweep, sums[role], &terms, partners[role]);
  }
  close_rounds(sweep);
  int64_t column = 0;
  for (TiledRole role = 0; role < TILED_COTANGENT; role++) {
    if (sums[role] == NULL) continue;
    store_gradient(sweep, sums[role], column,
                   role == TILED_VALUE ? tiled_dropout_gain(sweep->node) : score_factor(sweep));
    column += sweep->head_size;
  }
}

void schedule_cuda_attention(CudaPart *part) {
  Sweep sweep = open_sweep(part);
  (sweep.node->op == OP_TILED_ATTENTION ? attend : backpropagate)(&sweep);
  close_scope(part->code);
}
