// NVIDIA's NCCL, opened at run time: it sums a CUDA program's buffers. A process has one GPU, which is what
// NCCL advises for CUDA graphs.
#pragma once

#include "runtime/core/collectives.h"
#include "runtime/replicas/replicas.h"

typedef unsigned NcclResult;
typedef struct ncclComm *NcclCommunicator;
struct CUstream_st;

typedef struct {
  char bytes[128];
} NcclId;

// Whether there is a library that is new enough.
bool open_nccl(Diagnostics *diagnostics);

// All replicas call this together. NULL, on all of them, after an error.
StapesCollectives *nccl_collectives(Arena *arena, Replicas *replicas, Diagnostics *diagnostics);
