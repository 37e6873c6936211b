// Loads compiled kernels into this process, with no linker.
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <string.h>

#include "codegen/backend.h"

struct LoadedKernels {
  LLVMOrcLLJITRef jit;
  StapesKernel *table;
};

static LLVMErrorRef load_kernel(LLVMOrcLLJITRef jit, const KernelCode *kernel, StapesKernel *function) {
  LLVMMemoryBufferRef object =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(kernel->object, kernel->object_bytes, kernel->symbol);
  LLVMErrorRef failure = LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), object);
  LLVMOrcExecutorAddress address = 0;
  if (failure == NULL) failure = LLVMOrcLLJITLookup(jit, &address, kernel->symbol);
  memcpy(function, &address, sizeof *function);
  return failure;
}

LoadedKernels *load_kernels(Arena *arena, Diagnostics *diagnostics, const Program *program) {
  initialize_backends();
  LoadedKernels *loaded = NEW(arena, LoadedKernels);
  loaded->table = NEW_ARRAY(arena, StapesKernel, program->kernels.count);
  LLVMErrorRef failure = LLVMOrcCreateLLJIT(&loaded->jit, NULL);
  for (int index = 0; failure == NULL && index < program->kernels.count; index++)
    failure = load_kernel(loaded->jit, &program->kernels.items[index], &loaded->table[index]);
  if (failure == NULL) return loaded;
  char *message = LLVMGetErrorMessage(failure);
  report_error(diagnostics, NOWHERE, "cannot load the kernels: %s", message);
  LLVMDisposeErrorMessage(message);
  unload_kernels(loaded);
  return NULL;
}

const StapesKernel *loaded_kernel_table(const LoadedKernels *loaded) { return loaded->table; }

void unload_kernels(LoadedKernels *loaded) {
  if (loaded != NULL && loaded->jit != NULL) LLVMConsumeError(LLVMOrcDisposeLLJIT(loaded->jit));
}
