// MLIR and LLVM, for one thread: kernel text in, machine code out.
#pragma once

#include <llvm-c/Core.h>

#include "codegen/codegen.h"

typedef struct Backend Backend;

// Registers the passes and targets, once.
void initialize_backends(void);

// Results and messages live in `arena`. NULL after an error.
Backend *backend_create(Arena *arena, const Target *target, const char **error);
void backend_destroy(Backend *backend);

// All that decides the machine code for a kernel's text.
const char *backend_identity(Arena *arena, const Target *target);

// An optimised module that the caller disposes of, or NULL after an error.
LLVMModuleRef lower_kernel(Backend *backend, const char *mlir, const char **error);
LLVMModuleRef create_empty_module(Backend *backend);
// Disposes of the module. NULL after an error.
const void *emit_object(Backend *backend, LLVMModuleRef module, size_t *bytes, const char **error);

// Whether $STAPES_QUICK_COMPILE asks for a processor's kernels as LLVM first selects their instructions. That
// takes half the time, and changes no result's bits.
bool compiles_quickly(const Target *target);
const void *emit_object_quickly(Backend *backend, LLVMModuleRef module, size_t *bytes, const char **error);
