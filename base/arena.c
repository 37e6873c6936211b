#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sanitizers.h"

// AddressSanitizer is told which bytes of a block are given out, or it would see no overflow within one.
#if HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
enum { BLOCK_BYTES = 16 * 1024 };  // It maps each large block anew, which is slow.
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
enum { BLOCK_BYTES = 256 * 1024 };
#endif

typedef struct Block {
  struct Block *previous;
  alignas(max_align_t) char bytes[];
} Block;

struct Arena {
  Block *newest;
  char *free_space;
  size_t free_bytes;
  Arena *newest_branch, *earlier_branch;
};

void exit_out_of_memory(size_t bytes) {
  fprintf(stderr, "error: out of memory (asked for %zu bytes)\n", bytes);
  _Exit(1);
}

static void *allocate_or_exit(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (memory == NULL) exit_out_of_memory(bytes);
  return memory;
}

static char *add_block(Arena *arena, size_t bytes) {
  Block *block = allocate_or_exit(sizeof(Block) + bytes);
  block->previous = arena->newest;
  arena->newest = block;
  return block->bytes;
}

Arena *arena_create(void) { return allocate_or_exit(sizeof(Arena)); }

Arena *arena_branch(Arena *parent) {
  Arena *branch = arena_create();
  branch->earlier_branch = parent->newest_branch;
  return parent->newest_branch = branch;
}

void arena_destroy(Arena *arena) {
  if (arena == NULL) return;
  while (arena->newest_branch != NULL) {
    Arena *branch = arena->newest_branch;
    arena->newest_branch = branch->earlier_branch;
    arena_destroy(branch);
  }
  while (arena->newest != NULL) {
    Block *block = arena->newest;
    arena->newest = block->previous;
    free(block);
  }
  free(arena);
}

void *arena_allocate(Arena *arena, size_t bytes) {
  if (bytes > BLOCK_BYTES / 4) return add_block(arena, bytes);
  size_t room = (bytes / alignof(max_align_t) + 1) * alignof(max_align_t);
  if (room > arena->free_bytes) {
    arena->free_space = add_block(arena, BLOCK_BYTES);
    arena->free_bytes = BLOCK_BYTES;
    ASAN_POISON_MEMORY_REGION(arena->free_space, BLOCK_BYTES);
  }
  void *memory = arena->free_space;
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  arena->free_space += room;
  arena->free_bytes -= room;
  return memory;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
  void *copy = arena_allocate(arena, bytes);
  return bytes == 0 ? copy : memcpy(copy, source, bytes);
}

void *arena_resize(Arena *arena, size_t bytes) {
  Block *block = realloc(arena->newest, sizeof(Block) + bytes);
  if (block == NULL) exit_out_of_memory(bytes);
  block->previous = NULL;
  arena->newest = block;
  return block->bytes;
}

void *arena_make_room(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
  if (count < *capacity) return items;
  *capacity = count < 2 ? 4 : 2 * count;
  void *larger = arena_allocate(arena, (size_t)*capacity * item_bytes);
  return count == 0 ? larger : memcpy(larger, items, (size_t)count * item_bytes);
}
