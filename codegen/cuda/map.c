// Schedules in which each thread makes one vector of the result by itself.
#include "codegen/cuda/schedules.h"

// Opens two scopes, and gives the thread's indices.
static Index open_vectors(CudaPart *part, const Type *domain, int first_vector_axis) {
  Code *code = part->code;
  int axis = innermost_axis(domain, integer_range(first_vector_axis, domain->rank)),
      lanes = vector_lanes(part->kernel, axis_size(domain, axis));
  int64_t vectors = element_count(domain) / lanes;
  Value position =
      plus(code, times_constant(code, open_blocks(part, ceil_divide(vectors, BLOCK_THREADS)), BLOCK_THREADS),
           part->thread);
  open_guard(code, is_below(code, position, vectors));
  code->lanes = lanes;
  Index index = origin(code);
  locate_vector(code, position, domain, all_axes(domain), axis, &index);
  return index;
}

void schedule_cuda_map(CudaPart *part) {
  Index index = open_vectors(part, &part->kernel->domain, 0);
  emit_stores(part->emitter, &part->kernel->domain, &index);
  close_scope(part->code);
  close_scope(part->code);
}

// Each element looks through its line's updates, in order, for its own. That takes more reads than adding
// them atomically would, but the sums repeat.
void schedule_cuda_scatter(CudaPart *part) {
  Code *code = part->code;
  const Node *scatter = part->kernel->anchor;
  const Type *updates = &operand(scatter, 0)->type;
  int axis = (int)scatter->attributes.axis, run = updates->rank - scatter->type.rank + 1;
  Index index = open_vectors(part, &scatter->type, 0), source = index;
  for (int later = axis + 1; later < scatter->type.rank; later++)
    source.along[later + run - 1] = index.along[later];
  Value total = new_variable(code, REAL, code->lanes), zero = constant_of(code, REAL, 0);
  store_now(code, total, widen(code, zero));
  Integers run_axes = integer_range(axis, axis + run);
  Value first = offset_constant(code, 0);
  unflatten(code, open_loop(code, first, offset_constant(code, count_along(updates, run_axes)), 1), updates,
            run_axes, &source);
  Value position = evaluate(part->emitter, operand(scatter, 1), &source);
  Value is_mine = compare(code, "eq", position, convert_integer(code, index.along[axis], INTEGER));
  if (!varies(is_mine)) open_guard(code, is_mine);
  Value update = choose(code, is_mine, evaluate(part->emitter, operand(scatter, 0), &source), zero);
  store_now(code, total, plus(code, load_now(code, total, REAL, code->lanes), update));
  if (!varies(is_mine)) close_scope(code);
  close_scope(code);
  provide(part->emitter, scatter, load_now(code, total, REAL, code->lanes));
  emit_stores(part->emitter, &scatter->type, &index);
  close_scope(code);
  close_scope(code);
}

// The result's memory holds the table already. The first update of each row adds them all, in order, so the
// cost does not grow with the table.
void schedule_cuda_added_rows(CudaPart *part) {
  Code *code = part->code;
  const Node *node = part->kernel->anchor, *indices = operand(node, 1), *updates = operand(node, 2);
  Index own = open_vectors(part, &updates->type, 1), other = own, target = own;
  Value row = evaluate(part->emitter, indices, &own), zero = constant_of(code, INTEGER, 0);
  Value is_first = new_variable(code, TRUTH, 1), total = new_variable(code, REAL, code->lanes);
  store_now(code, is_first, compare(code, "ult", row, constant_of(code, INTEGER, (double)size_of(node, 0))));
  other.along[0] = open_loop(code, convert_integer(code, zero, OFFSET), own.along[0], 1);
  Value differs = compare(code, "ne", evaluate(part->emitter, indices, &other), row);
  store_now(code, is_first, both(code, load_now(code, is_first, TRUTH, 1), differs));
  close_scope(code);

  open_guard(code, load_now(code, is_first, TRUTH, 1));
  target.along[0] = convert_integer(code, row, OFFSET);
  Value pointer =
      element_pointer(code, stored_pointer(part->emitter, 0), dense_strides(&node->type), &target);
  store_now(code, total, load_now(code, pointer, REAL, code->lanes));
  other.along[0] = open_loop(code, own.along[0], offset_constant(code, size_of(updates, 0)), 1);
  open_guard(code, compare(code, "eq", evaluate(part->emitter, indices, &other), row));
  Value update = widen(code, evaluate(part->emitter, updates, &other));
  store_now(code, total, plus(code, load_now(code, total, REAL, code->lanes), update));
  close_scope(code);
  close_scope(code);
  store_now(code, pointer, load_now(code, total, REAL, code->lanes));
  close_scope(code);
  close_scope(code);
  close_scope(code);
}

// A round's latency is what counts, so each thread takes as little as it can.
void schedule_cuda_row(CudaPart *part) {
  Code *code = part->code;
  const Type *domain = &part->kernel->domain;
  Integers others = integer_range(1, domain->rank);
  Index index = origin(code);
  index.along[0] = part->block;
  open_guard(code, is_below(code, part->thread, count_along(domain, others)));
  unflatten(code,
            open_loop(code, part->thread, offset_constant(code, count_along(domain, others)), BLOCK_THREADS),
            domain, others, &index);
  emit_stores(part->emitter, domain, &index);
  close_scope(code);
  close_scope(code);
}
