// Loads a program and runs its entry points. Needs libc and pthreads alone, and never exits, aborts or
// prints: a call that fails returns a status and writes the reason into the caller's StapesError.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/core/program.h"

#define STAPES_MUST_USE __attribute__((warn_unused_result))

typedef enum {
  STAPES_OK,
  STAPES_INVALID_ARGUMENT,
  STAPES_INVALID_PROGRAM,
  STAPES_UNAVAILABLE,  // This machine lacks the instructions, the device or the threads.
  STAPES_OUT_OF_MEMORY,
} StapesStatus;

typedef struct {
  char message[512];
} StapesError;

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

// ---- A loaded program. It serves one caller at a time.

typedef struct StapesProgram StapesProgram;

enum { STAPES_MAX_THREADS = 1024 };

typedef struct {
  int threads;   // The caller's included. 0 is stapes_default_threads().
  bool profile;  // Whether to time every launch.
} StapesOptions;

// The processors that this process may use, by its affinity and its control group's quota.
int stapes_default_threads(void);

// Takes all the memory and threads that the program will need. The image and kernels must outlive it. The
// state starts as zeros.
STAPES_MUST_USE StapesStatus stapes_load(const StapesHeader *image, const StapesKernel *kernels,
                                         StapesOptions options, StapesProgram **program, StapesError *error);
void stapes_unload(StapesProgram *program);

// These copy a whole tensor: `bytes` is 4 for each of its elements.
STAPES_MUST_USE StapesStatus stapes_write(StapesProgram *program, const StapesTensor *tensor,
                                          const void *source, size_t bytes, StapesError *error);
STAPES_MUST_USE StapesStatus stapes_read(StapesProgram *program, const StapesTensor *tensor,
                                         void *destination, size_t bytes, StapesError *error);

// Allocates nothing. Denormals are flushed during the run, and the caller's mode is restored after it.
STAPES_MUST_USE StapesStatus stapes_run(StapesProgram *program, const StapesEntry *entry, StapesError *error);

typedef struct {
  int64_t calls, nanoseconds;
} StapesTiming;

// The totals so far, one for each command of the image. NULL unless the options asked for a profile.
const StapesTiming *stapes_profile(const StapesProgram *program);
