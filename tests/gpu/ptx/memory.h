// A device's global memory, with the shadow state that the executor checks.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

// Who last touched a byte, and when: see ptx/shadow.h. 0 means nobody.
typedef uint32_t Stamp;
enum { STAMP_OF_HOST = 1 };

typedef struct {
  uint64_t address, size;
  uint8_t *bytes;
  Stamp *writers, *readers;  // One of each per byte.
  bool all_written;          // Spares large cleared allocations their `writers` pages.
  bool is_pinned;            // Host memory, whose address is that of `bytes`.
} Allocation;

// `(Memory){.arena = arena}` is empty. Device addresses are never reused, and the host cannot follow them.
typedef struct {
  Arena *arena;
  int device;
  LIST(Allocation *) allocations;  // Freed ones stay, with a size of 0.
  uint64_t device_bytes;
  Stamp clock;
  struct Machine *machine;  // The executor's working space, kept from launch to launch.
} Memory;

// The address bits from this one up say which allocation or window is meant.
enum { REGION_SHIFT = 40 };

// NULL if the host is out of memory.
Allocation *memory_allocate(Memory *memory, uint64_t size, bool pinned);
void memory_free(Memory *memory, Allocation *allocation);
void memory_free_all(Memory *memory);

// The allocation that `address` lies in or near, or NULL.
Allocation *memory_near(const Memory *memory, uint64_t address);

static inline bool allocation_holds(const Allocation *allocation, uint64_t address, uint64_t size) {
  return allocation != NULL && size <= allocation->size &&
         address - allocation->address <= allocation->size - size;
}

void mark_written(Allocation *allocation, uint64_t offset, uint64_t size);

// Sets the clock back. Only between launches, when all that matters is whether a byte was ever written.
void memory_rewind_clock(Memory *memory);
