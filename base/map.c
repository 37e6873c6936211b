#include "base/map.h"

#include <string.h>

struct MapEntry {
  uint64_t hash;
  const void *key;
  size_t key_bytes;
  void *value;
};

uint64_t hash_bytes(const char *bytes, size_t count) {
  uint64_t hash = count;
  for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    if (count - at >= sizeof word)
      memcpy(&word, bytes + at, sizeof word);
    else
      for (size_t last = count; last > at; last--) word = word << 8 | (uint8_t)bytes[last - 1];
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 32;
  }
  return hash;
}

static MapEntry *probe(const Map *map, uint64_t hash, const void *key, size_t key_bytes) {
  for (size_t index = hash;; index++) {
    MapEntry *entry = &map->entries[index & (map->capacity - 1)];
    if (entry->key == NULL) return entry;
    if (entry->hash == hash && entry->key_bytes == key_bytes && memcmp(entry->key, key, key_bytes) == 0)
      return entry;
  }
}

static void grow(Map *map) {
  Map old = *map;
  map->capacity = old.capacity == 0 ? 32 : 4 * old.capacity;
  map->entries = NEW_ARRAY(map->arena, MapEntry, map->capacity);
  for (size_t index = 0; index < old.capacity; index++) {
    const MapEntry *entry = &old.entries[index];
    if (entry->key != NULL) *probe(map, entry->hash, entry->key, entry->key_bytes) = *entry;
  }
}

void **map_slot(Map *map, const void *key, size_t key_bytes) {
  if (2 * map->count >= map->capacity) grow(map);
  uint64_t hash = hash_bytes(key, key_bytes);
  MapEntry *entry = probe(map, hash, key, key_bytes);
  if (entry->key == NULL) {
    *entry = (MapEntry){hash, arena_copy(map->arena, key, key_bytes), key_bytes, NULL};
    map->count++;
  }
  return &entry->value;
}

void *map_find(const Map *map, const void *key, size_t key_bytes) {
  return map->capacity == 0 ? NULL : probe(map, hash_bytes(key, key_bytes), key, key_bytes)->value;
}
