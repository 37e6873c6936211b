// Turns an entry point's commands into launches on a stream, as runtime/core/program.h lays down.
#pragma once

#include "runtime/core/collectives.h"
#include "runtime/core/cuda/card.h"
#include "runtime/core/recorder.h"

enum { TIMED_LAUNCHES = 256 };  // How many a profile queues before it reads their times.

typedef struct {
  const Card *card;
  const StapesHeader *image;
  CudaStream stream;
  CudaAddress arena;
  CudaAddress integers;  // 0, 1, 2 and so on, as i32s: stapes_integer_count of them.
  CudaAddress gates;     // An i32 for each command of the image.

  // Only among replicas.
  StapesCollectives *collectives;
  CudaStream collective_stream;
  CudaEvent values_ready;
  CudaEvent *sums_ready;  // One for each all-reduce of an entry.

  // Only for profiles.
  CudaEvent events[TIMED_LAUNCHES][2];
  int32_t *pinned_word;
} Launcher;

static inline void *as_pointer(CudaAddress address) {
  return (void *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr): NCCL takes pointers.
}

int64_t stapes_integer_count(const StapesHeader *image);

// The graph is ready to launch, with nothing left to allocate. The caller destroys it, even after a failure.
StapesStatus stapes_capture_entry(const Launcher *launcher, const StapesEntry *entry, CudaReadyGraph *ready,
                                  StapesError *error);

// Runs the entry with events around each launch. It waits for every gate, and so launches and counts only the
// rounds and branches that do run.
StapesStatus stapes_profile_entry(const Launcher *launcher, const StapesEntry *entry,
                                  const StapesRecorder *recorder, StapesError *error);
