// The types and constants of the CUDA driver API that the stand-in implements. With USE_NVIDIA_HEADER they
// come from cuda.h instead, and the values given here are asserted.
#pragma once

#include <stddef.h>

#define RESULTS(X)                              \
  X(CUDA_SUCCESS, 0)                            \
  X(CUDA_ERROR_INVALID_VALUE, 1)                \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)              \
  X(CUDA_ERROR_NO_DEVICE, 100)                  \
  X(CUDA_ERROR_INVALID_DEVICE, 101)             \
  X(CUDA_ERROR_INVALID_IMAGE, 200)              \
  X(CUDA_ERROR_INVALID_CONTEXT, 201)            \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)          \
  X(CUDA_ERROR_INVALID_PTX, 218)                \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)    \
  X(CUDA_ERROR_INVALID_HANDLE, 400)             \
  X(CUDA_ERROR_ILLEGAL_STATE, 401)              \
  X(CUDA_ERROR_NOT_FOUND, 500)                  \
  X(CUDA_ERROR_NOT_READY, 600)                  \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)            \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)       \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)         \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)              \
  X(CUDA_ERROR_NOT_SUPPORTED, 801)              \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
  X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901) \
  X(CUDA_ERROR_STREAM_CAPTURE_MERGE, 902)       \
  X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, 903)   \
  X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, 904)    \
  X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, 905)   \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)    \
  X(CUDA_ERROR_CAPTURED_EVENT, 907)             \
  X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908)

#define DEVICE_ATTRIBUTES(X)                            \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)       \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)              \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8) \
  X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                  \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)       \
  X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)         \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)   \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)   \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)

#define FUNCTION_ATTRIBUTES(X)                          \
  X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)         \
  X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)             \
  X(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)              \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9)

#define JIT_OPTIONS(X)                     \
  X(CU_JIT_MAX_REGISTERS, 0)               \
  X(CU_JIT_INFO_LOG_BUFFER, 3)             \
  X(CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, 4)  \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)            \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
  X(CU_JIT_OPTIMIZATION_LEVEL, 7)          \
  X(CU_JIT_LOG_VERBOSE, 12)

#define CAPTURE_MODES(X)                    \
  X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)       \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)

#define CAPTURE_STATUSES(X)             \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0)   \
  X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1) \
  X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)

#define FLAGS(X)                  \
  X(CU_STREAM_NON_BLOCKING, 1)    \
  X(CU_EVENT_BLOCKING_SYNC, 1)    \
  X(CU_EVENT_DISABLE_TIMING, 2)   \
  X(CU_MEMHOSTALLOC_PORTABLE, 1)  \
  X(CU_MEMHOSTALLOC_DEVICEMAP, 2) \
  X(CU_MEMHOSTALLOC_WRITECOMBINED, 4)

#ifdef USE_NVIDIA_HEADER
#include <cuda.h>
#define ASSERT_VALUE(name, value) _Static_assert((name) == (value), #name);
#define ENUMERATION(list, type) list(ASSERT_VALUE) typedef type type
#else
#define DEFINE_VALUE(name, value) name = (value),
#define ENUMERATION(list, type) typedef enum { list(DEFINE_VALUE) } type
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
#endif

ENUMERATION(RESULTS, CUresult);
ENUMERATION(DEVICE_ATTRIBUTES, CUdevice_attribute);
ENUMERATION(FUNCTION_ATTRIBUTES, CUfunction_attribute);
ENUMERATION(JIT_OPTIONS, CUjit_option);
ENUMERATION(CAPTURE_MODES, CUstreamCaptureMode);
ENUMERATION(CAPTURE_STATUSES, CUstreamCaptureStatus);
ENUMERATION(FLAGS, CUstream_flags);
