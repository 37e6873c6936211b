// Every target's machine code, whether or not this machine runs it: a product keeps its tile in the widest
// registers.
#include <fnmatch.h>
#include <llvm-c/Core.h>
#include <llvm-c/Disassembler.h>
#include <llvm-c/Object.h>
#include <llvm-c/Target.h>

#include "codegen/backend.h"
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

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  int count = 0;
  const Target *targets = all_targets(&count);
  assert_int_equal(count, COUNT_OF(instructions));
  for (int index = 0; index < count; index++)
    add_test(&suite, targets[index].name, check_instructions, &instructions[index]);
  ADD_TEST(&suite, aarch64_code_runs);
  return run_suite(&suite, argument_count, arguments);
}
