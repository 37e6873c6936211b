// Starts a training job: one process alone, one for each of several GPUs, or those that mpirun or srun
// started.
#pragma once

#include <stdatomic.h>

#include "runtime/recognizer/recognizer.h"
#include "runtime/replicas/gpu_list.h"

typedef struct {
  const StapesHeader *image;
  const StapesKernel *kernels;
  StapesOptions options;  // Of which `device` is -1 unless one was chosen.
  GpuList gpus;           // Of this machine; may be empty.
  int timeout_seconds;    // 0 is the default.
  atomic_int *stop_signal;
  Diagnostics *diagnostics;
  bool (*train)(Recognizer *recognizer, void *context);
  void *context;
} Job;

// Calls `train` in each replica, with a recognizer that has joined the others.
bool run_job(const Job *job);
