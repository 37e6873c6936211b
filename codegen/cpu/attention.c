// The kernels of ir/tiled_attention.h: what a CPU does with the scores of each tile of a sweep.
#include <float.h>
#include <math.h>

#include "codegen/cpu/attention_sweep.h"
#include "codegen/functions.h"

// A forward task takes part of a head only to make this many, since each loads all the keys again.
enum { ENOUGH_TASKS = 16, FEWEST_QUERIES_IN_A_TASK = 128 };

static Value scaled(Code *code, Value value, double factor) {
  return factor == 1 ? value : times(code, value, constant_of(code, REAL, factor));
}

static double score_factor(const HeadSweep *sweep) { return 1 / sqrt((double)sweep->head_size); }

static Value statistic(const HeadSweep *sweep, TiledRole role, Value query) {
  return evaluate(sweep->cpu->emitter, tiled_operand(sweep->node, role),
                  &(Index){{sweep->batch_row, sweep->head, query}});
}

// Fills the cells of the block that a query does not see, and those up to the end of the last vector. That
// spares every loop over the cells a mask.
static void hide_cells(const HeadSweep *sweep, Value query, Value cells, double filler) {
  Code *code = sweep->cpu->code;
  int lanes = working_lanes(sweep->cpu->target);
  Span seen = keys_seen(sweep, query);
  Value zero = offset_constant(code, 0), count = span_length(code, sweep->keys);
  Value end = least(code, greatest(code, minus(code, seen.end, sweep->keys.begin), zero), count);
  Value whole = times_constant(code, quotient(code, plus_constant(code, count, lanes - 1), lanes), lanes);
  code->lanes = lanes;
  Value fillers = widen(code, constant_of(code, REAL, filler));
  store_now(code, advance(code, cells, open_loop(code, end, whole, lanes)), fillers);
  close_scope(code);
  if (!seen.begin.is_constant) {
    Value begin = least(code, minus(code, seen.begin, sweep->keys.begin), count);
    Value done = open_loop(code, zero, begin, lanes);
    store_now(code, advance(code, advance_by(code, cells, -lanes), minus(code, begin, done)), fillers);
    close_scope(code);
  }
  code->lanes = 1;
}

// Opens the loop over the vectors of one query's cells, and returns a vector's column in the block.
static Value open_cells(const HeadSweep *sweep) {
  Code *code = sweep->cpu->code;
  int lanes = working_lanes(sweep->cpu->target);
  Value column = open_loop(code, offset_constant(code, 0), span_length(code, sweep->keys), lanes);
  code->lanes = lanes;
  return column;
}

static Value after_dropout(const HeadSweep *sweep, Value query, Value column, Value value) {
  Code *code = sweep->cpu->code;
  if (!has_role(sweep, TILED_DROPOUT_BITS)) return value;
  Value key = with_stride(convert_integer(code, plus(code, column, sweep->keys.begin), INTEGER), 1);
  Value hash = emit_hash(code, statistic(sweep, TILED_DROPOUT_BITS, query), key);
  return choose(code, emit_survives(code, hash, sweep->node->attributes.value), value,
                constant_of(code, REAL, 0));
}

static void close_cells(Code *code) {
  close_scope(code);
  code->lanes = 1;
}

static Value score_row(const HeadSweep *sweep, Value scores, Value row) {
  return advance(sweep->cpu->code, scores, times_constant(sweep->cpu->code, row, sweep->score_pitch));
}

static Strips strips_of_a_head(const HeadSweep *sweep) {
  return strips_of(whole_span(sweep->cpu->code, sweep->head_size), sweep->head_size,
                   sweep->cpu->target->lanes);
}

static void store_result(const HeadSweep *sweep, Value frame, Value column, Value value) {
  Index index = {{sweep->batch_row, frame, sweep->head, column}};
  provide(sweep->cpu->emitter, sweep->node, value);
  emit_stores(sweep->cpu->emitter, &sweep->node->type, &index);
}

// Stores factor * row as the result's head number `part`.
static void store_head(const HeadSweep *sweep, Value frame, int part, Value row, Value factor) {
  Code *code = sweep->cpu->code;
  for (Strips strips = strips_of_a_head(sweep); next_strip(code, &strips);) {
    Value value = times(code, load_now(code, advance(code, row, strips.position), REAL, code->lanes), factor);
    store_result(sweep, frame, plus_constant(code, strips.position, part * sweep->head_size), value);
  }
}

static void fill_columns(const HeadSweep *sweep, Value frame, int64_t first, int64_t count, Value value) {
  Code *code = sweep->cpu->code;
  for (Strips strips = strips_of(whole_span(code, count), count, sweep->cpu->target->lanes);
       next_strip(code, &strips);)
    store_result(sweep, frame, plus_constant(code, strips.position, first), value);
}

static void zero_past_the_length(const HeadSweep *sweep, int64_t columns) {
  Code *code = sweep->cpu->code;
  Value frame = open_span(code, (Span){greatest(code, sweep->share.begin, sweep->length), sweep->share.end});
  fill_columns(sweep, frame, 0, columns, constant_of(code, REAL, 0));
  close_scope(code);
}

// ---- Forward

// The online softmax of each query of a block. Peaks are of unscaled scores. A total is a vector, whose lanes
// are summed at the end. Those of the tile in hand have yet to be multiplied by `decays`.
typedef struct {
  Value peaks, totals, sums, decays;
} Running;

static Value start_vector(const HeadSweep *sweep, Value first) {
  Code *code = sweep->cpu->code;
  code->lanes = working_lanes(sweep->cpu->target);
  Value variable = new_variable(code, REAL, code->lanes);
  store_now(code, variable, widen(code, first));
  code->lanes = 1;
  return variable;
}

static Value totals_of_row(const HeadSweep *sweep, Running running, Value row) {
  Code *code = sweep->cpu->code;
  return advance(code, running.totals, times_constant(code, row, working_lanes(sweep->cpu->target)));
}

static void raise_peak(const HeadSweep *sweep, Running running, Value query, Value scores) {
  Code *code = sweep->cpu->code;
  int lanes = working_lanes(sweep->cpu->target);
  Value row = minus(code, query, sweep->queries.begin), own_peak = advance(code, running.peaks, row);
  Value old_peak = load_now(code, own_peak, REAL, 1), peaks = start_vector(sweep, old_peak);
  Value score = load_now(code, advance(code, scores, open_cells(sweep)), REAL, lanes);
  store_now(code, peaks, greatest(code, load_now(code, peaks, REAL, lanes), score));
  close_cells(code);
  Value peak = fold_lanes(code, load_now(code, peaks, REAL, lanes), greatest);
  store_now(code, own_peak, peak);
  store_now(code, advance(code, running.decays, row),
            emit_decay(code, minus(code, old_peak, peak), score_factor(sweep)));
}

// Turns a query's scores into exp(score - peak), and brings what it has summed so far to the new peak.
static void weigh_scores(const HeadSweep *sweep, Running running, Value query, Value scores) {
  Code *code = sweep->cpu->code;
  int lanes = working_lanes(sweep->cpu->target);
  Value row = minus(code, query, sweep->queries.begin);
  Value peak = load_now(code, advance(code, running.peaks, row), REAL, 1);
  Value totals = start_vector(sweep, constant_of(code, REAL, 0)), column = open_cells(sweep);
  Value place = advance(code, scores, column);
  Value weight = emit_decay(code, minus(code, load_now(code, place, REAL, lanes), peak), score_factor(sweep));
  store_now(code, totals, plus(code, load_now(code, totals, REAL, lanes), weight));
  store_now(code, place, as_factor(sweep, after_dropout(sweep, query, column, weight)));
  close_cells(code);

  Value decay = load_now(code, advance(code, running.decays, row), REAL, 1);
  code->lanes = lanes;
  place = totals_of_row(sweep, running, row);
  Value old_totals = load_now(code, place, REAL, lanes);
  store_now(code, place, multiply_add(code, old_totals, decay, load_now(code, totals, REAL, lanes)));
  code->lanes = 1;
  if (sweep->key_step >= sweep->frames) return;  // Nothing has been summed before the only block.
  for (Strips strips = strips_of_a_head(sweep); next_strip(code, &strips);) {
    place = advance(code, head_row(sweep, running.sums, row), strips.position);
    store_now(code, place, times(code, load_now(code, place, REAL, code->lanes), decay));
  }
}

// Each stage goes through all the tile's queries, so that one query's waits overlap with the next one's work.
static void advance_softmax(const HeadSweep *sweep, Running running, Value scores) {
  Code *code = sweep->cpu->code;
  for (int stage = 0; stage < 3; stage++) {
    Value query = open_span(code, sweep->tile);
    Value own = score_row(sweep, scores, minus(code, query, sweep->tile.begin));
    if (stage == 0)
      hide_cells(sweep, query, own, -INFINITY);
    else
      (stage == 1 ? raise_peak : weigh_scores)(sweep, running, query, own);
    close_scope(code);
  }
}

static void store_attended(const HeadSweep *sweep, Running running) {
  Code *code = sweep->cpu->code;
  Value query = open_span(code, sweep->queries), row = minus(code, query, sweep->queries.begin);
  Value totals = load_now(code, totals_of_row(sweep, running, row), REAL, working_lanes(sweep->cpu->target));
  Value total = fold_lanes(code, totals, plus);
  Value factor = emit_divide(code, constant_of(code, REAL, tiled_dropout_gain(sweep->node)), total);
  store_head(sweep, query, 0, head_row(sweep, running.sums, row), factor);
  Value peak = scaled(code, load_now(code, advance(code, running.peaks, row), REAL, 1), score_factor(sweep));
  fill_columns(sweep, query, sweep->head_size, size_of(sweep->node, 3) - sweep->head_size,
               plus(code, peak, emit_log(code, total)));
  close_scope(code);
}

static void attend(CpuKernel *cpu) {
  Code *code = cpu->code;
  const Node *node = cpu->kernel->anchor;
  HeadSweep sweep = open_heads(cpu, smaller(ceil_divide(ENOUGH_TASKS, size_of(node, 0) * size_of(node, 2)),
                                            ceil_divide(size_of(node, 1), FEWEST_QUERIES_IN_A_TASK)));
  Value scores = claim_scores(&sweep, cpu->target->tile_rows);
  Running running = {.sums = claim_rows(&sweep, TILED_QUERY)};
  running.peaks = claim_scratch(cpu, sweep.query_step);
  running.decays = claim_scratch(cpu, sweep.query_step);
  running.totals = claim_scratch(cpu, sweep.query_step * working_lanes(cpu->target));
  open_query_blocks(&sweep);
  clear_rows(&sweep, running.sums, whole_span(code, sweep.query_step));
  Value row = open_span(code, whole_span(code, sweep.query_step));
  // From -inf, a query that has seen nothing yet would decay by NaN.
  store_now(code, advance(code, running.peaks, row), constant_of(code, REAL, -FLT_MAX));
  code->lanes = working_lanes(cpu->target);
  store_now(code, totals_of_row(&sweep, running, row), widen(code, constant_of(code, REAL, 0)));
  code->lanes = 1;
  close_scope(code);

  open_key_blocks(&sweep);
  open_query_tiles(&sweep);
  score_tile(&sweep, scores);
  advance_softmax(&sweep, running, scores);
  sum_for_queries(&sweep, running.sums, scores, TILED_VALUE);
  close_scope(code);
  close_scope(code);
  store_attended(&sweep, running);
  close_scope(code);
  zero_past_the_length(&sweep, size_of(node, 3));
  close_scope(code);
}

// ---- Backward

// Turns a query's scores into its weights after dropout, and their gradient into that of the scaled scores.
// Tiles that straddle the block's edges read zeros there.
static void weigh_cells(const HeadSweep *sweep, Value query, Value weights, Value slopes) {
  Code *code = sweep->cpu->code;
  int lanes = working_lanes(sweep->cpu->target);
  Value column = open_cells(sweep), zeros = widen(code, constant_of(code, REAL, 0));
  Value own_weights = advance(code, weights, column), own_slopes = advance(code, slopes, column);
  Value factor = constant_of(code, REAL, score_factor(sweep));
  Value offset = unary(code, "arith.negf", statistic(sweep, TILED_LOG_SUMS, query));
  Value logarithm = multiply_add(code, load_now(code, own_weights, REAL, lanes), factor, offset);
  Value weight = emit_decay(code, least(code, logarithm, zeros), 1);
  Value slope = scaled(code, load_now(code, own_slopes, REAL, lanes), tiled_dropout_gain(sweep->node));
  slope =
      minus(code, after_dropout(sweep, query, column, slope), statistic(sweep, TILED_EXPECTATIONS, query));
  store_now(code, own_slopes, as_factor(sweep, times(code, weight, slope)));
  store_now(code, own_weights, as_factor(sweep, after_dropout(sweep, query, column, weight)));
  close_scope(code);

  Value count = span_length(code, sweep->keys);
  store_now(code, advance_by(code, slopes, -lanes), zeros);
  store_now(code, advance(code, slopes, count), zeros);
  store_now(code, advance(code, weights, count), zeros);
  code->lanes = 1;
}

static void store_gradients(const HeadSweep *sweep, const Value *sums, TiledRole role, Span frames,
                            Value first) {
  Code *code = sweep->cpu->code;
  Value factor =
      constant_of(code, REAL, role == TILED_VALUE ? tiled_dropout_gain(sweep->node) : score_factor(sweep));
  Value frame = open_span(code, frames);
  int part = part_of_all_gradients(sweep->node, role);
  store_head(sweep, frame, part, head_row(sweep, sums[role], minus(code, frame, first)), factor);
  if (role == TILED_POSITIONS)
    store_head(sweep, frame, part + 1, head_row(sweep, sums[role], plus_constant(code, frame, sweep->frames)),
               factor);
  close_scope(code);
}

static void backpropagate_block(HeadSweep *sweep, const Value *sums) {
  Code *code = sweep->cpu->code;
  bool has_positions = has_role(sweep, TILED_POSITIONS);
  Value weights = claim_scores(sweep, sweep->query_step), slopes = claim_scores(sweep, sweep->query_step);
  open_query_tiles(sweep);
  Value top = minus(code, sweep->tile.begin, sweep->queries.begin),
        tile_slopes = score_row(sweep, slopes, top);
  score_tile(sweep, score_row(sweep, weights, top));
  multiply_by_keys(sweep, tile_slopes, TILED_COTANGENT, TILED_VALUE, false);
  Value query = open_span(code, sweep->tile), row = minus(code, query, sweep->queries.begin);
  hide_cells(sweep, query, score_row(sweep, weights, row), -INFINITY);
  hide_cells(sweep, query, score_row(sweep, slopes, row), 0);
  close_scope(code);
  query = open_span(code, sweep->tile);
  row = minus(code, query, sweep->queries.begin);
  Value own_weights = score_row(sweep, weights, row);
  weigh_cells(sweep, query, own_weights, score_row(sweep, slopes, row));
  close_scope(code);
  sum_for_queries(sweep, sums[TILED_QUERY], tile_slopes, TILED_KEY);
  if (has_positions) sum_for_queries(sweep, sums[TILED_POSITION_QUERY], tile_slopes, TILED_POSITIONS);
  close_scope(code);
  sum_over_queries(sweep, sums[TILED_VALUE], BY_KEY, weights, TILED_COTANGENT);
  sum_over_queries(sweep, sums[TILED_KEY], BY_KEY, slopes, TILED_QUERY);
  if (has_positions) sum_over_queries(sweep, sums[TILED_POSITIONS], BY_OFFSET, slopes, TILED_POSITION_QUERY);
}

// A task has a whole head, so one pass over the scores gives every gradient.
static void backpropagate(CpuKernel *cpu) {
  Code *code = cpu->code;
  HeadSweep sweep = open_heads(cpu, 1);
  Value sums[TILED_COTANGENT] = {0}, zero = offset_constant(code, 0);
  for (TiledRole role = 0; role < TILED_COTANGENT; role++) {
    if (has_role(&sweep, role)) sums[role] = claim_rows(&sweep, role);
    if (has_role(&sweep, role) && index_of_factor(role) != BY_QUERY)
      clear_rows(&sweep, sums[role], whole_span(code, (role == TILED_POSITIONS ? 2 : 1) * sweep.frames));
  }
  zero_past_the_length(&sweep, size_of(sweep.node, 3));
  open_query_blocks(&sweep);
  for (TiledRole role = 0; role < TILED_COTANGENT; role++)
    if (has_role(&sweep, role) && index_of_factor(role) == BY_QUERY)
      clear_rows(&sweep, sums[role], whole_span(code, sweep.query_step));
  open_key_blocks(&sweep);
  backpropagate_block(&sweep, sums);
  close_scope(code);
  for (TiledRole role = 0; role < TILED_COTANGENT; role++)
    if (has_role(&sweep, role) && index_of_factor(role) == BY_QUERY)
      store_gradients(&sweep, sums, role, sweep.queries, sweep.queries.begin);
  close_scope(code);
  for (TiledRole role = 0; role < TILED_COTANGENT; role++)
    if (has_role(&sweep, role) && index_of_factor(role) != BY_QUERY)
      store_gradients(&sweep, sums, role, sweep.share, zero);
  close_scope(code);
}

void schedule_attention(CpuKernel *cpu) {
  (cpu->kernel->anchor->op == OP_TILED_ATTENTION ? attend : backpropagate)(cpu);
}
