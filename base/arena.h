// Memory that is freed all at once, and growable arrays that live in it.
#pragma once

#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

// An arena for another thread to fill. It is destroyed with its parent, and not before.
Arena *arena_branch(Arena *parent);

// Zeroed and aligned for any type. Ends the process when memory runs out, so runtime/core does not use it.
void *arena_allocate(Arena *arena, size_t bytes);
__attribute__((noreturn)) void exit_out_of_memory(size_t bytes);
void *arena_copy(Arena *arena, const void *source, size_t bytes);

// For an arena that holds nothing else: gives its one block a new size, as realloc does. A very long array
// can so grow without leaving its earlier copies behind.
void *arena_resize(Arena *arena, size_t bytes);

#define NEW(arena, type) ((type *)arena_allocate(arena, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_allocate(arena, sizeof(type) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// A zeroed list is empty.
#define LIST(type) \
  struct {         \
    type *items;   \
    int count;     \
    int capacity;  \
  }

// The item is evaluated before the list grows, so it may read the list.
#define APPEND(arena, list, ...)                                                                    \
  do {                                                                                              \
    __typeof__(*(list).items) appended_item = __VA_ARGS__;                                          \
    (list).items =                                                                                  \
        arena_make_room(arena, (list).items, (list).count, &(list).capacity, sizeof appended_item); \
    (list).items[(list).count++] = appended_item;                                                   \
  } while (0)

void *arena_make_room(Arena *arena, void *items, int count, int *capacity, size_t item_bytes);
