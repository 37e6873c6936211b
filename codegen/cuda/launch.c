// A CUDA entry: its parameters, its guard, and the blocks that each of its kernels gets.
#include "codegen/launch.h"

#include "codegen/cuda/schedules.h"

Value is_below(Code *code, Value value, int64_t limit) {
  return compare(code, "ult", value, offset_constant(code, limit));
}

Value open_blocks(CudaPart *part, int64_t count) {
  part->block_count = count;
  Value block = plus_constant(part->code, part->block, -part->first_block);
  open_guard(part->code, is_below(part->code, block, count));
  return block;
}

Value shared_words(CudaPart *part, int64_t words) {
  part->shared_bytes = larger(part->shared_bytes, ELEMENT_BYTES * words);
  return part->shared;
}

void barrier(Code *code) { write_pinned(code, REAL, 0, "nvvm.barrier", 0, NULL); }

Value exchange(Code *code, Value value, int distance) {
  Value everyone = constant_of(code, INTEGER, -1), last_lane = constant_of(code, INTEGER, WARP_THREADS - 1);
  Value operands[] = {everyone, value, constant_of(code, INTEGER, distance), last_lane};
  return write_pinned(code, value.kind, 1, "nvvm.shfl.sync bfly $0, $1, $2, $3 : #1 -> #r",
                      COUNT_OF(operands), operands);
}

int vector_lanes(const Kernel *kernel, int64_t size) {
  int lanes = 8;
  for (int index = 0; index < kernel->stores.count; index++)
    if (!is_stored_as_bf16(kernel->stores.items[index].value)) lanes = 4;
  while (size % lanes != 0) lanes /= 2;
  return lanes;
}

static bool is_large_and_narrow(const Kernel *kernel, const Node *value) {
  return is_stored_as_bf16(value) && 2 * element_count(&value->type) >= element_count(&kernel->domain);
}

int streaming_lanes(const Kernel *kernel, int64_t size) {
  bool has_bf16 = false;
  for (int index = 0; index < kernel->loads.count; index++)
    has_bf16 |= is_large_and_narrow(kernel, kernel->loads.items[index].value);
  for (int index = 0; index < kernel->stores.count; index++)
    has_bf16 |= is_large_and_narrow(kernel, kernel->stores.items[index].value);
  return has_bf16 && size % 8 == 0 ? 8 : vector_lanes(kernel, size);
}

void locate_vector(Code *code, Value position, const Type *type, Integers axes, int vector_axis,
                   Index *index) {
  if (contains(axes, vector_axis)) {
    Value vector = take_digit(code, &position, axis_size(type, vector_axis) / code->lanes);
    index->along[vector_axis] = with_stride(times_constant(code, vector, code->lanes), code->lanes > 1);
  }
  unflatten(code, position, type, axes_without(axes, vector_axis), index);
}

// 64-bit arithmetic takes a GPU several instructions, so it is kept for tensors that need it.
static bool needs_wide_offsets(const Kernel *kernel) {
  int64_t most = element_count(&kernel->domain);
  for (int index = 0; index < kernel->loads.count + kernel->stores.count; index++)
    most = larger(most, argument_address(kernel, index).buffer->bytes / 2);
  for (int index = 0; kernel->anchor != NULL && index < kernel->anchor->operands.count; index++)
    most = larger(most, element_count(&operand(kernel->anchor, index)->type));
  return most > INT32_MAX / 2;
}

// Buffers begin at multiples of 256 bytes; pieces and slices of them may not.
static Value declare_argument(Code *code, Text *signature, Address address) {
  int64_t offsets = 256 | address.offset;
  for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++) offsets |= address.step[depth];
  Value pointer = declare_value(code, GLOBAL, 1);
  // The runtime points a loop's index into a table of them.
  pointer.zero_bits =
      address.buffer->bytes <= ELEMENT_BYTES ? 1 : (int)smaller(4, __builtin_ctzll((uint64_t)offsets));
  text_print(signature, "%%v%d: !llvm.ptr<1>, ", pointer.id);
  return pointer;
}

static Value special_register(Code *code, const char *name) {
  return convert_integer(
      code,
      write_pure(code, INTEGER, 1, format_string(code->arena, "nvvm.read.ptx.sreg.%s : i32", name), 0, NULL),
      OFFSET);
}

static void schedule_part(CudaPart *part) {
  const Node *anchor = part->kernel->anchor;
  part->has_product |= anchor != NULL && anchor->op == OP_DOT;
  part->has_attention |= anchor != NULL && has_trait(anchor, TILED);
  if (anchor == NULL)
    schedule_cuda_map(part);
  else if (anchor->op == OP_DOT)
    schedule_cuda_product(part);
  else if (has_trait(anchor, TILED))
    schedule_cuda_attention(part);
  else if (anchor->op == OP_SCATTER)
    schedule_cuda_scatter(part);
  else if (anchor->op == OP_ADD_ROWS)
    schedule_cuda_added_rows(part);
  else
    schedule_cuda_reduction(part);
  part->code->lanes = 1;
}

static void schedule_side_by_side(CudaPart *part, Emitter *emitters, int count) {
  for (int number = 0; number < count; number++) {
    part->emitter = &emitters[number];
    part->kernel = part->emitter->kernel;
    schedule_part(part);
    part->first_block += part->block_count;
  }
}

// The kernel's arguments in this round. The round's index is a variable, and not in the arena.
static const Value *pointers_in_round(const Emitter *emitter, const Launch *launch, Value round,
                                      Value index_variable) {
  Code *code = emitter->code;
  const Kernel *kernel = emitter->kernel;
  Value *pointers = NEW_ARRAY(code->arena, Value, kernel->loads.count + kernel->stores.count);
  for (int index = 0; index < kernel->loads.count + kernel->stores.count; index++) {
    Address address = argument_address(kernel, index);
    Value words = times_constant(code, round, address.step[launch->loop_depth] / ELEMENT_BYTES);
    pointers[index] = address.buffer == launch->wavefront->index.buffer
                          ? index_variable
                          : advance(code, emitter->pointers[index], words);
  }
  return pointers;
}

static void schedule_wavefront(CudaPart *part, Emitter *emitters, const Launch *launch, Value round_count) {
  Code *code = part->code;
  Value bound = constant_of(code, INTEGER, (double)launch->wavefront->bound),
        index_variable = new_variable(code, INTEGER, 1);
  Value rounds =
      convert_integer(code, least(code, load_invariant(code, round_count, INTEGER, 1), bound), OFFSET);
  Value round = open_loop(code, offset_constant(code, 0), rounds, 1);
  if (launch->wavefront->reverse) round = minus(code, plus_constant(code, rounds, -1), round);
  store_now(code, index_variable, convert_integer(code, round, INTEGER));
  for (int number = 0; number < launch->kernels.count; number++) {
    part->emitter = &emitters[number];
    part->kernel = part->emitter->kernel;
    part->emitter->pointers = pointers_in_round(part->emitter, launch, round, index_variable);
    schedule_cuda_row(part);
    barrier(code);
  }
  close_scope(code);
  part->first_block = launch->kernels.items[0]->domain.axes[0].size;
}

// ptxas does not know a launch's shared memory, and would spill to make room for blocks that cannot be there.
// It also spills to hold a softmax to 32 registers. For the rest its own choice is the better one: given
// leave, it doubles a map's registers.
static const char *occupancy_bound(const CudaPart *part) {
  if (!part->has_product && !part->has_attention && !part->has_phases) return "";
  // Attention and a norm's gradient need more than the 128 registers that a second block would leave a
  // thread.
  bool is_alone = part->has_attention || part->has_phases || part->shared_bytes > HALF_OF_SHARED_BYTES;
  return is_alone ? ", nvvm.minctasm = 1 : i32" : ", nvvm.minctasm = 2 : i32";
}

LaunchCode write_cuda_launch(Arena *arena, const Target *target, const Launch *launch) {
  int count = launch->kernels.count;
  Code *code = code_create(arena);
  code->is_gpu = code->has_narrow_offsets = true;
  Text text = text_create(arena);
  text_print(&text, "(");
  Value round_count =
      launch->wavefront != NULL ? declare_argument(code, &text, launch->wavefront->control) : NO_VALUE;
  Emitter *emitters = NEW_ARRAY(arena, Emitter, count);
  for (int number = 0; number < count; number++) {
    const Kernel *kernel = launch->kernels.items[number];
    Value *pointers = NEW_ARRAY(arena, Value, kernel->loads.count + kernel->stores.count);
    for (int index = 0; index < kernel->loads.count + kernel->stores.count; index++)
      pointers[index] = declare_argument(code, &text, argument_address(kernel, index));
    emitters[number] =
        (Emitter){.code = code, .kernel = kernel, .pointers = pointers, .known = {.arena = arena}};
    if (needs_wide_offsets(kernel)) code->has_narrow_offsets = false;
  }
  Value guard = declare_value(code, GLOBAL, 1), threshold = declare_value(code, INTEGER, 1);
  CudaPart part = {.code = code, .target = target, .thread = special_register(code, "tid.x")};
  part.block = special_register(code, "ctaid.x");
  part.shared = write_pure(code, SHARED, 1, "llvm.mlir.addressof @stapes_shared : #r", 0, NULL);
  part.shared.zero_bits = 4;
  open_guard(code, compare(code, "sgt", load_invariant(code, guard, INTEGER, 1), threshold));
  if (launch->wavefront != NULL)
    schedule_wavefront(&part, emitters, launch, round_count);
  else
    schedule_side_by_side(&part, emitters, count);
  close_scope(code);
  text_print(
      &text,
      "%%v%d: !llvm.ptr<1>, %%v%d: i32) attributes {nvvm.kernel, nvvm.reqntid = array<i32: %d, 1, 1>%s} "
      "{\n%s  llvm.return\n}\n",
      guard.id, threshold.id, BLOCK_THREADS, occupancy_bound(&part), code_text(code));
  const char *heading =
      "llvm.mlir.global external @stapes_shared() {addr_space = 3 : i32, alignment = 128 : i64} : "
      "!llvm.array<0 x i8>\nllvm.func @";
  return (LaunchCode){heading, text.bytes, part.first_block, part.shared_bytes, BLOCK_THREADS, {0}, false};
}
