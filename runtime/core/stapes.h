// Loads a program and runs its entry points. Needs libc alone, and for a GPU its driver. Never exits, aborts
// or prints: a call that fails returns a status and writes the reason into the caller's StapesError.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/core/errors.h"
#include "runtime/core/program.h"

#define STAPES_MUST_USE __attribute__((warn_unused_result))

// ---- The image. These need no loaded program. Those that find something return NULL if it is not there.

// Checks the format's version, and that every index and address in the tables is in bounds.
STAPES_MUST_USE StapesStatus stapes_check_image(const StapesHeader *image, StapesError *error);

// A table of the image, as in STAPES_TABLE(image, StapesBucket, buckets)[0].
#define STAPES_TABLE(image, type, table) ((const type *)((const char *)(image) + (image)->table.offset))

const char *stapes_name(const StapesHeader *image, int64_t name);
int64_t stapes_element_count(const StapesTensor *tensor);

// An entry that serves every bucket is found under any `bucket`.
const StapesEntry *stapes_find_entry(const StapesHeader *image, const char *name, int64_t bucket);

// An input or output of `entry`, or state if `entry` is NULL.
const StapesTensor *stapes_find_tensor(const StapesHeader *image, const StapesEntry *entry, const char *name);

// `bytes` may be NULL.
const char *stapes_find_attachment(const StapesHeader *image, const char *name, size_t *bytes);

bool stapes_is_for_cuda(const StapesHeader *image);

// What loading the program allocates on a GPU; 0 if it is for a CPU. The driver takes some more for itself.
int64_t stapes_gpu_bytes(const StapesHeader *image);

// ---- A loaded program. It serves one caller at a time.

typedef struct StapesProgram StapesProgram;

enum { STAPES_MAX_THREADS = 1024 };

typedef struct {
  int threads;   // The caller's included. 0 is stapes_default_threads().
  bool profile;  // Whether to time every launch.
  int device;    // Which of the visible GPUs a CUDA program runs on.
} StapesOptions;

// The processors that this process may use, by its affinity and its control group's quota.
int stapes_default_threads(void);

// Takes all the memory and threads that the program will need. The image and kernels must outlive it. The
// state starts as zeros. A CUDA program needs no `kernels`, starts no threads, and makes its GPU's primary
// context the current one of each thread that calls it.
STAPES_MUST_USE StapesStatus stapes_load(const StapesHeader *image, const StapesKernel *kernels,
                                         StapesOptions options, StapesProgram **program, StapesError *error);
void stapes_unload(StapesProgram *program);

// "CPU", or the GPU's name.
const char *stapes_device_name(const StapesProgram *program);

// Does now what the entry's first run would otherwise do: on a GPU, capture its graph.
STAPES_MUST_USE StapesStatus stapes_prepare(StapesProgram *program, const StapesEntry *entry,
                                            StapesError *error);

// Pins the host memory that a GPU needs to be given this many runs, with their inputs, and no wait between
// them. At first there is enough for one; writes that do not fit wait for the runs before them.
STAPES_MUST_USE StapesStatus stapes_reserve_runs(StapesProgram *program, int64_t runs, StapesError *error);

// These copy a whole tensor: `bytes` is 4 for each of its elements.
STAPES_MUST_USE StapesStatus stapes_write(StapesProgram *program, const StapesTensor *tensor,
                                          const void *source, size_t bytes, StapesError *error);
STAPES_MUST_USE StapesStatus stapes_read(StapesProgram *program, const StapesTensor *tensor,
                                         void *destination, size_t bytes, StapesError *error);

// Says that an input will be written from `source`, which must not change until it has been. A GPU starts the
// copy now, beside the run in hand, and leaves that run's outputs alone. Each call replaces the one before.
STAPES_MUST_USE StapesStatus stapes_prefetch(StapesProgram *program, const StapesTensor *tensor,
                                             const void *source, size_t bytes, StapesError *error);

// Allocates nothing once the entry is prepared. A CPU flushes denormals during the run, and restores the
// caller's mode after it. A GPU only starts the run: a read waits for it, and reports it if it failed.
STAPES_MUST_USE StapesStatus stapes_run(StapesProgram *program, const StapesEntry *entry, StapesError *error);

typedef struct {
  int64_t calls, nanoseconds;
} StapesTiming;

// The totals so far, one for each command of the image. NULL unless the options asked for a profile.
const StapesTiming *stapes_profile(const StapesProgram *program);

// One command's run or, if `command` is -1, a whole entry point's, which comes after those of its commands.
typedef struct {
  int64_t entry, command;      // Indices into the image's tables.
  int64_t start, nanoseconds;  // By the monotonic clock.
} StapesEvent;

typedef struct {
  StapesEvent *events;
  int64_t count, capacity;
} StapesTrace;

// From now on, a program that was loaded for a profile adds its events to `trace`, until that is full. NULL
// ends that.
void stapes_trace(StapesProgram *program, StapesTrace *trace);
