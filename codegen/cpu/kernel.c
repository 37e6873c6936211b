#include "codegen/cpu/schedules.h"
#include "codegen/launch.h"

// Keeps a task short enough to share out a tensor of a few long rows.
enum { LONGEST_PIECE = 2048 };

// A task is a row along the innermost axis, or a piece of a long one.
void schedule_map(CpuKernel *cpu) {
  Code *code = cpu->code;
  const Type *domain = &cpu->kernel->domain;
  int axis = innermost_axis(domain, all_axes(domain));
  Integers others = axes_without(all_axes(domain), axis);
  int64_t size = axis_size(domain, axis), step = even_step(size, LONGEST_PIECE, working_lanes(cpu->target)),
          pieces = ceil_divide(size, step);
  Value task = open_tasks(cpu, count_along(domain, others) * pieces, element_count(domain));
  Span span = piece_of(code, take_digit(code, &task, pieces), step, size);
  Index index = origin(code);
  unflatten(code, task, domain, others, &index);
  for (Strips strips = strips_of(span, size, working_lanes(cpu->target)); next_strip(code, &strips);) {
    index.along[axis] = strips.position;
    emit_stores(cpu->emitter, domain, &index);
  }
  close_scope(code);
}

LaunchCode write_cpu_launch(Arena *arena, const Target *target, const Kernel *kernel) {
  Code *code = code_create(arena);
  Value pointers[MAX_KERNEL_ARGUMENTS];
  Emitter emitter = {.code = code, .kernel = kernel, .pointers = pointers, .known = {.arena = arena}};
  CpuKernel cpu = {.code = code, .emitter = &emitter, .kernel = kernel, .target = target};
  Value arguments = declare_value(code, POINTER, 1);
  cpu.first_task = declare_value(code, OFFSET, 1);
  cpu.task_end = declare_value(code, OFFSET, 1);
  cpu.scratch = declare_value(code, POINTER, 1);
  for (int index = 0; index < kernel->loads.count + kernel->stores.count; index++) {
    Value slot =
        advance(code, arguments, offset_constant(code, index * (int64_t)(sizeof(int64_t) / ELEMENT_BYTES)));
    pointers[index] = load_invariant(code, slot, POINTER, 1);
  }
  if (kernel->anchor == NULL)
    schedule_map(&cpu);
  else if (kernel->anchor->op == OP_DOT)
    schedule_product(&cpu);
  else if (kernel->anchor->op == OP_PACK)
    schedule_pack(&cpu);
  else if (kernel->anchor->op == OP_SCATTER)
    schedule_scatter(&cpu);
  else if (kernel->anchor->op == OP_ADD_ROWS)
    schedule_added_rows(&cpu);
  else if (has_trait(kernel->anchor, TILED))
    schedule_attention(&cpu);
  else
    schedule_reduction(&cpu);
  const char *text = format_string(
      arena, "(%%v%d: !llvm.ptr, %%v%d: i64, %%v%d: i64, %%v%d: !llvm.ptr) {\n%s  return\n}\n%s",
      arguments.id, cpu.first_task.id, cpu.task_end.id, cpu.scratch.id, code_text(code),
      code->declarations.bytes);
  return (LaunchCode){"func.func @",    text, cpu.task_count, cpu.scratch_bytes, 1, code->subroutines,
                      cpu.is_reversible};
}
