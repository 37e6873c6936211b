// A GPU as a device. Writes and runs are only queued, and the host waits when it first reads an output.
//
// Every copy passes through pinned memory. An input that is prefetched goes on a second stream, while a run
// is under way, to a staging buffer on the GPU: its own place in the arena is working memory of that run.
#include "runtime/core/device.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/core/cuda/launches.h"

// State travels in pieces, of this size unless a run's inputs need more room anyway.
enum { LEAST_TRANSIT_BYTES = 1 << 20 };

typedef struct {
  size_t inputs, outputs, staging, integers, gates;
} Sizes;

typedef struct {
  const void *source;  // NULL if there is none.
  int64_t offset;
  size_t bytes;
} Prefetch;

typedef struct {
  StapesDevice device;
  Card card;
  Launcher launcher;
  bool profile;
  Sizes sizes;
  CudaAddress staging;  // Starts the one allocation beside the arena.
  CudaStream copy_stream;
  CudaEvent staging_filled, staging_emptied;
  char *outputs, *transit;  // Pinned.
  size_t transit_bytes;

  // What has been queued since the host last waited, and may still be using pinned memory.
  size_t transit_used;
  bool running;

  Prefetch prefetch;
  const StapesEntry *last_run;  // Whose outputs are in `outputs`, or on their way there. May be NULL.
  CudaReadyGraph graphs[];      // One for each entry, once it is captured.
} Gpu;

static size_t larger(size_t left, size_t right) { return left > right ? left : right; }
static size_t smaller(size_t left, size_t right) { return left < right ? left : right; }
static size_t bytes_of(const StapesTensor *tensor) { return 4 * (size_t)stapes_element_count(tensor); }

static const StapesTensor *tensors_of(const StapesHeader *image, const StapesEntry *entry) {
  return STAPES_TABLE(image, StapesTensor, tensors) + entry->first_tensor;
}

static Sizes sizes_for(const StapesHeader *image) {
  Sizes sizes = {.integers = (size_t)stapes_integer_count(image) * sizeof(int32_t),
                 .gates = (size_t)image->commands.count * sizeof(int32_t)};
  for (int64_t number = 0; number < image->entries.count; number++) {
    const StapesEntry *entry = &STAPES_TABLE(image, StapesEntry, entries)[number];
    size_t inputs = 0, outputs = 0;
    for (int64_t index = 0; index < entry->tensor_count; index++) {
      const StapesTensor *tensor = &tensors_of(image, entry)[index];
      *(tensor->role == STAPES_INPUT ? &inputs : &outputs) += bytes_of(tensor);
      if (tensor->role == STAPES_INPUT) sizes.staging = larger(sizes.staging, bytes_of(tensor));
    }
    sizes.inputs = larger(sizes.inputs, inputs);
    sizes.outputs = larger(sizes.outputs, outputs);
  }
  return sizes;
}

static size_t bytes_beside_arena(Sizes sizes) { return sizes.staging + sizes.integers + sizes.gates; }

int64_t stapes_gpu_bytes(const StapesHeader *image) {
  return stapes_is_for_cuda(image) ? image->arena_bytes + (int64_t)bytes_beside_arena(sizes_for(image)) : 0;
}

// ---- Copies and runs

// The context is a thread's own, and the caller may be on another one each time.
static StapesStatus enter(const Gpu *gpu, StapesError *error) {
  return CALL_DRIVER(&gpu->card.driver, cuCtxSetCurrent, gpu->card.context);
}

static StapesStatus wait_for_gpu(Gpu *gpu, StapesError *error) {
  TRY_DRIVER(&gpu->card.driver, cuStreamSynchronize, gpu->launcher.stream);
  gpu->transit_used = 0;
  gpu->running = false;
  return STAPES_OK;
}

// Copies at most `transit_bytes` to pinned memory that no queued copy uses.
static StapesStatus pin(Gpu *gpu, const void *source, size_t bytes, const void **pinned, StapesError *error) {
  if (bytes > gpu->transit_bytes - gpu->transit_used) RETURN_IF_FAILED(wait_for_gpu(gpu, error));
  *pinned = memcpy(gpu->transit + gpu->transit_used, source, bytes);
  gpu->transit_used += bytes;
  return STAPES_OK;
}

static StapesStatus upload(Gpu *gpu, CudaAddress address, const char *source, size_t bytes,
                           StapesError *error) {
  for (size_t done = 0, piece = 0; done < bytes; done += piece) {
    piece = smaller(bytes - done, gpu->transit_bytes);
    const void *pinned = NULL;
    RETURN_IF_FAILED(pin(gpu, source + done, piece, &pinned, error));
    TRY_DRIVER(&gpu->card.driver, cuMemcpyHtoDAsync_v2, address + done, pinned, piece, gpu->launcher.stream);
  }
  return STAPES_OK;
}

static StapesStatus download(Gpu *gpu, CudaAddress address, char *destination, size_t bytes,
                             StapesError *error) {
  for (size_t done = 0, piece = 0; done < bytes; done += piece) {
    piece = smaller(bytes - done, gpu->transit_bytes);
    TRY_DRIVER(&gpu->card.driver, cuMemcpyDtoHAsync_v2, gpu->transit, address + done, piece,
               gpu->launcher.stream);
    RETURN_IF_FAILED(wait_for_gpu(gpu, error));
    memcpy(destination + done, gpu->transit, piece);
  }
  return STAPES_OK;
}

// The main stream waits for the copy behind the run in hand, so the host's next wait covers them both.
static StapesStatus gpu_prefetch(StapesDevice *device, int64_t offset, const void *source, size_t bytes,
                                 StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  const CudaDriver *driver = &gpu->card.driver;
  gpu->prefetch.source = NULL;
  if (bytes == 0) return STAPES_OK;
  RETURN_IF_FAILED(enter(gpu, error));
  const void *pinned = NULL;
  RETURN_IF_FAILED(pin(gpu, source, bytes, &pinned, error));
  TRY_DRIVER(driver, cuStreamWaitEvent, gpu->copy_stream, gpu->staging_emptied, 0);
  TRY_DRIVER(driver, cuMemcpyHtoDAsync_v2, gpu->staging, pinned, bytes, gpu->copy_stream);
  TRY_DRIVER(driver, cuEventRecord, gpu->staging_filled, gpu->copy_stream);
  TRY_DRIVER(driver, cuStreamWaitEvent, gpu->launcher.stream, gpu->staging_filled, 0);
  gpu->prefetch = (Prefetch){source, offset, bytes};
  return STAPES_OK;
}

static StapesStatus gpu_write(StapesDevice *device, int64_t offset, const void *source, size_t bytes,
                              StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  RETURN_IF_FAILED(enter(gpu, error));
  gpu->last_run = NULL;
  CudaAddress address = gpu->launcher.arena + (CudaAddress)offset;
  Prefetch prefetch = gpu->prefetch;
  if (prefetch.source == NULL || prefetch.source != source || prefetch.offset != offset ||
      prefetch.bytes != bytes)
    return upload(gpu, address, source, bytes, error);
  gpu->prefetch.source = NULL;
  TRY_DRIVER(&gpu->card.driver, cuMemcpyDtoDAsync_v2, address, gpu->staging, bytes, gpu->launcher.stream);
  return CALL_DRIVER(&gpu->card.driver, cuEventRecord, gpu->staging_emptied, gpu->launcher.stream);
}

// The pinned copy of the last run's output at `offset`, or NULL.
static const char *find_output(const Gpu *gpu, int64_t offset, size_t bytes) {
  const char *pinned = gpu->outputs;
  for (int64_t index = 0; gpu->last_run != NULL && index < gpu->last_run->tensor_count; index++) {
    const StapesTensor *tensor = &tensors_of(gpu->launcher.image, gpu->last_run)[index];
    if (tensor->role == STAPES_INPUT) continue;
    if (tensor->offset == offset && bytes_of(tensor) == bytes) return pinned;
    pinned += bytes_of(tensor);
  }
  return NULL;
}

static StapesStatus gpu_read(StapesDevice *device, int64_t offset, void *destination, size_t bytes,
                             StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  RETURN_IF_FAILED(enter(gpu, error));
  const char *output = find_output(gpu, offset, bytes);
  if (output == NULL)
    return download(gpu, gpu->launcher.arena + (CudaAddress)offset, destination, bytes, error);
  if (gpu->running) RETURN_IF_FAILED(wait_for_gpu(gpu, error));
  if (bytes > 0) memcpy(destination, output, bytes);
  return STAPES_OK;
}

static CudaReadyGraph *graph_of(Gpu *gpu, const StapesEntry *entry) {
  return &gpu->graphs[entry - STAPES_TABLE(gpu->launcher.image, StapesEntry, entries)];
}

static StapesStatus gpu_prepare(StapesDevice *device, const StapesEntry *entry, StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  RETURN_IF_FAILED(enter(gpu, error));
  if (gpu->profile || *graph_of(gpu, entry) != NULL) return STAPES_OK;
  return stapes_capture_entry(&gpu->launcher, entry, graph_of(gpu, entry), error);
}

static StapesStatus queue_outputs(Gpu *gpu, const StapesEntry *entry, StapesError *error) {
  char *pinned = gpu->outputs;
  for (int64_t index = 0; index < entry->tensor_count; index++) {
    const StapesTensor *tensor = &tensors_of(gpu->launcher.image, entry)[index];
    if (tensor->role == STAPES_INPUT || bytes_of(tensor) == 0) continue;
    TRY_DRIVER(&gpu->card.driver, cuMemcpyDtoHAsync_v2, pinned,
               gpu->launcher.arena + (CudaAddress)tensor->offset, bytes_of(tensor), gpu->launcher.stream);
    pinned += bytes_of(tensor);
  }
  gpu->last_run = entry;
  return STAPES_OK;
}

static StapesStatus gpu_run(StapesDevice *device, const StapesEntry *entry, const StapesRecorder *recorder,
                            StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  RETURN_IF_FAILED(gpu_prepare(device, entry, error));
  gpu->last_run = NULL;
  gpu->running = true;
  if (gpu->profile)
    RETURN_IF_FAILED(stapes_profile_entry(&gpu->launcher, entry, recorder, error));
  else
    TRY_DRIVER(&gpu->card.driver, cuGraphLaunch, *graph_of(gpu, entry), gpu->launcher.stream);
  return queue_outputs(gpu, entry, error);
}

static StapesStatus gpu_broadcast(StapesDevice *device, int64_t bytes, StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  RETURN_IF_FAILED(enter(gpu, error));
  RETURN_IF_FAILED(device->collectives->broadcast(device->collectives, as_pointer(gpu->launcher.arena), bytes,
                                                  gpu->launcher.stream, error));
  return wait_for_gpu(gpu, error);
}

// ---- Opening and closing

static StapesStatus gpu_join(StapesDevice *device, StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  Launcher *launcher = &gpu->launcher;
  const CudaDriver *driver = &gpu->card.driver;
  int64_t count = stapes_collective_count(launcher->image);
  launcher->sums_ready = (CudaEvent *)calloc((size_t)count + 1, sizeof(CudaEvent));
  if (launcher->sums_ready == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  launcher->collectives = device->collectives;
  RETURN_IF_FAILED(enter(gpu, error));
  TRY_DRIVER(driver, cuStreamCreate, &launcher->collective_stream, DRIVER_CU_STREAM_NON_BLOCKING);
  TRY_DRIVER(driver, cuEventCreate, &launcher->values_ready, DRIVER_CU_EVENT_DISABLE_TIMING);
  for (int64_t number = 0; number < count; number++)
    TRY_DRIVER(driver, cuEventCreate, &launcher->sums_ready[number], DRIVER_CU_EVENT_DISABLE_TIMING);
  return device->collectives->join(device->collectives, error);
}

static void close_stream(const CudaDriver *driver, CudaStream stream) {
  if (stream == NULL) return;
  driver->cuStreamSynchronize(stream);
  driver->cuStreamDestroy_v2(stream);
}

static void close_event(const CudaDriver *driver, CudaEvent event) {
  if (event != NULL) driver->cuEventDestroy_v2(event);
}

static void leave_replicas(const CudaDriver *driver, const Launcher *launcher) {
  if (launcher->collectives == NULL) return;
  close_stream(driver, launcher->collective_stream);
  launcher->collectives->leave(launcher->collectives);
  close_event(driver, launcher->values_ready);
  for (const CudaEvent *event = launcher->sums_ready; *event != NULL; event++) close_event(driver, *event);
  free((void *)launcher->sums_ready);
}

static void gpu_close(StapesDevice *device) {
  Gpu *gpu = (Gpu *)device;
  const CudaDriver *driver = &gpu->card.driver;
  if (gpu->card.context != NULL) driver->cuCtxSetCurrent(gpu->card.context);
  close_stream(driver, gpu->copy_stream);
  close_stream(driver, gpu->launcher.stream);
  for (int64_t index = 0; index < gpu->launcher.image->entries.count; index++)
    if (gpu->graphs[index] != NULL) driver->cuGraphExecDestroy(gpu->graphs[index]);
  leave_replicas(driver, &gpu->launcher);
  for (int index = 0; index < 2 * TIMED_LAUNCHES; index++)
    close_event(driver, gpu->launcher.events[index / 2][index % 2]);
  close_event(driver, gpu->staging_filled);
  close_event(driver, gpu->staging_emptied);
  if (gpu->outputs != NULL) driver->cuMemFreeHost(gpu->outputs);
  if (gpu->transit != NULL) driver->cuMemFreeHost(gpu->transit);
  if (gpu->staging != 0) driver->cuMemFree_v2(gpu->staging);
  if (gpu->launcher.arena != 0) driver->cuMemFree_v2(gpu->launcher.arena);
  stapes_close_card(&gpu->card);
  free(gpu);
}

static StapesStatus create_streams(Gpu *gpu, StapesError *error) {
  const CudaDriver *driver = &gpu->card.driver;
  TRY_DRIVER(driver, cuStreamCreate, &gpu->launcher.stream, DRIVER_CU_STREAM_NON_BLOCKING);
  TRY_DRIVER(driver, cuStreamCreate, &gpu->copy_stream, DRIVER_CU_STREAM_NON_BLOCKING);
  TRY_DRIVER(driver, cuEventCreate, &gpu->staging_filled, DRIVER_CU_EVENT_DISABLE_TIMING);
  TRY_DRIVER(driver, cuEventCreate, &gpu->staging_emptied, DRIVER_CU_EVENT_DISABLE_TIMING);
  for (int index = 0; gpu->profile && index < 2 * TIMED_LAUNCHES; index++)
    TRY_DRIVER(driver, cuEventCreate, &gpu->launcher.events[index / 2][index % 2], 0);
  return CALL_DRIVER(driver, cuEventRecord, gpu->staging_emptied, gpu->launcher.stream);
}

static StapesStatus allocate_on_gpu(Gpu *gpu, size_t arena_bytes, StapesError *error) {
  const CudaDriver *driver = &gpu->card.driver;
  size_t free_bytes = 0, total_bytes = 0, extra_bytes = bytes_beside_arena(gpu->sizes);
  TRY_DRIVER(driver, cuMemGetInfo_v2, &free_bytes, &total_bytes);
  StapesStatus status = CALL_DRIVER(driver, cuMemAlloc_v2, &gpu->launcher.arena, arena_bytes);
  if (status == STAPES_OK) status = CALL_DRIVER(driver, cuMemAlloc_v2, &gpu->staging, extra_bytes);
  gpu->launcher.integers = gpu->staging + gpu->sizes.staging;
  gpu->launcher.gates = gpu->launcher.integers + gpu->sizes.integers;
  if (status != STAPES_OUT_OF_MEMORY) return status;
  return stapes_fail(error, status,
                     "the program needs %.0f MB of GPU memory, and the %s has %.0f MB free of %.0f MB; %s",
                     (double)(arena_bytes + extra_bytes) / 1e6, gpu->card.name, (double)free_bytes / 1e6,
                     (double)total_bytes / 1e6, STAPES_MEMORY_ADVICE);
}

static StapesStatus allocate_pinned(Gpu *gpu, size_t bytes, char **memory, StapesError *error) {
  void *pinned = NULL;
  StapesStatus status = CALL_DRIVER(&gpu->card.driver, cuMemHostAlloc, &pinned, bytes, 0);
  if (status == STAPES_OUT_OF_MEMORY)
    return stapes_fail(error, status, "cannot pin the %.0f MB of host memory that the program needs; %s",
                       (double)bytes / 1e6, STAPES_MEMORY_ADVICE);
  *memory = pinned;
  return status;
}

// The last of the runs may be followed by a prefetch for the next.
static StapesStatus gpu_reserve_runs(StapesDevice *device, int64_t runs, StapesError *error) {
  Gpu *gpu = (Gpu *)device;
  size_t bytes = larger((size_t)runs * gpu->sizes.inputs + gpu->sizes.staging, LEAST_TRANSIT_BYTES);
  if (bytes <= gpu->transit_bytes) return STAPES_OK;
  RETURN_IF_FAILED(enter(gpu, error));
  RETURN_IF_FAILED(wait_for_gpu(gpu, error));
  char *transit = NULL;
  RETURN_IF_FAILED(allocate_pinned(gpu, bytes, &transit, error));
  if (gpu->transit != NULL) gpu->card.driver.cuMemFreeHost(gpu->transit);
  gpu->transit = transit;
  gpu->transit_bytes = bytes;
  return STAPES_OK;
}

static StapesStatus upload_integers(Gpu *gpu, StapesError *error) {
  int32_t *integers = malloc(gpu->sizes.integers);
  if (integers == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  for (size_t index = 0; index < gpu->sizes.integers / sizeof(int32_t); index++)
    integers[index] = (int32_t)index;
  StapesStatus status = upload(gpu, gpu->launcher.integers, (char *)integers, gpu->sizes.integers, error);
  free(integers);
  return status;
}

static StapesStatus start(Gpu *gpu, const StapesHeader *image, int ordinal, StapesError *error) {
  size_t arena_bytes = larger((size_t)image->arena_bytes, 1);  // The driver refuses to allocate nothing.
  RETURN_IF_FAILED(stapes_open_card(&gpu->card, image, ordinal, error));
  RETURN_IF_FAILED(create_streams(gpu, error));
  RETURN_IF_FAILED(allocate_on_gpu(gpu, arena_bytes, error));
  RETURN_IF_FAILED(allocate_pinned(gpu, gpu->sizes.outputs + sizeof(int32_t), &gpu->outputs, error));
  gpu->launcher.pinned_word = (int32_t *)(gpu->outputs + gpu->sizes.outputs);
  RETURN_IF_FAILED(gpu_reserve_runs(&gpu->device, 1, error));
  TRY_DRIVER(&gpu->card.driver, cuMemsetD8Async, gpu->launcher.arena, 0, arena_bytes, gpu->launcher.stream);
  RETURN_IF_FAILED(upload_integers(gpu, error));
  return wait_for_gpu(gpu, error);
}

StapesStatus stapes_open_cuda(const StapesHeader *image, StapesOptions options, StapesDevice **device,
                              StapesError *error) {
  static const StapesDeviceMethods methods = {.write = gpu_write,
                                              .read = gpu_read,
                                              .run = gpu_run,
                                              .close = gpu_close,
                                              .broadcast = gpu_broadcast,
                                              .prepare = gpu_prepare,
                                              .join = gpu_join,
                                              .reserve_runs = gpu_reserve_runs,
                                              .prefetch = gpu_prefetch};
  Gpu *gpu = calloc(1, sizeof *gpu + (size_t)image->entries.count * sizeof(CudaReadyGraph));
  if (gpu == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  gpu->device = (StapesDevice){&methods, .name = gpu->card.name};
  gpu->launcher.card = &gpu->card;
  gpu->launcher.image = image;
  gpu->profile = options.profile;
  gpu->sizes = sizes_for(image);
  StapesStatus status = start(gpu, image, options.device, error);
  if (status == STAPES_OK)
    *device = &gpu->device;
  else
    gpu_close(&gpu->device);
  return status;
}
