// The types and constants of NCCL that the stand-in implements. With USE_NCCL_HEADER they come from nccl.h
// instead, and the values given here are asserted.
#pragma once

#include "tests/gpu/driver/api.h"

#define NCCL_RESULTS(X) \
  X(ncclSuccess, 0)     \
  X(ncclUnhandledCudaError, 1) X(ncclSystemError, 2) X(ncclInvalidArgument, 4) X(ncclInvalidUsage, 5)
#define NCCL_TYPES(X) X(ncclUint8, 1) X(ncclFloat32, 7)
#define NCCL_OPERATIONS(X) X(ncclSum, 0)

#ifdef USE_NCCL_HEADER
#include <nccl.h>
NCCL_RESULTS(ASSERT_VALUE)
NCCL_TYPES(ASSERT_VALUE)
NCCL_OPERATIONS(ASSERT_VALUE)
#else
#define NCCL_VALUE(name, value) name = (value),
typedef enum { NCCL_RESULTS(NCCL_VALUE) } ncclResult_t;
typedef enum { NCCL_TYPES(NCCL_VALUE) } ncclDataType_t;
typedef enum { NCCL_OPERATIONS(NCCL_VALUE) } ncclRedOp_t;
typedef struct ncclComm *ncclComm_t;
typedef struct {
  char internal[128];
} ncclUniqueId;
#endif
