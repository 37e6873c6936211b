#include "tests/runtime/driver_spy.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/core/cuda/driver.h"

DriverSpy spy;
static CudaDriver real;
static CudaStream graph_stream;

int enter_gpu_scratch(void **state) {
  static const char *const settings[] = {"STAPES_GPU_DRIVER", "STAPES_GPU_CAPABILITY",
                                         "STAPES_GPU_COUNT",  "STAPES_GPU_MEMORY_MIB",
                                         "STAPES_GPU_POISON", "CUDA_VISIBLE_DEVICES"};
  for (int index = 0; index < COUNT_OF(settings); index++) unsetenv(settings[index]);
  spy = (DriverSpy){.library = STAND_IN_DRIVER, .modules = ""};
  graph_stream = NULL;
  return enter_scratch(state);
}

static CudaResult watch_cuStreamSynchronize(CudaStream stream) {
  spy.waits++;
  return real.cuStreamSynchronize(stream);
}

static CudaResult watch_cuStreamBeginCapture_v2(CudaStream stream, unsigned mode) {
  spy.captures++;
  graph_stream = stream;
  return real.cuStreamBeginCapture_v2(stream, mode);
}

static CudaResult watch_cuMemAlloc_v2(CudaAddress *address, size_t bytes) {
  spy.allocations++;
  return real.cuMemAlloc_v2(address, bytes);
}

static CudaResult watch_cuMemcpyHtoDAsync_v2(CudaAddress to, const void *from, size_t bytes,
                                             CudaStream stream) {
  spy.side_uploads += graph_stream != NULL && stream != graph_stream;
  return real.cuMemcpyHtoDAsync_v2(to, from, bytes, stream);
}

static CudaResult watch_cuModuleLoadDataEx(CudaModule *module, const void *bytes, unsigned count,
                                           unsigned *options, void **values) {
  graph_stream = NULL;  // That of an earlier program.
  const char *text = (const char *)bytes + (starts_with(bytes, "\177ELF") ? 4 : 0);
  spy.modules = format_string(test_arena, "%s%.*s;", spy.modules, (int)strcspn(text, "\n"), text);
  return real.cuModuleLoadDataEx(module, bytes, count, options, values);
}

void *real_dlopen(const char *file, int flags) __asm__("__real_dlopen");
void *wrapped_dlopen(const char *file, int flags) __asm__("__wrap_dlopen");

void *wrapped_dlopen(const char *file, int flags) {
  return real_dlopen(same_string(file, "libcuda.so.1") ? spy.library : file, flags);
}

void *real_dlsym(void *library, const char *name) __asm__("__real_dlsym");
void *wrapped_dlsym(void *library, const char *name) __asm__("__wrap_dlsym");

void *wrapped_dlsym(void *library, const char *name) {
  if (spy.missing_symbol != NULL && same_string(name, spy.missing_symbol)) return NULL;
  void *function = real_dlsym(library, name);
#define WATCHED(symbol) \
  { #symbol, &real.symbol, watch_##symbol }
  const struct {
    const char *name;
    void *real, *watcher;
  } watched[] = {WATCHED(cuStreamSynchronize), WATCHED(cuStreamBeginCapture_v2), WATCHED(cuMemAlloc_v2),
                 WATCHED(cuMemcpyHtoDAsync_v2), WATCHED(cuModuleLoadDataEx)};
  for (int index = 0; index < COUNT_OF(watched); index++) {
    if (!same_string(name, watched[index].name)) continue;
    memcpy(watched[index].real, &function, sizeof function);
    return watched[index].watcher;
  }
  return function;
}
