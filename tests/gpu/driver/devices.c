// Initialisation, the pretended devices, their primary contexts, and errors.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu/driver/driver.h"

enum { MAX_DEVICES = 16, MAX_PUSHED_CONTEXTS = 16 };

Settings settings;
_Thread_local CUcontext current;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const char *running_entry_point;
static bool initialised;
static struct CUctx_st contexts[MAX_DEVICES];
static _Thread_local CUcontext covered_contexts[MAX_PUSHED_CONTEXTS];
static _Thread_local int covered_count;

int lock_driver(const char *entry_point) {
  pthread_mutex_lock(&mutex);
  running_entry_point = entry_point;
  return 0;
}

void unlock_driver(const int *lock) {
  (void)lock;
  pthread_mutex_unlock(&mutex);
}

CUresult refuse(CUresult result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "stand-in GPU: %s: ", running_entry_point);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  return result;
}

CUresult check_need(Need need) {
  if (need >= NEEDS_INIT && !initialised)
    return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  if (need < NEEDS_CONTEXT) return CUDA_SUCCESS;
  if (current == NULL) return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  if (current->retain_count == 0) return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was released");
  return current->sticky_error;
}

CUresult check_handle(const void *handle, unsigned kind) {
  const Handle *header = handle;
  if (header != NULL && header->kind == kind && header->context == current) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_HANDLE, "a handle is null, destroyed, or from another context");
}

static CUresult read_number(const char *name, double fallback, double most, double *number) {
  const char *text = getenv(name);
  *number = fallback;
  if (text == NULL || *text == '\0') return CUDA_SUCCESS;
  char *end = NULL;
  *number = strtod(text, &end);
  if (*end == '\0' && *number >= 0 && *number <= most) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_VALUE, "%s must be a number from 0 to %.0f, not \"%s\"", name, most, text);
}

static CUresult read_settings(void) {
  double driver = 0, capability = 0, devices = 0, mebibytes = 0, poison = 0;
  TRY(read_number("STAPES_GPU_DRIVER", 13.0, 99, &driver));
  TRY(read_number("STAPES_GPU_CAPABILITY", 8.0, 20, &capability));
  TRY(read_number("STAPES_GPU_COUNT", 1, MAX_DEVICES, &devices));
  TRY(read_number("STAPES_GPU_MEMORY_MIB", 16384, 262144, &mebibytes));
  TRY(read_number("STAPES_GPU_POISON", 0, 1, &poison));
  const char *counters = getenv("STAPES_GPU_COUNTERS");
  int driver_tenths = (int)lround(driver * 10);
  settings = (Settings){.driver_version = driver_tenths / 10 * 1000 + driver_tenths % 10 * 10,
                        .capability = (int)lround(capability * 10),
                        .device_count = (int)devices,
                        .memory_bytes = (uint64_t)(mebibytes * 1024 * 1024),
                        .poison = poison != 0,
                        .counting = counters != NULL && *counters != '\0'};
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  ENTER(NEEDS_NOTHING);
  if (flags != 0) return refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  TRY(read_settings());
  initialised = settings.device_count > 0;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
  ENTER(NEEDS_NOTHING);
  TRY(read_settings());
  *version = settings.driver_version;
  return CUDA_SUCCESS;
}

static CUresult name_result(CUresult result, const char **name) {
  switch (result) {
#define NAME_RESULT(constant, value) \
  case constant: *name = #constant; return CUDA_SUCCESS;
    RESULTS(NAME_RESULT)
    default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorName(CUresult result, const char **name) { return name_result(result, name); }
CUresult cuGetErrorString(CUresult result, const char **text) { return name_result(result, text); }

static CUresult check_device(CUdevice device) {
  return device >= 0 && device < settings.device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  *count = settings.device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(NEEDS_INIT);
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  ENTER(NEEDS_INIT);
  TRY(check_device(device));
  if (capacity <= 0) return refuse(CUDA_ERROR_INVALID_VALUE, "there is no room for the name");
  snprintf(name, capacity, "Stand-in GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  ENTER(NEEDS_INIT);
  *bytes = settings.memory_bytes;
  return check_device(device);
}

int shared_bytes_limit(void) {
  int capability = settings.capability;
  if (capability < 70) return 48 * 1024;
  if (capability < 75) return 96 * 1024;
  if (capability < 80) return 64 * 1024;
  if (capability == 80 || capability == 87) return 163 * 1024;
  return capability >= 90 && capability < 120 ? 227 * 1024 : 99 * 1024;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  ENTER(NEEDS_INIT);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = INT32_MAX; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = 48 * 1024; break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 108; break;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: *value = 1; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = settings.capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = settings.capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = shared_bytes_limit(); break;
    default: return refuse(CUDA_ERROR_NOT_SUPPORTED, "attribute %d is not implemented", attribute);
  }
  return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ENTER(NEEDS_INIT);
  TRY(check_device(device));
  CUcontext primary = *context = &contexts[device];
  if (primary->retain_count++ > 0) return CUDA_SUCCESS;
  primary->arena = arena_create();
  primary->memory = (Memory){.arena = primary->arena, .device = device};
  create_stream(primary, true);
  return CUDA_SUCCESS;
}

static void destroy_context(CUcontext context) {
  save_counters(context);
  for (int index = 0; index < context->queue.work.count; index++)
    free(context->queue.work.items[index].owned);
  memory_free_all(&context->memory);
  arena_destroy(context->arena);
  *context = (struct CUctx_st){0};
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  ENTER(NEEDS_INIT);
  TRY(check_device(device));
  CUcontext context = &contexts[device];
  if (context->retain_count == 0) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
  if (--context->retain_count == 0) destroy_context(context);
  return CUDA_SUCCESS;
}

__attribute__((destructor)) static void destroy_remaining_contexts(void) {
  running_entry_point = "at exit";
  for (int device = 0; device < MAX_DEVICES; device++)
    if (contexts[device].retain_count > 0) destroy_context(&contexts[device]);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(NEEDS_INIT);
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER(NEEDS_INIT);
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  ENTER(NEEDS_INIT);
  if (context == NULL || covered_count == MAX_PUSHED_CONTEXTS)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the context is null, or pushes are not being popped");
  covered_contexts[covered_count++] = current;
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  ENTER(NEEDS_INIT);
  if (current == NULL) return check_need(NEEDS_CONTEXT);
  if (context != NULL) *context = current;
  current = covered_count > 0 ? covered_contexts[--covered_count] : NULL;
  return CUDA_SUCCESS;
}

// A global-mode capture forbids calls on every thread and device, so this looks through all contexts.
CUresult check_no_capture_forbids(void) {
  for (int device = 0; device < MAX_DEVICES; device++) {
    for (int index = 0; index < contexts[device].streams.count; index++) {
      CUgraph capture = contexts[device].streams.items[index]->capture;
      if (capture == NULL || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
      if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL || pthread_equal(capture->thread, pthread_self()))
        return break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this call is forbidden");
    }
  }
  return CUDA_SUCCESS;
}
