// A hash table from byte strings to pointers, in an arena.
#pragma once

#include <stdint.h>

#include "base/arena.h"

typedef struct MapEntry MapEntry;

// `(Map){.arena = arena}` is empty.
typedef struct {
  Arena *arena;
  MapEntry *entries;
  size_t count, capacity;
} Map;

// Where the key's value is kept: NULL for a new key, which is copied. Valid until the next new key.
void **map_slot(Map *map, const void *key, size_t key_bytes);
void *map_find(const Map *map, const void *key, size_t key_bytes);

uint64_t hash_bytes(const char *bytes, size_t count);
