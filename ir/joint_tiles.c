#include "ir/joint_tiles.h"

#include "ir/rewrite.h"

// On a processor a tile has one step, so that no token is wasted, and a group's logits stay in cache.
enum { CPU_TILE_FRAMES = 8, CPU_TILE_STEPS = 1, CPU_GROUP = 60 };
// There, a wide joint's logits cost more to compute again than to store and load, so some are kept.
enum { NARROWEST_TO_KEEP = 128, MOST_KEPT_LOGITS = 16 << 20 };
// On a GPU, launches must be few. A group's hidden values and logits together have about this many elements.
enum { GPU_TILE_FRAMES = 32, GPU_TILE_STEPS = 8, GPU_GROUP_ELEMENTS = 20 << 20 };

static Attributes cpu_limits(void) {
  return ATTRIBUTES(.strides = INTEGERS(CPU_TILE_FRAMES, CPU_TILE_STEPS), .count = CPU_GROUP);
}

typedef struct {
  bool is_for_gpu, has_memory_to_spare;
} Machine;

static Node *choose_limits(Builder *builder, Node *node, void *context) {
  (void)builder;
  const Machine *machine = context;
  if (node->op != OP_JOINT_SCORES || node->attributes.count > 0) return NULL;
  int64_t width = larger(1, size_of(operand(node, JOINT_ENCODED), 2)),
          classes = larger(1, size_of(node->bodies[0]->yields.items[0], 3));
  if (machine->is_for_gpu) {
    node->attributes.strides = INTEGERS(GPU_TILE_FRAMES, GPU_TILE_STEPS);
    node->attributes.count =
        ceil_divide(GPU_GROUP_ELEMENTS, (width + classes) * GPU_TILE_FRAMES * GPU_TILE_STEPS);
    return NULL;
  }
  node->attributes = cpu_limits();
  if (machine->has_memory_to_spare && width >= NARROWEST_TO_KEEP)
    node->attributes.chunk = MOST_KEPT_LOGITS / (classes * CPU_GROUP * CPU_TILE_FRAMES * CPU_TILE_STEPS);
  return NULL;
}

void choose_joint_tiles(Module *module, bool is_for_gpu, bool has_memory_to_spare) {
  rewrite_module(module, choose_limits, &(Machine){is_for_gpu, has_memory_to_spare});
}

JointTiling tiling_of(Module *module, const Node *scores) {
  SizeTable *sizes = &module->sizes;
  Attributes limits = scores->attributes.count > 0 ? scores->attributes : cpu_limits();
  JointTiling tiling = {.scores = scores, .cells = with_element(remove_axis(scores->type, 0), I32)};
  Size batch = tiling.cells.axes[0].size, tiles = batch;
  for (int side = 0; side < JOINT_SIDES; side++) {
    Size length = tiling.cells.axes[1 + side].size;
    tiling.tile[side] = size_of_piece(sizes, length, limits.strides.items[side]);
    tiling.blocks[side] = size_pieces(sizes, length, limits.strides.items[side]);
    tiles = size_product(sizes, tiles, tiling.blocks[side]);
  }
  tiling.lines = TENSOR(I32, batch, tiling.blocks[JOINT_PREDICTED]);
  tiling.most_rounds = size_pieces(sizes, tiles, limits.count);
  if (limits.chunk > 1)
    tiling.kept_rounds = size_of_piece(sizes, size_formula(sizes, tiling.most_rounds, 1, 0, 2), limits.chunk);
  // Even, so that a GPU can sum a weight's gradient in two parts.
  tiling.group = size_product(sizes, size_pieces(sizes, size_of_piece(sizes, tiles, limits.count), 2), 2);
  return tiling;
}

static Node *with_size(Builder *builder, Opcode op, Node *value, Size size) {
  return op_binary(builder, op, value, op_extent(builder, size));
}

Node *real_cells(Builder *builder, const JointTiling *tiling) {
  Node *is_within[JOINT_SIDES];
  for (int side = 0; side < JOINT_SIDES; side++) {
    Type type = tiling->cells;
    type.axes[1 + side].lengths = operand(tiling->scores, JOINT_FRAME_COUNTS + side);
    is_within[side] = op_sequence_mask(builder, type, 1 + side);
  }
  return op_binary(builder, OP_AND, is_within[0], is_within[1]);
}

Node *cut_into_blocks(Builder *builder, const JointTiling *tiling, Node *value, int side) {
  SizeTable *sizes = &builder->module->sizes;
  Size blocks = tiling->blocks[side], tile = tiling->tile[side];
  value = op_pad(builder, value, 1, 0, size_product(sizes, blocks, tile));
  return op_reshape(builder, value, 0, 2, INTEGERS(size_product(sizes, size_of(value, 0), blocks), tile));
}

Node *join_blocks(Builder *builder, const JointTiling *tiling, Node *blocks, int side) {
  Size padded = size_product(&builder->module->sizes, tiling->blocks[side], tiling->tile[side]);
  Node *rows = op_reshape(builder, blocks, 0, 2, INTEGERS(tiling->cells.axes[0].size, padded));
  return op_slice(builder, rows, 1, 0, tiling->cells.axes[1 + side].size);
}

Node *count_tiles(Builder *builder, const JointTiling *tiling, Node *lengths, int side) {
  lengths = with_size(builder, OP_MINIMUM, lengths, tiling->cells.axes[1 + side].size);
  lengths = with_size(builder, OP_ADD, op_with_number(builder, OP_MAXIMUM, lengths, 0), tiling->tile[side]);
  return with_size(builder, OP_DIVIDE, op_offset(builder, lengths, -1), tiling->tile[side]);
}

// For each item along the last axis, the sum of those before it.
static Node *sums_before(Builder *builder, Node *counts) {
  int last = counts->type.rank - 1;
  Type pairs = insert_axis(counts->type, last, counts->type.axes[last]);
  Node *term = op_iota(builder, pairs, last + 1);
  Node *is_before = op_binary(builder, OP_LESS, term, op_iota(builder, pairs, last));
  Node *terms =
      op_select_or(builder, is_before, op_broadcast_along(builder, counts, pairs, INTEGERS(last)), 0);
  return op_reduce_sum(builder, terms, INTEGERS(last + 1));
}

// For each of `places` [rounds, group], the last index of the ascending `starts` [..., count] that is not
// past it.
static Node *last_started(Builder *builder, Node *starts, Node *places) {
  Type pairs = insert_axis(places->type, 2, starts->type.axes[starts->type.rank - 1]);
  Node *has_started =
      op_binary(builder, OP_LESS_EQUAL, starts, op_broadcast_along(builder, places, pairs, INTEGERS(2)));
  return op_offset(builder, op_reduce_sum(builder, op_convert(builder, has_started, I32), INTEGERS(2)), -1);
}

// A place finds its row and then its line, so that the search is over few starts at a time.
TileList list_tiles(Builder *builder, const JointTiling *tiling, Node *firsts, Node *counts) {
  Node *row_counts = op_reduce_sum(builder, counts, INTEGERS(1)),
       *row_starts = sums_before(builder, row_counts);
  Node *total = op_reduce_sum(builder, row_counts, INTEGERS(0)), *within_row = sums_before(builder, counts);
  TileList list = {.line_starts =
                       op_add(builder, within_row, op_broadcast_rows(builder, row_starts, counts->type))};
  list.rounds = op_offset(builder, with_size(builder, OP_ADD, total, tiling->group), -1);
  list.rounds = with_size(builder, OP_DIVIDE, list.rounds, tiling->group);

  Type places = TENSOR(I32, tiling->most_rounds, tiling->group);
  Node *place = with_size(builder, OP_MULTIPLY, op_iota(builder, places, 0), tiling->group);
  place = op_add(builder, place, op_iota(builder, places, 1));
  Node *row = last_started(builder, row_starts, place), *within[JOINT_SIDES];
  Node *line = within[JOINT_PREDICTED] =
      last_started(builder, op_take(builder, list.line_starts, row), place);
  Node *shifts = op_take(builder, op_subtract(builder, firsts, list.line_starts), row);
  within[JOINT_ENCODED] = op_add(builder, place, op_gather(builder, shifts, 2, line));
  Node *is_listed = op_binary(builder, OP_LESS, place, total);
  for (int side = 0; side < JOINT_SIDES; side++) {
    Node *block = op_add(builder, with_size(builder, OP_MULTIPLY, row, tiling->blocks[side]), within[side]);
    list.blocks[side] = op_select_or(builder, is_listed, block, -1);
  }
  return list;
}

Node *listed_cells(Builder *builder, const JointTiling *tiling, const TileList *list) {
  Type type = TENSOR(I32, tiling->most_rounds, tiling->group, tiling->tile[0], tiling->tile[1]);
  Node *line = op_broadcast(builder, list->blocks[JOINT_PREDICTED], type, INTEGERS(0, 1));
  Node *exists = op_binary(builder, OP_LESS_EQUAL, op_integer(builder, 0), line);
  Node *cell = with_size(builder, OP_DIVIDE, line, tiling->blocks[JOINT_PREDICTED]);
  for (int side = 0; side < JOINT_SIDES; side++) {
    Size length = tiling->cells.axes[1 + side].size;
    Node *first = with_size(builder, OP_REMAINDER, list->blocks[side], tiling->blocks[side]);
    first = op_broadcast(builder, with_size(builder, OP_MULTIPLY, first, tiling->tile[side]), type,
                         INTEGERS(0, 1));
    Node *position = op_add(builder, first, op_iota(builder, type, 2 + side));
    exists = op_binary(builder, OP_AND, exists, with_size(builder, OP_LESS, position, length));
    cell = op_add(builder, with_size(builder, OP_MULTIPLY, cell, length), position);
  }
  return op_select_or(builder, exists, cell, -1);
}

// Puts the sizes of `cells` for the symbols of the joint's arguments.
static void resize_joint_node(Node *node, const Type *symbols, const Type *cells) {
  for (int symbol = 0; symbol < cells->rank; symbol++)
    for (int axis = 0; axis < node->type.rank; axis++)
      if (size_of(node, axis) == symbols->axes[symbol].size) node->type.axes[axis] = cells->axes[symbol];
}

TileLoop begin_tile_loop(Builder *builder, const JointTiling *tiling, const TileList *list) {
  Arena *arena = builder->module->arena;
  const Region *joint = tiling->scores->bodies[0];
  TileLoop tiles = {.loop = begin_scan(builder, size_of(list->blocks[0], 0), list->rounds)};
  tiles.loop->attributes.recompute = true;
  tiles.body = builder_in_body(builder, tiles.loop, 0);
  Type cells = TENSOR(I32, tiling->group, tiling->tile[0], tiling->tile[1]);
  NodeMap copies = {.arena = arena};
  for (int side = 0; side < JOINT_SIDES; side++) {
    Node *whole = cut_into_blocks(builder, tiling, operand(tiling->scores, side), side);
    tiles.blocks[side] = add_slice(builder, tiles.loop, list->blocks[side]);
    tiles.sides[side] = op_take(&tiles.body, whole, tiles.blocks[side]);
    Type type = insert_axis(cells, 3, whole->type.axes[2]);
    Node *spread = op_broadcast(&tiles.body, tiles.sides[side], type, INTEGERS(0, 1 + side, 3));
    map_node(&copies, joint->arguments.items[side], spread);
    APPEND(arena, tiles.joint, spread);
  }
  Node *labels = cut_into_blocks(builder, tiling, operand(tiling->scores, JOINT_LABELS), JOINT_PREDICTED);
  labels = op_take(&tiles.body, labels, tiles.blocks[JOINT_PREDICTED]);
  tiles.labels = op_broadcast_along(&tiles.body, labels, cells, INTEGERS(1));
  FOR_EACH_NODE (node, joint) {
    Node *copy = copy_node(&tiles.body, node, &copies);
    resize_joint_node(copy, &joint->arguments.items[0]->type, &cells);
    APPEND(arena, tiles.joint, copy);
  }
  tiles.logits = copy_of(&copies, joint->yields.items[0]);
  return tiles;
}
