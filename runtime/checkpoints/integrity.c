#include "runtime/checkpoints/integrity.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

// A key that a reader can do without is added under the same version.
enum { FORMAT_VERSION = 1 };

static const char version_key[] = "stapes_checkpoint", metadata_key[] = "metadata_checksum",
                  weights_key[] = "weights_checksum", slots_key[] = "slots_checksum";

uint64_t hash_string(const char *string, uint64_t seed) {
  return XXH3_64bits_withSeed(string, strlen(string), seed);
}

const char *hexadecimal(Arena *arena, uint64_t hash) { return format_string(arena, "%016" PRIx64, hash); }

bool is_slot_name(const char *name) { return starts_with(name, "optimizer/"); }

// Sums do not depend on the order, which other tools change when they copy a file.
void add_to_checksums(TensorChecksums *checksums, const char *name, const void *bytes, size_t length) {
  *(is_slot_name(name) ? &checksums->slots : &checksums->weights) +=
      XXH3_64bits_withSeed(bytes, length, hash_string(name, 0));
}

static uint64_t metadata_checksum(const SafetensorsTable *table) {
  uint64_t sum = 0;
  for (int index = 0; index < table->metadata.count; index++) {
    StoredMetadata item = table->metadata.items[index];
    if (!same_string(item.key, metadata_key)) sum += hash_string(item.value, hash_string(item.key, 0));
  }
  return sum;
}

void seal_checkpoint(Arena *arena, SafetensorsTable *table, TensorChecksums checksums, bool with_slots) {
  APPEND(arena, table->metadata, (StoredMetadata){version_key, format_string(arena, "%d", FORMAT_VERSION)});
  APPEND(arena, table->metadata, (StoredMetadata){weights_key, hexadecimal(arena, checksums.weights)});
  if (with_slots)
    APPEND(arena, table->metadata, (StoredMetadata){slots_key, hexadecimal(arena, checksums.slots)});
  APPEND(arena, table->metadata,
         (StoredMetadata){metadata_key, hexadecimal(arena, metadata_checksum(table))});
}

// By either of two keys, so that damage to one of them does not turn the checks off.
bool is_sealed(const SafetensorsFile *file) {
  return safetensors_metadata(file, version_key) != NULL || safetensors_metadata(file, metadata_key) != NULL;
}

typedef struct {
  Arena *arena;
  const SafetensorsFile *file;
  Location location;
  Diagnostics *diagnostics;
} Inspection;

static bool check_sum(const Inspection *inspection, const char *key, uint64_t sum, const char *part) {
  const char *stored = safetensors_metadata(inspection->file, key);
  return (stored != NULL && same_string(stored, hexadecimal(inspection->arena, sum))) ||
         report_error(inspection->diagnostics, inspection->location,
                      "the checkpoint is damaged, or was edited: its %s do not match its %s", part, key);
}

static bool check_metadata(const Inspection *inspection) {
  const char *version = safetensors_metadata(inspection->file, version_key);
  long number = version != NULL ? strtol(version, NULL, 10) : 0;
  if (number > FORMAT_VERSION)
    return report_error(
        inspection->diagnostics, inspection->location,
        "the checkpoint is from a newer stapes: it has format version %ld, and this one reads "
        "%d. Upgrade stapes, and compile again",
        number, FORMAT_VERSION);
  // The first checkpoints had neither a config nor this checksum.
  if (number == FORMAT_VERSION && safetensors_metadata(inspection->file, metadata_key) == NULL &&
      safetensors_metadata(inspection->file, "config") == NULL)
    return true;
  return check_sum(inspection, metadata_key, metadata_checksum(safetensors_table(inspection->file)),
                   "metadata");
}

static bool check_tensors(const Inspection *inspection, bool with_slots) {
  const SafetensorsTable *table = safetensors_table(inspection->file);
  int64_t largest = 0;
  for (int index = 0; index < table->tensors.count; index++)
    if (table->tensors.items[index].bytes > largest) largest = table->tensors.items[index].bytes;
  void *bytes = arena_allocate(inspection->arena, (size_t)largest);
  TensorChecksums sums = {0};
  for (int index = 0; index < table->tensors.count; index++) {
    const StoredTensor *tensor = &table->tensors.items[index];
    if (is_slot_name(tensor->name) && !with_slots) continue;
    if (!safetensors_read(inspection->file, tensor, bytes, inspection->diagnostics)) return false;
    add_to_checksums(&sums, tensor->name, bytes, (size_t)tensor->bytes);
  }
  bool has_slots = with_slots && safetensors_metadata(inspection->file, slots_key) != NULL;
  return check_sum(inspection, weights_key, sums.weights, "tensors") &&
         (!has_slots || check_sum(inspection, slots_key, sums.slots, "optimizer's tensors"));
}

bool check_integrity(const SafetensorsFile *file, const char *path, bool with_slots,
                     Diagnostics *diagnostics) {
  if (!is_sealed(file)) return true;
  Inspection inspection = {arena_create(), file, {path, 0}, diagnostics};
  bool is_sound = check_metadata(&inspection) && check_tensors(&inspection, with_slots);
  arena_destroy(inspection.arena);
  return is_sound;
}
