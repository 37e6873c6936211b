// The safetensors format: a JSON table of named tensors, then their bytes. Both directions go one tensor at
// a time, so that a checkpoint is never held in memory whole.
#pragma once

#include <stdint.h>

#include "base/diagnostics.h"
#include "runtime/core/program.h"

typedef struct {
  const char *name;
  const char *dtype;  // The format's own name, such as "F32" or "I32".
  int rank;
  int64_t sizes[STAPES_MAX_RANK];
  const void *data;       // For write_safetensors alone.
  int64_t offset, bytes;  // In the file. The reader sets them, and the writer ignores them.
} StoredTensor;

typedef struct {
  const char *key, *value;
} StoredMetadata;

typedef struct {
  LIST(StoredTensor) tensors;
  LIST(StoredMetadata) metadata;
} SafetensorsTable;

// The writers sync the file and then rename it into place, so `path` holds the old file or the whole new one.
bool write_safetensors(const char *path, const SafetensorsTable *table, Diagnostics *diagnostics);

// Gives the bytes of the table's tensor `index`, valid until the next call, or NULL after reporting an error.
typedef const void *(*TensorSource)(void *context, int index);
bool write_safetensors_from(const char *path, const SafetensorsTable *table, TensorSource source,
                            void *context, Diagnostics *diagnostics);

// The same at a stream's position. False after the source has reported an error, or with the cause in errno.
bool stream_safetensors(FILE *file, const SafetensorsTable *table, TensorSource source, void *context);

// The path with .safetensors as its suffix, in place of Keras's .h5, .hdf5 or .keras if it has one.
const char *safetensors_name(Arena *arena, const char *path);

typedef struct SafetensorsFile SafetensorsFile;

// Reads and checks the table. NULL after an error. Close the file before destroying its arena.
SafetensorsFile *safetensors_open(Arena *arena, const char *path, Diagnostics *diagnostics);
// Of one that starts `offset` bytes into the file.
SafetensorsFile *safetensors_open_at(Arena *arena, const char *path, int64_t offset,
                                     Diagnostics *diagnostics);
void safetensors_close(SafetensorsFile *file);

const SafetensorsTable *safetensors_table(const SafetensorsFile *file);

// NULL if the file has no such tensor or key.
const StoredTensor *safetensors_find(const SafetensorsFile *file, const char *name);
const char *safetensors_metadata(const SafetensorsFile *file, const char *key);

// Copies `tensor->bytes` bytes.
bool safetensors_read(const SafetensorsFile *file, const StoredTensor *tensor, void *destination,
                      Diagnostics *diagnostics);
