// The tensors of a Hugging Face folder, whole or in shards, or of one safetensors file.
#pragma once

#include "runtime/checkpoints/safetensors.h"

typedef struct {
  const char *name;  // As the model has it.
  const StoredTensor *stored;
  const SafetensorsFile *file;
  const char *path;
} FoundTensor;

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  const char *path;
  const char *base_prefix;  // That the names lack if the checkpoint has no head. May be NULL.
  LIST(SafetensorsFile *) files;
  LIST(FoundTensor) tensors;
} TensorSet;

// Whether it has weights in any format, be they readable or not.
bool folder_has_weights(Arena *arena, const char *folder);

// These fill in the rest of a set that has its first four fields. Close it even after an error.
bool open_tensor_set(TensorSet *set);
bool open_tensor_set_at(TensorSet *set, int64_t offset);
void close_tensor_set(TensorSet *set);

// NULL if there is none.
const FoundTensor *find_tensor(const TensorSet *set, const char *name);

bool has_shape(const StoredTensor *tensor, const int64_t *sizes, int rank);
const char *describe_shape(Arena *arena, const int64_t *sizes, int rank);

// Reports a tensor that is not F32, F16 or BF16.
bool check_real(const TensorSet *set, const FoundTensor *tensor);

// Widens it to f32, and fails unless it is finite.
bool read_reals(const TensorSet *set, const FoundTensor *tensor, float *values);
