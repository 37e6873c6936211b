// Allocation, copies and fills. Each call blocks only as far as CUDA's "API synchronization behavior"
// promises: a fill, a copy within the device and an upload from pageable memory may all return early.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/driver/driver.h"

// NaN as f32 and as either bf16 or f16 half, and far out of range as an index.
static const uint32_t POISON = 0x7FC07FC0;

static uint64_t free_bytes(void) {
  uint64_t used = current->memory.device_bytes;
  return used < settings.memory_bytes ? settings.memory_bytes - used : 0;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  ENTER(NEEDS_CONTEXT);
  *available = free_bytes();
  *total = settings.memory_bytes;
  return CUDA_SUCCESS;
}

static CUresult allocate(size_t size, bool pinned, Allocation **allocation) {
  TRY(check_no_capture_forbids());
  if (size == 0) return refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0");
  *allocation = pinned || size <= free_bytes() ? memory_allocate(&current->memory, size, pinned) : NULL;
  return *allocation == NULL ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  ENTER(NEEDS_CONTEXT);
  Allocation *allocation = NULL;
  TRY(allocate(size, false, &allocation));
  if (allocation != NULL) *address = allocation->address;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  if (flags > (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED))
    return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags %u", flags);
  Allocation *allocation = NULL;
  TRY(allocate(size, true, &allocation));
  if (allocation != NULL) *address = memset(allocation->bytes, 0xFF, size);  // CUDA does not promise zeros.
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **address, size_t size) { return cuMemHostAlloc(address, size, 0); }

static CUresult release(uint64_t address, bool pinned) {
  TRY(check_no_capture_forbids());
  if (address == 0) return CUDA_SUCCESS;
  Allocation *allocation = memory_near(&current->memory, address);
  if (!allocation_holds(allocation, address, 1) || allocation->address != address ||
      allocation->is_pinned != pinned)
    return refuse(CUDA_ERROR_INVALID_VALUE, "0x%" PRIx64 " is not the start of a live allocation", address);
  TRY(finish_everything());
  memory_free(&current->memory, allocation);
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  ENTER(NEEDS_CONTEXT);
  return release(address, false);
}

CUresult cuMemFreeHost(void *address) {
  ENTER(NEEDS_CONTEXT);
  return release((uintptr_t)address, true);
}

// Checked when work is issued, and again when it runs, since a graph can outlive its memory.
static CUresult check_range(uint64_t address, uint64_t size, CUresult failure) {
  if (allocation_holds(memory_near(&current->memory, address), address, size)) return CUDA_SUCCESS;
  return refuse(failure, "%" PRIu64 " bytes at 0x%" PRIx64 " are not inside an allocation", size, address);
}

static CUresult check_copy(const Work *work, CUresult failure) {
  if (!work->from_host) TRY(check_range(work->source, work->size, failure));
  return work->to_host ? CUDA_SUCCESS : check_range(work->destination, work->size, failure);
}

static void *host_pointer(uint64_t address) {
  return (void *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
}

CUresult run_copy(const Work *work) {
  TRY(check_copy(work, CUDA_ERROR_ILLEGAL_ADDRESS));
  Allocation *from = work->from_host ? NULL : memory_near(&current->memory, work->source);
  Allocation *to = work->to_host ? NULL : memory_near(&current->memory, work->destination);
  uint64_t from_offset = from == NULL ? 0 : work->source - from->address;
  uint64_t to_offset = to == NULL ? 0 : work->destination - to->address;
  for (uint64_t index = 0; from != NULL && !from->all_written && index < work->size; index++)
    if (from->writers[from_offset + index] == 0)
      return refuse(CUDA_ERROR_LAUNCH_FAILED,
                    "a copy reads uninitialised memory, at byte %" PRIu64 " of its allocation",
                    from_offset + index);
  memcpy(to == NULL ? host_pointer(work->destination) : to->bytes + to_offset,
         from == NULL ? host_pointer(work->source) : from->bytes + from_offset, work->size);
  if (to != NULL) mark_written(to, to_offset, work->size);
  return CUDA_SUCCESS;
}

typedef enum { TO_DEVICE, TO_HOST, WITHIN_DEVICE } Direction;

static CUresult copy(Direction direction, uint64_t to, uint64_t from, size_t size, CUstream stream,
                     bool waits) {
  TRY(resolve_stream(&stream));
  if (size == 0) return CUDA_SUCCESS;
  // Pinned memory is an allocation like any other; `from_host` and `to_host` mean pageable memory.
  Work work = {.kind = WORK_COPY, .destination = to, .source = from, .size = size};
  work.from_host = direction == TO_DEVICE && memory_near(&current->memory, from) == NULL;
  work.to_host = direction == TO_HOST && memory_near(&current->memory, to) == NULL;
  TRY(check_copy(&work, CUDA_ERROR_INVALID_VALUE));
  if (direction == WITHIN_DEVICE && (to > from ? to - from : from - to) < size)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
  if (stream->capture != NULL) return submit(stream, work);
  if (waits) TRY(finish_stream(stream));
  if (work.from_host) {
    work.owned = malloc(size);
    if (work.owned == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
    work.source = (uintptr_t)memcpy(work.owned, host_pointer(from), size);
  }
  TRY(submit(stream, work));
  return work.to_host || (waits && !work.from_host) ? finish(stream->last) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  ENTER(NEEDS_CONTEXT);
  return copy(TO_DEVICE, to, (uintptr_t)from, size, NULL, true);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  ENTER(NEEDS_CONTEXT);
  return copy(TO_HOST, (uintptr_t)to, from, size, NULL, true);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  ENTER(NEEDS_CONTEXT);
  return copy(WITHIN_DEVICE, to, from, size, NULL, false);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy(TO_DEVICE, to, (uintptr_t)from, size, stream, false);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy(TO_HOST, (uintptr_t)to, from, size, stream, false);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy(WITHIN_DEVICE, to, from, size, stream, false);
}

CUresult run_fill(const Work *work) {
  TRY(check_range(work->destination, work->size, CUDA_ERROR_ILLEGAL_ADDRESS));
  Allocation *allocation = memory_near(&current->memory, work->destination);
  uint64_t offset = work->destination - allocation->address;
  bool is_first_clearing = work->pattern == 0 && work->size == allocation->size && !allocation->all_written;
  uint32_t pattern = settings.poison && is_first_clearing ? POISON : work->pattern;
  uint8_t *bytes = allocation->bytes + offset;
  uint64_t whole = work->size / 4 * 4;
  for (uint64_t index = 0; index < whole; index += 4) memcpy(bytes + index, &pattern, 4);
  memcpy(bytes + whole, &pattern, work->size - whole);
  mark_written(allocation, offset, work->size);
  return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr address, uint32_t pattern, size_t count, int element_bytes,
                     CUstream stream) {
  TRY(resolve_stream(&stream));
  if (count == 0) return CUDA_SUCCESS;
  if (address % element_bytes != 0) return refuse(CUDA_ERROR_INVALID_VALUE, "the address is misaligned");
  Work work = {.kind = WORK_FILL, .destination = address, .size = count * element_bytes, .pattern = pattern};
  TRY(check_range(address, work.size, CUDA_ERROR_INVALID_VALUE));
  return submit(stream, work);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(address, value * 0x01010101U, count, 1, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(address, value, count, 4, stream);
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t count) {
  return cuMemsetD8Async(address, value, count, NULL);
}

CUresult cuMemsetD32_v2(CUdeviceptr address, unsigned value, size_t count) {
  return cuMemsetD32Async(address, value, count, NULL);
}
