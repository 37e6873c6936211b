// Schedules in which each thread makes one vector of the result by itself.
#include "codegen/cuda/schedules.h"

void schedule_cuda_map(CudaPart *part) {
  Code *code = part->code;
  const Type *domain = &part->kernel->domain;
  int axis = innermost_axis(domain, all_axes(domain)),
      lanes = streaming_lanes(part->kernel, axis_size(domain, axis));
  int64_t vectors = element_count(domain) / lanes;
  Value position =
      plus(code, times_constant(code, open_blocks(part, ceil_divide(vectors, BLOCK_THREADS)), BLOCK_THREADS),
           part->thread);
  open_guard(code, is_below(code, position, vectors));
  code->lanes = lanes;
  Index index = origin(code);
  locate_vector(code, position, domain, all_axes(domain), axis, &index);
  emit_stores(part->emitter, domain, &index);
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
