// NVIDIA's driver library, opened at run time.
#pragma once

#include "runtime/core/status.h"

typedef unsigned CudaResult;
typedef unsigned long long CudaAddress;
typedef struct CUctx_st *CudaContext;
typedef struct CUmod_st *CudaModule;
typedef struct CUfunc_st *CudaFunction;
typedef struct CUstream_st *CudaStream;
typedef struct CUevent_st *CudaEvent;
typedef struct CUgraph_st *CudaGraph;
typedef struct CUgraphExec_st *CudaReadyGraph;

enum {
#define FUNCTION(name, ...)
#define CONSTANT(name, value) DRIVER_##name = (value),
#include "runtime/core/cuda/driver.def"
};

typedef struct {
#define FUNCTION(name, ...) CudaResult (*name)(__VA_ARGS__);
#define CONSTANT(name, value)
#include "runtime/core/cuda/driver.def"
  int version;  // 12040 is CUDA 12.4.
} CudaDriver;

// Succeeds if there is a driver with every function, and it sees a card. The library is never closed.
StapesStatus stapes_open_driver(CudaDriver *driver, StapesError *error);

// Fails unless the driver is of `version` or later.
StapesStatus stapes_require_driver(const CudaDriver *driver, int version, StapesError *error);

// A status for what the function `call` returned, with a message that names both.
StapesStatus stapes_driver_status(const CudaDriver *driver, const char *call, CudaResult result,
                                  StapesError *error);

// Both use the variable `error`.
#define CALL_DRIVER(driver, name, ...) stapes_driver_status(driver, #name, (driver)->name(__VA_ARGS__), error)
#define TRY_DRIVER(driver, name, ...) RETURN_IF_FAILED(CALL_DRIVER(driver, name, __VA_ARGS__))
