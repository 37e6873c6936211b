// Evaluates a block of a product's left operand into scratch, in the layout that tiles read fastest.
#include "codegen/cpu/product.h"
#include "codegen/cpu/tile.h"
#include "ir/masks.h"
#include "ir/op_table.h"

enum { LINES_DEALT = 8, SHORT_CHAIN = 10 };
enum { FEWEST_FLOPS_TO_SKIP = 1 << 20, FEWEST_TERMS_IN_A_RUN = 96 };

LeftLayout left_layout(const Product *product) {
  const ProductShape *shape = &product->shape;
  if (shape->left_runs_along_rows)
    return (LeftLayout){product->term_axes, axes_without(product->row_axes, product->vector_axis),
                        shape->terms, shape->rows};
  return (LeftLayout){product->row_axes, axes_without(product->term_axes, product->vector_axis), shape->rows,
                      shape->terms};
}

// In vector instructions.
static int count_work(const Product *product, const Node *node, NodeMap *visited) {
  if (lookup_node(visited, node) != NULL || node->op == OP_BROADCAST ||
      loaded_pointer(product->cpu->emitter, node).id != 0)
    return 0;
  map_node(visited, node, visited);
  int work = instruction_count(node);
  for (int index = 0; index < (node->op == OP_GATHER ? 1 : node->operands.count); index++)
    work += count_work(product, operand(node, index), visited);
  return work;
}

static void find_line_mask(Product *product) {
  ProductShape *shape = &product->shape;
  const Node *left = product->left;
  if (dot_flops(product->dot) < FEWEST_FLOPS_TO_SKIP || loaded_pointer(product->cpu->emitter, left).id != 0 ||
      !masks_whole_lines(left, shape->left_runs_along_rows ? product->row_axes : product->term_axes))
    return;
  product->line_mask = operand(left, 0);
  shape->has_ragged_rows = !shape->left_runs_along_rows;
  if (shape->has_ragged_rows) return;
  // Only the terms at a block's end can be left out, so blocks end where utterances do.
  int64_t runs = size_of(left, (int)product->term_axes.items[0]), length = shape->terms.length / runs;
  if (length >= FEWEST_TERMS_IN_A_RUN) shape->terms = (Blocks){.runs = runs, .length = length};
}

void plan_left_block(Product *product) {
  ProductShape *shape = &product->shape;
  find_line_mask(product);
  const Target *target = product->cpu->target;
  int work = count_work(product, product->left, &(NodeMap){.arena = product->cpu->code->arena});
  // Single vectors let the rows be cut more evenly, but only a short chain keeps a core busy with them.
  shape->left_lanes =
      shape->left_runs_along_rows && work <= SHORT_CHAIN ? target->lanes : working_lanes(target);
  shape->left_cycles = (shape->left_runs_along_rows ? 1.0 : 0.6) + 0.5 * work / target->lanes;
}

void claim_left_block(Product *product) {
  const ProductShape *shape = &product->shape;
  int64_t terms = block_size(shape->terms), tiles = tiles_in_a_block(shape),
          lanes = product->cpu->target->lanes;
  if (shape->left_runs_along_rows) {
    product->line_pitch = pitch_for(tiles * shape->tile_rows + lanes);
    product->row_pitch = 1;
    product->term_pitch = shape->tile_rows;
    product->tile_pitch = pitch_for(round_up(terms, LINES_DEALT) * shape->tile_rows + lanes);
    product->lines = claim_scratch(product->cpu, LINES_DEALT * product->line_pitch);
  } else {
    product->row_pitch = product->line_pitch = pitch_for(terms);
    product->term_pitch = 1;
    product->tile_pitch = shape->tile_rows * product->row_pitch;
  }
  product->left_block = claim_scratch(product->cpu, tiles * product->tile_pitch);
  if (product->line_mask != NULL) product->needed_terms = claim_scratch(product->cpu, tiles);
}

static Value needed_by(const Product *product, Value tile) {
  if (product->shape.left_runs_along_rows) return product->needed_terms;
  return advance(product->cpu->code, product->needed_terms, tile);
}

static void note_line(const Product *product, const Work *work, Value line) {
  Code *code = product->cpu->code;
  bool is_term = product->shape.left_runs_along_rows;
  Value number = minus(code, line, is_term ? work->terms.flat.begin : work->rows.flat.begin);
  Value count = is_term ? plus_constant(code, number, 1) : span_length(code, work->terms.flat);
  store_now(code, needed_by(product, quotient(code, number, product->shape.tile_rows)),
            convert_integer(code, count, INTEGER));
}

Value terms_for_tile(const Product *product, const Work *work, Value tile) {
  Code *code = product->cpu->code;
  Blocks terms = product->shape.terms;
  Value count = span_length(code, work->terms.flat);
  int zero_bits = __builtin_ctzll((uint64_t)(terms.length | terms.unit));
  if (product->line_mask != NULL) {
    count = convert_integer(code, load_now(code, needed_by(product, tile), INTEGER, 1), OFFSET);
    if (product->shape.left_runs_along_rows) zero_bits = 0;
  }
  count.zero_bits = zero_bits;
  return count;
}

// A run of a few vectors is taken at once: its loop would cost as much as its copy.
static int lanes_for_run(const Product *product, Blocks runs) {
  int lanes = working_lanes(product->cpu->target);
  return runs.length == 2L * lanes && runs.length_step == runs.length ? 2 * lanes : product->shape.left_lanes;
}

// With a `value` of NULL, the line is zeros.
static void fill_line(const Product *product, const Work *work, const Node *value, Index index,
                      Value destination) {
  Code *code = product->cpu->code;
  LeftLayout layout = left_layout(product);
  Block along = product->shape.left_runs_along_rows ? work->rows : work->terms;
  int depth = code->depth;
  destination = advance(code, destination, times_constant(code, along.flat.begin, -1));
  Value run = open_places(code, along.runs, &product->left->type, layout.run_axes, &index);
  destination = advance(code, destination, times_constant(code, run, layout.runs.length));
  for (Strips strips = strips_of(along.elements, layout.runs.length, lanes_for_run(product, layout.runs));
       next_strip(code, &strips);) {
    index.along[product->vector_axis] = strips.position;
    Value elements =
        value != NULL ? evaluate(product->cpu->emitter, value, &index) : constant_of(code, REAL, 0);
    store_now(code, advance(code, destination, strips.position), widen(code, elements));
  }
  close_scopes_to(code, depth);
}

static void evaluate_lines(const Product *product, const Work *work, Span lines, Value destination) {
  Code *code = product->cpu->code;
  Index index = work->in_left;
  int depth = code->depth;
  Value line = open_places(code, lines, &product->left->type, left_layout(product).line_axes, &index);
  destination =
      advance(code, destination, times_constant(code, minus(code, line, lines.begin), product->line_pitch));
  if (product->line_mask == NULL) {
    fill_line(product, work, product->left, index, destination);
  } else {
    Value is_real = evaluate(product->cpu->emitter, product->line_mask, &index);
    open_if(code, is_real);
    note_line(product, work, line);
    fill_line(product, work, operand(product->left, 1), index, destination);
    close_scope(code);
    open_if(code, binary(code, "arith.xori", is_real, constant_of(code, TRUTH, 1)));
    fill_line(product, work, NULL, index, destination);
  }
  close_scopes_to(code, depth);
}

// A tile that read its few rows from lines would touch a cache line for every term. So a few lines at a time
// are dealt out to the tiles, by whole vectors whose excess the next term overwrites.
static void deal_lines(const Product *product, const Work *work) {
  Code *code = product->cpu->code;
  int rows = product->shape.tile_rows, lanes = (int)round_up(rows, product->cpu->target->lanes);
  Span terms = open_pieces(code, work->terms.flat, LINES_DEALT);
  evaluate_lines(product, work, terms, product->lines);
  Value tile = open_tiles(product, work);
  Value from = advance(code, product->lines, times_constant(code, tile, rows));
  Value to = element_pointer(code, product->left_block, INTEGERS(rows, product->tile_pitch),
                             &(Index){{minus(code, terms.begin, work->terms.flat.begin), tile}});
  for (int64_t line = 0; line < LINES_DEALT; line++) {
    Value vector = load_now(code, advance_by(code, from, line * product->line_pitch), REAL, lanes);
    store_now(code, advance_by(code, to, line * rows), vector);
  }
  close_scope(code);
  close_scope(code);
}

void fill_left_block(const Product *product, const Work *work) {
  Code *code = product->cpu->code;
  if (product->line_mask != NULL) {
    store_now(code, needed_by(product, open_tiles(product, work)), constant_of(code, INTEGER, 0));
    close_scope(code);
  }
  if (product->shape.left_runs_along_rows)
    deal_lines(product, work);
  else
    evaluate_lines(product, work, work->rows.flat, product->left_block);
}
