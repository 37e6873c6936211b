// Deals the memory that a product needs next out to its tiles, as pieces of lines to prefetch.
#include "codegen/cpu/product.h"

enum {
  COST_OF_A_PIECE = 64,          // Finding its address, in elements asked for.
  PRODUCTS_FOR_AN_ELEMENT = 48,  // A tile can afford to ask for one while it makes this many.
};

// A block of lines. They begin at `first` along an axis of `size`.
typedef struct {
  Value count, first;
  int64_t most, length, size;
  int64_t runs;  // Of that length in a line. They are taken to be neighbours in memory.
} Lines;

typedef struct {
  Value line, position;  // The position is a vector's.
  int64_t elements;
} Piece;

// Opens the loop over the turn's pieces, unless prefetching would not pay.
static bool open_share(const Product *product, Value turn, Lines lines, Piece *piece) {
  Code *code = product->cpu->code;
  const Target *target = product->cpu->target;
  const ProductShape *shape = &product->shape;
  int64_t turns = tiles_in_a_block(shape) * columns_in_a_block(shape) / shape->tile_columns;
  piece->elements =
      round_up(ceil_divide(lines.length, lines.runs > 1 ? 1 : larger(1, turns / lines.most)), LINE_ELEMENTS);
  int64_t pieces = ceil_divide(lines.length, piece->elements),
          share = ceil_divide(lines.most * pieces, turns);
  int64_t for_a_term = larger(2, target->tile_rows * target->panel_width / PRODUCTS_FOR_AN_ELEMENT);
  int64_t affordable = for_a_term * block_size(shape->terms) / share - COST_OF_A_PIECE;
  if (lines.size < LINE_ELEMENTS || !product->cpu->is_hot || affordable < LINE_ELEMENTS) return false;
  Value first = times_constant(code, turn, share), end = times_constant(code, lines.count, pieces);
  piece->line = open_span(code, (Span){first, least(code, plus_constant(code, first, share), end)});
  Value start = times_constant(code, take_digit(code, &piece->line, pieces), piece->elements);
  start = plus(code, lines.first, start);
  // Indices that are loaded on the way must exist.
  piece->position = with_stride(least(code, start, offset_constant(code, lines.size - target->lanes)), 1);
  piece->elements = smaller(lines.runs * piece->elements, affordable);
  code->lanes = target->lanes;
  return true;
}

static void close_share(Code *code) {
  close_scope(code);
  code->lanes = 1;
}

static Value count_if(Code *code, Value is_wanted, Span span) {
  return choose(code, is_wanted, span_length(code, span), offset_constant(code, 0));
}

void prefetch_left(const Product *product, const Work *next, Value turn, Value is_wanted) {
  Code *code = product->cpu->code;
  LeftLayout layout = left_layout(product);
  bool by_rows = product->shape.left_runs_along_rows;
  Block across = by_rows ? next->terms : next->rows, along = by_rows ? next->rows : next->terms;
  Lines lines = {count_if(code, is_wanted, across.flat),
                 along.elements.begin,
                 block_size(layout.lines),
                 smaller(layout.runs.length, layout.runs.length_step),
                 layout.runs.length,
                 layout.runs.run_step};
  Piece piece;
  if (!open_share(product, turn, lines, &piece)) return;
  Index index = next->in_left;
  unflatten(code, along.runs.begin, &product->left->type, layout.run_axes, &index);
  unflatten(code, plus(code, across.flat.begin, piece.line), &product->left->type, layout.line_axes, &index);
  index.along[product->vector_axis] = piece.position;
  prefetch_sources(product->cpu->emitter, product->left, &index, piece.elements);
  close_share(code);
}

void prefetch_results(const Product *product, const Work *work, Value turn) {
  Code *code = product->cpu->code;
  const ProductShape *shape = &product->shape;
  Value is_last =
      compare(code, "eq", work->terms.flat.end, offset_constant(code, element_total(shape->terms)));
  Lines lines = {count_if(code, is_last, work->rows.flat),
                 work->columns.begin,
                 block_size(shape->rows),
                 shape->column_step,
                 shape->columns,
                 1};
  Piece piece;
  if (!open_share(product, turn, lines, &piece)) return;
  Index index = result_row(product, work, plus(code, work->rows.flat.begin, piece.line));
  Type type = product->dot->type;
  for (int group = 0; group < shape->groups; group++) {
    index.along[type.rank - 1] = plus_constant(code, piece.position, group * shape->columns);
    prefetch_stores(product->cpu->emitter, &product->dot->type, &index, piece.elements);
  }
  index.along[type.rank - 1] = piece.position;
  type.axes[type.rank - 1].size = shape->columns;
  if (shape->groups > 1) prefetch_stores(product->cpu->emitter, &type, &index, piece.elements);
  close_share(code);
}
