#include "codegen/cpu/attention_sweep.h"

#include "codegen/functions.h"

// A block's scores and the rows that they meet stay in the second cache.
enum { MOST_QUERIES = 96, MOST_QUERIES_IN_CHUNKS = 48, MOST_KEYS = 256 };
enum { ROWS_AHEAD = 12 };  // A head's rows lie too far apart for the processor to foresee.

bool has_role(const HeadSweep *sweep, TiledRole role) { return tiled_operand(sweep->node, role) != NULL; }

static int64_t panel_width(const HeadSweep *sweep) { return sweep->cpu->target->panel_width; }

// Tiles and panels may reach this far past the end.
static int64_t margin(const HeadSweep *sweep) { return 2 * panel_width(sweep); }

Value claim_rows(const HeadSweep *sweep, TiledRole factor) {
  AttentionIndex index = index_of_factor(factor);
  int64_t rows =
      index == BY_QUERY ? sweep->query_step : (index == BY_KEY ? 1 : 2) * sweep->frames + margin(sweep);
  return claim_scratch(sweep->cpu, rows * sweep->pitch);
}

Value claim_scores(const HeadSweep *sweep, int64_t queries) {
  return advance_by(sweep->cpu->code, claim_scratch(sweep->cpu, queries * sweep->score_pitch), margin(sweep));
}

Value head_row(const HeadSweep *sweep, Value rows, Value number) {
  return advance(sweep->cpu->code, rows, times_constant(sweep->cpu->code, number, sweep->pitch));
}

void clear_rows(const HeadSweep *sweep, Value rows, Span span) {
  Code *code = sweep->cpu->code;
  Value element = open_loop(code, times_constant(code, span.begin, sweep->pitch),
                            times_constant(code, span.end, sweep->pitch), sweep->cpu->target->lanes);
  code->lanes = sweep->cpu->target->lanes;
  store_now(code, advance(code, rows, element), widen(code, constant_of(code, REAL, 0)));
  code->lanes = 1;
  close_scope(code);
}

Value as_factor(const HeadSweep *sweep, Value value) {
  return sweep->node->attributes.mantissa == PRECISION_BF16 ? emit_round_to_bf16(sweep->cpu->code, value)
                                                            : value;
}

static Value panel_start(const HeadSweep *sweep, Value position) {
  Code *code = sweep->cpu->code;
  return times_constant(code, quotient(code, position, panel_width(sweep)), panel_width(sweep));
}

// Those at which the task's real queries meet the real keys.
static Span real_offsets(const HeadSweep *sweep) {
  Code *code = sweep->cpu->code;
  Value begin =
      minus(code, offset_constant(code, sweep->frames), least(code, sweep->share.end, sweep->length));
  return (Span){begin,
                plus_constant(code, minus(code, sweep->length, sweep->share.begin), sweep->frames - 1)};
}

static Index index_in_head(const HeadSweep *sweep, TiledRole factor, Value frame, Value column) {
  return factor == TILED_POSITIONS ? (Index){{frame, sweep->head, column}}
                                   : (Index){{sweep->batch_row, frame, sweep->head, column}};
}

static void prefetch_row(const HeadSweep *sweep, TiledRole factor, Value frame) {
  CpuKernel *cpu = sweep->cpu;
  if (!cpu->is_hot || sweep->head_size < cpu->target->lanes) return;
  Index index = index_in_head(sweep, factor, frame, with_stride(offset_constant(cpu->code, 0), 1));
  cpu->code->lanes = cpu->target->lanes;
  // A row that starts inside a line of memory ends in one more.
  prefetch_sources(cpu->emitter, tiled_operand(sweep->node, factor), &index,
                   sweep->head_size + LINE_ELEMENTS - 1);
  cpu->code->lanes = 1;
}

// Row 0 is for the index `first`.
static void load_rows(const HeadSweep *sweep, TiledRole factor, Span span, Value first) {
  Code *code = sweep->cpu->code;
  Value frame = open_span(code, span), row = head_row(sweep, sweep->rows[factor], minus(code, frame, first));
  prefetch_row(sweep, factor,
               least(code, plus_constant(code, frame, ROWS_AHEAD), plus_constant(code, span.end, -1)));
  for (Strips strips =
           strips_of(whole_span(code, sweep->head_size), sweep->head_size, sweep->cpu->target->lanes);
       next_strip(code, &strips);) {
    Index index = index_in_head(sweep, factor, frame, strips.position);
    Value value = evaluate(sweep->cpu->emitter, tiled_operand(sweep->node, factor), &index);
    store_now(code, advance(code, row, strips.position), as_factor(sweep, widen(code, value)));
  }
  close_scope(code);
}

static Value turned_panel(const HeadSweep *sweep, TiledRole factor, Value start) {
  return head_row(sweep, sweep->turned[factor], start);
}

static void turn_rows(HeadSweep *sweep, TiledRole factor, Span span) {
  Code *code = sweep->cpu->code;
  int lanes = sweep->cpu->target->lanes;
  int64_t width = panel_width(sweep);
  sweep->turned[factor] = claim_rows(sweep, factor);
  Value row = open_loop(code, panel_start(sweep, span.begin), span.end, lanes);
  Value to = advance(code, turned_panel(sweep, factor, panel_start(sweep, row)), residue(code, row, width));
  Value column = open_loop(code, offset_constant(code, 0), offset_constant(code, sweep->head_size), lanes);
  transpose_square(sweep->cpu, advance(code, head_row(sweep, sweep->rows[factor], row), column), sweep->pitch,
                   advance(code, to, times_constant(code, column, width)), width, lanes);
  close_scope(code);
  close_scope(code);
}

HeadSweep open_heads(CpuKernel *cpu, int64_t pieces) {
  Code *code = cpu->code;
  const Node *node = cpu->kernel->anchor, *query = tiled_operand(node, TILED_QUERY);
  HeadSweep sweep = {.cpu = cpu, .node = node, .frames = size_of(query, 1), .head_size = size_of(query, 3)};
  int64_t tile_rows = cpu->target->tile_rows, piece = round_up(ceil_divide(sweep.frames, pieces), tile_rows);
  pieces = ceil_divide(sweep.frames, piece);
  sweep.pitch = pitch_for(sweep.head_size);
  sweep.query_step =
      even_step(piece, node->attributes.chunk > 0 ? MOST_QUERIES_IN_CHUNKS : MOST_QUERIES, tile_rows);
  sweep.key_step = even_step(sweep.frames, MOST_KEYS, panel_width(&sweep));
  sweep.score_pitch = pitch_for(sweep.key_step + 2 * margin(&sweep));

  sweep.batch_row =
      open_product_tasks(cpu, size_of(query, 0) * size_of(query, 2) * pieces, tiled_attention_flops(node));
  sweep.share = piece_of(code, take_digit(code, &sweep.batch_row, pieces), piece, sweep.frames);
  sweep.head = take_digit(code, &sweep.batch_row, size_of(query, 2));
  Value zero = offset_constant(code, 0);
  Value length = evaluate(cpu->emitter, tiled_operand(node, TILED_LENGTHS), &(Index){{sweep.batch_row}});
  length = greatest(code, convert_integer(code, length, OFFSET), zero);
  sweep.length = least(code, length, offset_constant(code, sweep.frames));

  for (TiledRole factor = 0; factor <= TILED_COTANGENT; factor++) {
    if (!has_role(&sweep, factor)) continue;
    sweep.rows[factor] = claim_rows(&sweep, factor);
    if (index_of_factor(factor) == BY_QUERY) continue;
    Span span = factor == TILED_POSITIONS ? real_offsets(&sweep) : (Span){zero, sweep.length};
    load_rows(&sweep, factor, span, zero);
    if (factor != TILED_VALUE || has_role(&sweep, TILED_COTANGENT)) turn_rows(&sweep, factor, span);
  }
  return sweep;
}

void open_query_blocks(HeadSweep *sweep) {
  Code *code = sweep->cpu->code;
  Span real = {sweep->share.begin, least(code, sweep->share.end, sweep->length)};
  sweep->queries = open_pieces(code, real, sweep->query_step);
  for (TiledRole factor = 0; factor <= TILED_COTANGENT; factor++)
    if (has_role(sweep, factor) && index_of_factor(factor) == BY_QUERY)
      load_rows(sweep, factor, sweep->queries, sweep->queries.begin);
}

Span keys_seen(const HeadSweep *sweep, Value query) {
  Code *code = sweep->cpu->code;
  const Attributes *window = &sweep->node->attributes;
  Span seen = {offset_constant(code, 0), sweep->length};
  if (window->causal) seen.end = plus_constant(code, query, 1);
  if (window->chunk <= 0) return seen;
  Value start = minus(code, query, residue(code, query, window->chunk));
  seen.end = least(code, seen.end, plus_constant(code, start, window->chunk));
  if (window->history >= 0)
    seen.begin = greatest(code, seen.begin, plus_constant(code, start, -window->history));
  return seen;
}

void open_key_blocks(HeadSweep *sweep) {
  Code *code = sweep->cpu->code;
  Value first = panel_start(sweep, keys_seen(sweep, sweep->queries.begin).begin);
  Value end = keys_seen(sweep, plus_constant(code, sweep->queries.end, -1)).end;
  sweep->keys = open_pieces(code, (Span){first, end}, sweep->key_step);
}

void open_query_tiles(HeadSweep *sweep) {
  sweep->tile = open_pieces(sweep->cpu->code, sweep->queries, sweep->cpu->target->tile_rows);
}

// ---- Products

static Value tile_row(const HeadSweep *sweep, Value rows) {
  return head_row(sweep, rows, minus(sweep->cpu->code, sweep->tile.begin, sweep->queries.begin));
}

// The offset at which `query` meets the block's first key.
static Value first_offset(const HeadSweep *sweep, Value query) {
  Code *code = sweep->cpu->code;
  return plus_constant(code, minus(code, sweep->keys.begin, query), sweep->frames - 1);
}

static Span offsets_met(const HeadSweep *sweep, Span queries) {
  Code *code = sweep->cpu->code;
  Value begin = first_offset(sweep, plus_constant(code, queries.end, -1));
  return (Span){begin, plus(code, first_offset(sweep, queries.begin), span_length(code, sweep->keys))};
}

// Cells from the row of `query` on, as seen by key or by offset: where index 0 would be.
typedef struct {
  Value origin;
  int64_t pitch;
  Span span;  // The indices that hold any of them.
} CellView;

static CellView view_cells(const HeadSweep *sweep, Value cells, Span queries, AttentionIndex index) {
  Code *code = sweep->cpu->code;
  bool by_offset = index == BY_OFFSET;
  Value first = by_offset ? first_offset(sweep, queries.begin) : sweep->keys.begin;
  return (CellView){advance(code, cells, times_constant(code, first, -1)), sweep->score_pitch + by_offset,
                    by_offset ? offsets_met(sweep, queries) : sweep->keys};
}

void multiply_by_keys(const HeadSweep *sweep, Value cells, TiledRole by_query, TiledRole by_key, bool adds) {
  Code *code = sweep->cpu->code;
  CellView view = view_cells(sweep, cells, sweep->tile, index_of_factor(by_key));
  Tile tile = {.rows = sweep->cpu->target->tile_rows,
               .term_count = offset_constant(code, sweep->head_size),
               .left = tile_row(sweep, sweep->rows[by_query]),
               .left_row_pitch = sweep->pitch,
               .left_term_pitch = 1,
               .right_pitch = panel_width(sweep),
               .result_pitch = view.pitch,
               .adds_on = adds ? constant_of(code, TRUTH, 1) : NO_VALUE};
  Value start = open_loop(code, panel_start(sweep, view.span.begin), view.span.end, panel_width(sweep));
  // A panel's vectors that hold none of the cells are left out.
  int lanes = sweep->cpu->target->lanes;
  Value first = greatest(code, start, times_constant(code, quotient(code, view.span.begin, lanes), lanes));
  Integers widths = {0};
  for (int64_t vectors = panel_width(sweep) / lanes; vectors > 0; vectors--) append_integer(&widths, vectors);
  tile.right[0] = advance(code, turned_panel(sweep, by_key, start), minus(code, first, start));
  tile.result = advance(code, view.origin, first);
  Value end = least(code, plus_constant(code, start, panel_width(sweep)), view.span.end);
  multiply_columns(sweep->cpu, tile, minus(code, end, first), widths);
  close_scope(code);
}

void score_tile(const HeadSweep *sweep, Value scores) {
  bool has_positions = has_role(sweep, TILED_POSITIONS);
  if (has_positions) multiply_by_keys(sweep, scores, TILED_POSITION_QUERY, TILED_POSITIONS, false);
  multiply_by_keys(sweep, scores, TILED_QUERY, TILED_KEY, has_positions);
}

// Adds a tile of whole heads, panel by panel.
static void add_heads(const HeadSweep *sweep, Tile tile, Value right) {
  Code *code = sweep->cpu->code;
  int width = (int)panel_width(sweep);
  int64_t columns = round_up(sweep->head_size, sweep->cpu->target->lanes);
  Value result = tile.result;
  tile.rows = sweep->cpu->target->tile_rows;
  tile.right_pitch = tile.result_pitch = sweep->pitch;
  tile.adds_on = constant_of(code, TRUTH, 1);
  for (Strips strips = strips_of(whole_span(code, columns), columns, width); next_strip(code, &strips);) {
    tile.vectors = code->lanes / sweep->cpu->target->lanes;
    tile.right[0] = advance(code, right, strips.position);
    tile.result = advance(code, result, strips.position);
    multiply_tile(sweep->cpu, &tile);
  }
}

void sum_for_queries(const HeadSweep *sweep, Value sums, Value cells, TiledRole factor) {
  Code *code = sweep->cpu->code;
  CellView view = view_cells(sweep, cells, sweep->tile, index_of_factor(factor));
  Tile tile = {
      .term_count = span_length(code, view.span), .left_row_pitch = view.pitch, .left_term_pitch = 1};
  tile.left = advance(code, view.origin, view.span.begin);
  tile.result = tile_row(sweep, sums);
  add_heads(sweep, tile, head_row(sweep, sweep->rows[factor], view.span.begin));
}

void sum_over_queries(const HeadSweep *sweep, Value sums, AttentionIndex index, Value cells,
                      TiledRole factor) {
  Code *code = sweep->cpu->code;
  int rows = sweep->cpu->target->tile_rows;
  CellView view = view_cells(sweep, cells, sweep->queries, index);
  Value first = open_loop(code, view.span.begin, view.span.end, rows);
  Span terms = {offset_constant(code, 0), span_length(code, sweep->queries)};
  if (index == BY_OFFSET) {  // Only the queries that meet a key of the block at one of these offsets.
    Value lag = minus(code, first_offset(sweep, sweep->queries.begin), first);
    terms.begin = greatest(code, terms.begin, plus_constant(code, lag, 1 - rows));
    terms.end = least(code, terms.end, plus(code, lag, span_length(code, sweep->keys)));
  }
  Tile tile = {.term_count = span_length(code, terms), .left_row_pitch = 1, .left_term_pitch = view.pitch};
  tile.left = advance(code, view.origin, plus(code, first, times_constant(code, terms.begin, view.pitch)));
  tile.result = head_row(sweep, sums, first);
  add_heads(sweep, tile, head_row(sweep, sweep->rows[factor], terms.begin));
  close_scope(code);
}
