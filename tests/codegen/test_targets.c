// Every target's machine code, whether or not this machine runs it: a product keeps its tile in the widest
// registers.
#include <fnmatch.h>
#include <llvm-c/Core.h>
#include <llvm-c/Disassembler.h>
#include <llvm-c/Object.h>
#include <llvm-c/Target.h>
#include <math.h>

#include "codegen/backend.h"
#include "passes/fixed_values.h"
#include "passes/schedule.h"
#include "tests/support/compiled.h"
#include "tests/support/emulator.h"
#include "tests/support/suite.h"

// Patterns for disassembled instructions.
typedef struct {
  const char *target, *multiply, *stack_access;
} Instructions;

static const Instructions instructions[] = {
    {"x86-64", "\tmulps\t*%xmm*", "*(%rsp)*"},
    {"x86-64-v3", "\tvfmadd*ps\t*%ymm*", "*(%rsp)*"},
    {"x86-64-v4", "\tvfmadd*ps\t*%zmm*", "*(%rsp)*"},
    {"aarch64", "\tfmla\tv*.4s*", "*\\[sp*"},
};

typedef LIST(const char *) Listing;

static void disassemble(Arena *arena, const Target *target, const KernelCode *kernel, Listing *listing) {
  initialize_backends();  // Kernels from the cache have not needed them.
  LLVMInitializeX86Disassembler();
  LLVMInitializeAArch64Disassembler();
  LLVMDisasmContextRef disassembler =
      LLVMCreateDisasmCPU(target->triple, target->processor, NULL, 0, NULL, NULL);
  LLVMMemoryBufferRef bytes =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(kernel->object, kernel->object_bytes, kernel->symbol);
  LLVMBinaryRef object = LLVMCreateBinary(bytes, NULL, &(char *){NULL});
  assert_non_null(object);
  LLVMSectionIteratorRef section = LLVMObjectFileCopySectionIterator(object);
  while (LLVMGetSectionSize(section) == 0 || !starts_with(LLVMGetSectionName(section), ".text"))
    LLVMMoveToNextSection(section);
  uint8_t *code = (uint8_t *)LLVMGetSectionContents(section);
  for (uint64_t at = 0, size = LLVMGetSectionSize(section); at < size;) {
    char line[128];
    size_t length = LLVMDisasmInstruction(disassembler, code + at, size - at, at, line, sizeof line);
    assert_true(length > 0);
    APPEND(arena, *listing, copy_string(arena, line, strlen(line)));
    at += length;
  }
  LLVMDisposeSectionIterator(section);
  LLVMDisposeBinary(object);
  LLVMDisposeMemoryBuffer(bytes);
  LLVMDisasmDispose(disassembler);
}

static Sketch *product_sketch(void) {
  Sketch *sketch = sketch_create(0);
  Node *left = real_input(sketch, TENSOR(F32, 96, 200)), *right = real_input(sketch, TENSOR(F32, 200, 64));
  op_output(&sketch->builder, "product", op_matmul(&sketch->builder, left, right));
  return sketch;
}

static void check_instructions(void **state) {
  const Instructions *expected = *state;
  const Target *target = find_target(expected->target);
  Sketch *sketch = product_sketch();
  const Program *program = program_of_sketch(sketch, target);
  Listing listing = {0};
  for (int index = 0; index < program->kernels.count; index++)
    disassemble(sketch->arena, target, &program->kernels.items[index], &listing);
  int tile = target->terms_in_a_round * target->tile_rows * target->panel_width / target->lanes,
      multiplies = 0;
  for (int index = 0; index < listing.count; index++) {
    const char *line = listing.items[index];
    multiplies += fnmatch(expected->multiply, line, 0) == 0;
    if (multiplies > 0 && multiplies < tile && fnmatch(expected->stack_access, line, 0) == 0)
      fail_msg("the tile spills: %s", line);
  }
  assert_int_equal(multiplies, tile);
  sketch_destroy(sketch);
}

static void aarch64_code_runs(void **state) {
  (void)state;
  const Target *target = find_target("aarch64");
  if (!can_run(target) && !can_emulate(target)) {
    print_message(
        "skipped: it needs qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross, and no sanitizer\n");
    skip();
  }
  Sketch *sketch = product_sketch();
  check_generated_code(sketch, target);
  sketch_destroy(sketch);
}

// Every finite f16, of which tiles of both shapes pick some rows. A second table has one element that would
// round.
static void check_f16_weights(const Target *target) {
  enum { ROWS = 248, COLUMNS = 256, PICKS = 16 };
  Sketch *sketch = sketch_create(0);
  Builder *builder = &sketch->builder;
  Type type = TENSOR(F32, ROWS, COLUMNS);
  float *table = NEW_ARRAY(sketch->arena, float, element_count(&type));
  for (int at = 0; at < ROWS * COLUMNS; at++) {
    int exponent = at / 2048, digits = at / 2 % 1024;
    table[at] = ldexpf((float)(exponent > 0 ? 1024 + digits : digits), (int)larger(exponent, 1) - 25) *
                (at % 2 == 0 ? 1.0F : -1.0F);
  }
  double *picks = NEW_ARRAY(sketch->arena, double, (int64_t)PICKS *ROWS);
  for (int row = 0; row < PICKS; row++) picks[row * ROWS + row * (ROWS - 1) / (PICKS - 1)] = 1;
  Node *picker = given_input(sketch, TENSOR(F32, PICKS, ROWS), picks),
       *exact = op_table_of(builder, type, table);
  op_output(builder, "more", op_matmul(builder, picker, exact));
  op_output(builder, "fewer", op_matmul(builder, op_slice(builder, picker, 0, 3, 2), exact));
  table[0] = 1 + 0x1p-12F;
  op_output(builder, "inexact", op_matmul(builder, picker, op_table_of(builder, type, table)));

  PassOptions options = pass_options(sketch, target->panel_width);
  Module *module = lowered_module(sketch, &options);
  narrow_weights(module);
  Schedule *schedule = fuse(module, &options);
  plan_memory(schedule);
  assert_int_equal(schedule->constants.count, 2);
  assert_int_equal(schedule->constants.items[0].buffer->bytes + schedule->constants.items[1].buffer->bytes,
                   (2 + 4) * ROWS * COLUMNS);
  check_program(sketch, program_of_schedule(sketch, schedule, target), 0);
  sketch_destroy(sketch);
}

static void weights_that_fit_f16_are_stored_so_and_change_no_bit(void **state) {
  (void)state;
  int count = 0;
  const Target *targets = all_targets(&count);
  Arena *arena = arena_create();
  for (const Target *target = targets; target < targets + count; target++) {
    const Target *form = can_emulate(target) ? target : runnable_form(arena, target);
    if (widens_f16(form)) check_f16_weights(form);
  }
  arena_destroy(arena);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  int count = 0;
  const Target *targets = all_targets(&count);
  assert_int_equal(count, COUNT_OF(instructions));
  for (int index = 0; index < count; index++)
    add_test(&suite, targets[index].name, check_instructions, &instructions[index]);
  ADD_TEST(&suite, aarch64_code_runs);
  ADD_TEST(&suite, weights_that_fit_f16_are_stored_so_and_change_no_bit);
  return run_suite(&suite, argument_count, arguments);
}
