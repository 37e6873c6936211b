#include "runtime/core/cuda/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_DRIVER = 11040 };

static const struct {
  const char *name;
  size_t field;
} symbols[] = {
#define FUNCTION(name, ...) {#name, offsetof(CudaDriver, name)},
#define CONSTANT(name, value)
#include "runtime/core/cuda/driver.def"
};

StapesStatus stapes_driver_status(const CudaDriver *driver, const char *call, CudaResult result,
                                  StapesError *error) {
  if (result == DRIVER_CUDA_SUCCESS) return STAPES_OK;
  const char *name = NULL, *text = NULL;
  driver->cuGetErrorName(result, &name);
  driver->cuGetErrorString(result, &text);
  return stapes_fail(error,
                     result == DRIVER_CUDA_ERROR_OUT_OF_MEMORY ? STAPES_OUT_OF_MEMORY : STAPES_DEVICE_FAILED,
                     "the NVIDIA driver's %s failed with error %u, %s: %s", call, result,
                     name != NULL ? name : "which has no name", text != NULL ? text : "no description");
}

StapesStatus stapes_require_driver(const CudaDriver *driver, int version, StapesError *error) {
  if (driver->version >= version) return STAPES_OK;
  return stapes_fail(error, STAPES_UNAVAILABLE,
                     "the program needs an NVIDIA driver for CUDA %d.%d or later, and this machine's is for "
                     "CUDA %d.%d; update the driver",
                     version / 1000, version % 1000 / 10, driver->version / 1000,
                     driver->version % 1000 / 10);
}

// Returns the name of a function that the library lacks, or NULL.
static const char *find_functions(void *library, CudaDriver *driver) {
  const char *missing = NULL;
  for (size_t index = 0; index < sizeof symbols / sizeof *symbols; index++) {
    void *function = dlsym(library, symbols[index].name);
    memcpy((char *)driver + symbols[index].field, &function, sizeof function);
    if (function == NULL && missing == NULL) missing = symbols[index].name;
  }
  return missing;
}

static StapesStatus no_driver(StapesError *error, const char *cause) {
  return stapes_fail(error, STAPES_UNAVAILABLE,
                     "the program needs an NVIDIA GPU and its driver, and found no driver (%s); install it, "
                     "or compile the program with --target cpu",
                     cause);
}

static StapesStatus no_card(StapesError *error) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible == NULL)
    return stapes_fail(error, STAPES_UNAVAILABLE,
                       "the program needs an NVIDIA GPU, and the driver finds none");
  return stapes_fail(
      error, STAPES_UNAVAILABLE,
      "the program needs an NVIDIA GPU, and the driver finds none with CUDA_VISIBLE_DEVICES='%s'", visible);
}

StapesStatus stapes_open_driver(CudaDriver *driver, StapesError *error) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == NULL) return no_driver(error, dlerror());
  const char *missing = find_functions(library, driver);
  // Age is the likely cause of a missing function, and the more useful one to be told.
  if (driver->cuDriverGetVersion != NULL &&
      driver->cuDriverGetVersion(&driver->version) == DRIVER_CUDA_SUCCESS)
    RETURN_IF_FAILED(stapes_require_driver(driver, OLDEST_DRIVER, error));
  if (missing != NULL)
    return stapes_fail(error, STAPES_UNAVAILABLE, "the NVIDIA driver's libcuda.so.1 lacks the function %s",
                       missing);
  CudaResult result = driver->cuInit(0);
  if (result == DRIVER_CUDA_ERROR_STUB_LIBRARY)
    return no_driver(error, "libcuda.so.1 is the CUDA toolkit's stub");
  if (result == DRIVER_CUDA_ERROR_NO_DEVICE) return no_card(error);
  if (stapes_driver_status(driver, "cuInit", result, error) != STAPES_OK) return STAPES_UNAVAILABLE;
  int count = 0;
  TRY_DRIVER(driver, cuDeviceGetCount, &count);
  return count > 0 ? STAPES_OK : no_card(error);
}
