// From a module as `models/` builds it to a program image, machine code and an executable.
#pragma once

#include "ir/schedule.h"
#include "runtime/core/program.h"

// What the schedules need to know of a processor or a GPU.
typedef struct {
  const char
      *name;  // "x86-64", "x86-64-v3" (AVX2), "x86-64-v4" (AVX-512) or "aarch64" (NEON); or as in "sm_80".
  const char *triple, *processor;
  int lanes;                   // f32 elements in a vector register.
  int tile_rows, panel_width;  // The block of a product that stays in registers.
  int terms_in_a_round;        // Of a large product's innermost loop.
  int capability;              // A GPU's, as in 80; 0 for a processor.
  bool gets_cubin;             // Whether today's ptxas still knows it.
} Target;

// Every processor with AVX2 has F16C.
static inline bool widens_f16(const Target *target) {
  return target->capability == 0 && !same_string(target->name, "x86-64");
}

// By name, or the best that this machine runs for NULL or "native". NULL for an unknown name.
const Target *find_target(const char *name);
// The processors.
const Target *all_targets(int *count);
const Target *all_gpu_targets(int *count);

// The processor that runs a program for `target`: itself or, for a GPU, this machine's.
const Target *host_of(const Target *target);
// Of a processor: "x86_64" or "aarch64"; whether that is this machine's; the target that all of it runs.
const char *family_of(Arena *arena, const Target *target);
bool is_native_family(const Target *target);
const Target *plainest_target(const Target *target);

typedef struct {
  const char *name;
  const void *bytes;
  size_t length;
} Attachment;

typedef struct {
  const Target *target;
  const StapesBucket *buckets;
  int bucket_count;
  const Attachment *attachments;
  int attachment_count;
} ProgramOptions;

typedef struct {
  const char *symbol;  // Named after its content.
  const char *mlir;
  bool is_subroutine;
  const void *object;  // After compile_kernels: an object file, or PTX.
  size_t object_bytes;
} KernelCode;

typedef struct {
  const Target *target;
  StapesHeader *image;
  LIST(KernelCode) kernels;  // Equal kernels appear once.
} Program;

// Writes the image and the kernels' MLIR. It is quick, and calls nothing of LLVM.
Program *generate_program(Arena *arena, const Schedule *schedule, const ProgramOptions *options);

// Compiles the kernels in parallel. `cache_folder` keeps objects by content, and may be NULL.
bool compile_kernels(Arena *arena, Diagnostics *diagnostics, Program *program, const char *cache_folder);
// One kernel's LLVM IR, or NULL.
const char *kernel_llvm_text(Arena *arena, Diagnostics *diagnostics, const Target *target,
                             const KernelCode *kernel);

// Makes a new image that has the attachment too.
void attach_to_program(Arena *arena, Program *program, Attachment attachment);

// A GPU program's compiled kernels as one module.
const char *program_ptx(Arena *arena, const Program *program);
// Attaches that module and, if there is a ptxas, its cubins for the named architectures.
void attach_cuda_module(Arena *arena, Diagnostics *diagnostics, Program *program,
                        const char *const *architectures, int count, const char *cache_folder);

// Links compiled kernels with the runtime in `runtime_folder`, through the C compiler ($CC, or cc).
bool link_executable(Arena *arena, Diagnostics *diagnostics, const Program *program,
                     const char *runtime_folder, const char *path);
// The same, for a program that takes the libraries in its own folder before the system's.
bool link_bundled_executable(Arena *arena, Diagnostics *diagnostics, const Program *program,
                             const char *runtime_folder, const char *path);

// Writes lib/libNAME.a and .so, include/NAME.h, and files for pkg-config and CMake into `folder`.
bool link_library(Arena *arena, Diagnostics *diagnostics, const Program *program, const char *runtime_folder,
                  const char *folder, const char *name);

// Loads compiled kernels into this process, for runtime/core. NULL on failure.
typedef struct LoadedKernels LoadedKernels;
LoadedKernels *load_kernels(Arena *arena, Diagnostics *diagnostics, const Program *program);
const StapesKernel *loaded_kernel_table(const LoadedKernels *loaded);
void unload_kernels(LoadedKernels *loaded);
