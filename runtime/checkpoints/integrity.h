// What makes a safetensors file a checkpoint: its format's version and its checksums. docs/checkpoints.md
// defines them.
#pragma once

#include "runtime/checkpoints/safetensors.h"

// Weights can be loaded, and so must be checked, without the optimizer's slots.
typedef struct {
  uint64_t weights, slots;
} TensorChecksums;

bool is_slot_name(const char *name);
void add_to_checksums(TensorChecksums *checksums, const char *name, const void *bytes, size_t length);

// Adds the version and the checksums to the metadata, which must be complete but for them.
void seal_checkpoint(Arena *arena, SafetensorsTable *table, TensorChecksums checksums, bool with_slots);

// A file that is not is plain weights.
bool is_sealed(const SafetensorsFile *file);

// Refuses a checkpoint that is damaged or of a newer format, and passes plain weights.
bool check_integrity(const SafetensorsFile *file, const char *path, bool with_slots,
                     Diagnostics *diagnostics);

uint64_t hash_string(const char *string, uint64_t seed);
const char *hexadecimal(Arena *arena, uint64_t hash);
