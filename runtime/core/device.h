// What a target must provide. The arguments have been checked by the time a method is called.
#pragma once

#include "runtime/core/collectives.h"
#include "runtime/core/recorder.h"
#include "runtime/core/status.h"

typedef struct StapesDevice StapesDevice;

typedef struct {
  StapesStatus (*write)(StapesDevice *device, int64_t offset, const void *source, size_t bytes,
                        StapesError *error);
  StapesStatus (*read)(StapesDevice *device, int64_t offset, void *destination, size_t bytes,
                       StapesError *error);
  // Times each launch, unless `recorder` is NULL.
  StapesStatus (*run)(StapesDevice *device, const StapesEntry *entry, const StapesRecorder *recorder,
                      StapesError *error);
  void (*close)(StapesDevice *device);
  // Of the arena's first `bytes`.
  StapesStatus (*broadcast)(StapesDevice *device, int64_t bytes, StapesError *error);

  // NULL where there is nothing to do ahead of time.
  StapesStatus (*prepare)(StapesDevice *device, const StapesEntry *entry, StapesError *error);
  StapesStatus (*join)(StapesDevice *device, StapesError *error);
  StapesStatus (*reserve_runs)(StapesDevice *device, int64_t runs, StapesError *error);
  StapesStatus (*prefetch)(StapesDevice *device, int64_t offset, const void *source, size_t bytes,
                           StapesError *error);
} StapesDeviceMethods;

// The first member of each target's own struct.
struct StapesDevice {
  const StapesDeviceMethods *methods;
  const char *name;
  bool reads_constants_in_place;
  StapesCollectives *collectives;  // NULL while there are no other replicas.
};

#define STAPES_MEMORY_ADVICE "compile it with a smaller --batch-size or --memory, or shorter --buckets"

StapesStatus stapes_open_cpu(const StapesHeader *image, const StapesKernel *kernels, int threads,
                             StapesDevice **device, StapesError *error);
StapesStatus stapes_open_cuda(const StapesHeader *image, StapesOptions options, StapesDevice **device,
                              StapesError *error);
