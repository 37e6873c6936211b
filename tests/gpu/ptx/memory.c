#include "tests/gpu/ptx/memory.h"

#include <sys/mman.h>

// Each device's regions start here, above every host address.
static uint64_t first_region(const Memory *memory) { return (uint64_t)(memory->device + 1) << 18; }

// Aligned no better than CUDA promises, and just short of 2^32, to expose 32-bit address arithmetic.
static const uint64_t START_IN_REGION = 0xFFFFFF00;

static uint64_t padded_size(uint64_t size) { return (size + 63) / 64 * 64; }
static uint64_t mapped_size(uint64_t size) { return padded_size(size) * (1 + 2 * sizeof(Stamp)); }

Allocation *memory_allocate(Memory *memory, uint64_t size, bool pinned) {
  if (size >> (REGION_SHIFT - 1) != 0) return NULL;
  uint8_t *bytes = mmap(NULL, mapped_size(size), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (bytes == MAP_FAILED) return NULL;
  uint64_t region = first_region(memory) + memory->allocations.count;
  Allocation *allocation = NEW(memory->arena, Allocation);
  *allocation =
      (Allocation){.address = pinned ? (uintptr_t)bytes : (region << REGION_SHIFT) + START_IN_REGION,
                   .size = size,
                   .bytes = bytes,
                   .writers = (Stamp *)(bytes + padded_size(size)),
                   .all_written = pinned,
                   .is_pinned = pinned};
  allocation->readers = allocation->writers + padded_size(size);
  APPEND(memory->arena, memory->allocations, allocation);
  if (!pinned) memory->device_bytes += size;
  return allocation;
}

void memory_free(Memory *memory, Allocation *allocation) {
  if (allocation->size == 0) return;
  munmap(allocation->bytes, mapped_size(allocation->size));
  if (!allocation->is_pinned) memory->device_bytes -= allocation->size;
  allocation->size = 0;
}

void memory_free_all(Memory *memory) {
  for (int index = 0; index < memory->allocations.count; index++)
    memory_free(memory, memory->allocations.items[index]);
}

Allocation *memory_near(const Memory *memory, uint64_t address) {
  uint64_t region = (address >> REGION_SHIFT) - first_region(memory);
  if (region < (uint64_t)memory->allocations.count) return memory->allocations.items[region];
  for (int index = 0; index < memory->allocations.count; index++)
    if (allocation_holds(memory->allocations.items[index], address, 1))
      return memory->allocations.items[index];
  return NULL;
}

void mark_written(Allocation *allocation, uint64_t offset, uint64_t size) {
  if (size == allocation->size) allocation->all_written = true;
  if (allocation->all_written) return;
  for (uint64_t index = 0; index < size; index++) allocation->writers[offset + index] = STAMP_OF_HOST;
}

void memory_rewind_clock(Memory *memory) {
  for (int index = 0; index < memory->allocations.count; index++) {
    Allocation *allocation = memory->allocations.items[index];
    for (uint64_t offset = 0; offset < allocation->size; offset++) {
      if (allocation->writers[offset] != 0) allocation->writers[offset] = STAMP_OF_HOST;
      if (allocation->readers[offset] != 0) allocation->readers[offset] = 0;
    }
  }
  memory->clock = 0;
}
