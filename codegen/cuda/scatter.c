// Scatters. Each element of the result has one thread, which adds its own updates in their order: that needs
// no atomics, and the sums repeat.
//
// A warp owns a strip of the result along its last axis. Its threads look at 32 updates at a time and vote,
// so the warp goes through only those that land in the strip.
#include "codegen/cuda/schedules.h"

typedef struct {
  CudaPart *part;
  const Node *node, *updates, *positions;
  int axis, vector_axis, lanes;
  Integers run;  // The updates' axes that stand for `axis`.
  int64_t update_count;
  Value total;  // A variable.
} Scatter;

static Value position_at(const Scatter *scatter, const Index *source) {
  return evaluate(scatter->part->emitter, scatter->positions, source);
}

// The indices of update number `number` on the line of the result's `index`.
static Index update_index(const Scatter *scatter, const Index *index, Value number) {
  Index source = *index;
  for (int later = scatter->axis + 1; later < scatter->node->type.rank; later++)
    source.along[later + scatter->run.count - 1] = index->along[later];
  unflatten(scatter->part->code, number, &scatter->updates->type, scatter->run, &source);
  return source;
}

static void add_update(const Scatter *scatter, const Index *index, Value number) {
  Code *code = scatter->part->code;
  Index source = update_index(scatter, index, number);
  Value position = position_at(scatter, &source);
  Value is_mine = compare(code, "eq", position, convert_integer(code, index->along[scatter->axis], INTEGER));
  Value update = evaluate(scatter->part->emitter, scatter->updates, &source);
  update = choose(code, is_mine, update, constant_of(code, REAL, 0));
  store_now(code, scatter->total, plus(code, load_now(code, scatter->total, REAL, code->lanes), update));
}

// Whether all of a strip's elements have the same positions to look through.
static bool strips_share_positions(const Scatter *scatter) {
  Code *code = scatter->part->code;
  if (scatter->vector_axis == scatter->axis || scatter->vector_axis == SPARE_AXIS) return true;
  Index index = origin(code);
  index.along[scatter->vector_axis] = with_stride(index.along[scatter->vector_axis], 1);
  code->lanes = 2;
  Index source = update_index(scatter, &index, offset_constant(code, 0));
  bool is_shared = !varies(position_at(scatter, &source));
  code->lanes = 1;
  return is_shared;
}

static Value count_bits(Code *code, Value bits) {
  return convert_integer(code, write_pure(code, INTEGER, 1, "llvm.intr.ctpop($0) : (#0) -> #r", VALUES(bits)),
                         OFFSET);
}

// A bit for each of the 32 updates from number `first` on, and before `end`, that lands in the strip from
// `corner` on.
static Value vote_on_updates(const Scatter *scatter, const Index *corner, Value first, Value end) {
  Code *code = scatter->part->code;
  Value number = plus(code, first, residue(code, scatter->part->thread, WARP_THREADS));
  Index source =
      update_index(scatter, corner, least(code, number, offset_constant(code, scatter->update_count - 1)));
  Value position = position_at(scatter, &source);
  position = minus(code, position, convert_integer(code, corner->along[scatter->axis], INTEGER));
  int span = scatter->vector_axis == scatter->axis ? WARP_THREADS * scatter->lanes : 1;
  Value lands = compare(code, "ult", position, constant_of(code, INTEGER, span));
  lands = both(code, lands, compare(code, "ult", number, end));
  return write_pinned(code, INTEGER, 1, "nvvm.vote.sync ballot $0, $1 -> #r",
                      VALUES(constant_of(code, INTEGER, -1), lands));
}

static void add_voted_updates(const Scatter *scatter, const Index *corner, const Index *index, Value begin) {
  Code *code = scatter->part->code;
  Value zero = offset_constant(code, 0), remaining = new_variable(code, INTEGER, 1);
  Value end = offset_constant(code, scatter->update_count), first = open_loop(code, begin, end, WARP_THREADS);
  Value votes = vote_on_updates(scatter, corner, first, end);
  store_now(code, remaining, votes);
  open_loop(code, zero, count_bits(code, votes), 1);
  votes = load_now(code, remaining, INTEGER, 1);
  Value one_less = plus_constant(code, votes, -1), later = binary(code, "arith.andi", votes, one_less);
  store_now(code, remaining, later);
  add_update(scatter, index,
             plus(code, first, count_bits(code, binary(code, "arith.xori", one_less, later))));
  close_scope(code);
  close_scope(code);
}

// Opens two scopes. `corner` is the strip's first element. Returns whether the thread has a vector in the
// strip; if not, its `index` is that of the strip's first.
static Value open_strip(const Scatter *scatter, const Type *type, Index *corner, Index *index) {
  CudaPart *part = scatter->part;
  Code *code = part->code;
  Integers others = axes_without(all_axes(type), scatter->vector_axis);
  int64_t width = axis_size(type, scatter->vector_axis), strip = (int64_t)WARP_THREADS * scatter->lanes;
  int64_t strips = ceil_divide(width, strip), warps = strips * count_along(type, others);
  Value warp = part->thread, lane = take_digit(code, &warp, WARP_THREADS);
  warp =
      plus(code, times_constant(code, open_blocks(part, ceil_divide(warps, BLOCK_WARPS)), BLOCK_WARPS), warp);
  open_guard(code, is_below(code, warp, warps));
  Value first = times_constant(code, take_digit(code, &warp, strips), strip);
  *corner = origin(code);
  unflatten(code, warp, type, others, corner);
  corner->along[scatter->vector_axis] = first;
  Value own = plus(code, first, times_constant(code, lane, scatter->lanes)),
        is_real = is_below(code, own, width);
  *index = *corner;
  index->along[scatter->vector_axis] = with_stride(choose(code, is_real, own, first), scatter->lanes > 1);
  return is_real;
}

void schedule_cuda_scatter(CudaPart *part) {
  Code *code = part->code;
  const Node *node = part->kernel->anchor;
  const Type *updates = &operand(node, 0)->type;
  Scatter scatter = {.part = part,
                     .node = node,
                     .updates = operand(node, 0),
                     .positions = operand(node, 1),
                     .axis = (int)node->attributes.axis};
  scatter.run = integer_range(scatter.axis, scatter.axis + updates->rank - node->type.rank + 1);
  scatter.update_count = count_along(updates, scatter.run);
  scatter.vector_axis = innermost_axis(&node->type, all_axes(&node->type));
  scatter.lanes = vector_lanes(part->kernel, axis_size(&node->type, scatter.vector_axis));
  bool can_vote = strips_share_positions(&scatter);

  Index corner, index;
  Value zero = offset_constant(code, 0);
  Value is_real = open_strip(&scatter, &node->type, &corner, &index);
  code->lanes = scatter.lanes;
  scatter.total = new_variable(code, REAL, scatter.lanes);
  store_now(code, scatter.total, widen(code, constant_of(code, REAL, 0)));
  if (can_vote) {
    add_voted_updates(&scatter, &corner, &index, zero);
  } else {
    add_update(&scatter, &index, open_loop(code, zero, offset_constant(code, scatter.update_count), 1));
    close_scope(code);
  }
  open_guard(code, is_real);
  provide(part->emitter, node, load_now(code, scatter.total, REAL, scatter.lanes));
  emit_stores(part->emitter, &node->type, &index);
  for (int scope = 0; scope < 3; scope++) close_scope(code);
}

static Value has_no_earlier_update(const Scatter *scatter, const Index *corner, Value number) {
  Code *code = scatter->part->code;
  Value none = constant_of(code, INTEGER, 0), earlier = new_variable(code, INTEGER, 1);
  store_now(code, earlier, none);
  Value first = open_loop(code, offset_constant(code, 0), number, WARP_THREADS);
  Value votes = vote_on_updates(scatter, corner, first, number);
  store_now(code, earlier, binary(code, "arith.ori", load_now(code, earlier, INTEGER, 1), votes));
  close_scope(code);
  return compare(code, "eq", load_now(code, earlier, INTEGER, 1), none);
}

// The result's memory holds the table already. The strips are the updates', and the first update of each row
// adds them all, so the cost does not grow with the table.
void schedule_cuda_added_rows(CudaPart *part) {
  Code *code = part->code;
  const Node *node = part->kernel->anchor, *updates = operand(node, 2);
  Scatter scatter = {.part = part,
                     .node = node,
                     .updates = updates,
                     .positions = operand(node, 1),
                     .vector_axis = innermost_axis(&updates->type, integer_range(1, updates->type.rank)),
                     .run = INTEGERS(0),
                     .update_count = size_of(updates, 0)};
  scatter.lanes = vector_lanes(part->kernel, axis_size(&updates->type, scatter.vector_axis));

  Index corner, index;
  Value is_real = open_strip(&scatter, &updates->type, &corner, &index);
  Value number = corner.along[0], row = position_at(&scatter, &corner);
  corner.along[0] = index.along[0] = convert_integer(code, row, OFFSET);
  Value is_row = compare(code, "ult", row, constant_of(code, INTEGER, (double)size_of(node, 0)));
  open_guard(code, both(code, is_row, has_no_earlier_update(&scatter, &corner, number)));
  code->lanes = scatter.lanes;
  Value pointer = element_pointer(code, stored_pointer(part->emitter, 0), dense_strides(&node->type), &index);
  scatter.total = new_variable(code, REAL, scatter.lanes);
  store_now(code, scatter.total, widen(code, constant_of(code, REAL, 0)));
  if (!node->attributes.clears) {
    open_if(code, is_real);
    store_now(code, scatter.total, load_now(code, pointer, REAL, scatter.lanes));
    close_scope(code);
  }
  add_voted_updates(&scatter, &corner, &index, number);
  open_if(code, is_real);
  store_now(code, pointer, load_now(code, scatter.total, REAL, scatter.lanes));
  for (int scope = 0; scope < 4; scope++) close_scope(code);
}
