// Reads and writes the arrays in a Keras `.weights.h5` file.
#pragma once

#include <stdint.h>

#include "base/diagnostics.h"

typedef struct {
  const char *path;  // As in "encoder/linear/vars/0".
  int rank;
  const int64_t *shape;
  int64_t element_count;
} KerasDataset;

typedef struct {
  const char *path;
  const KerasDataset *datasets;  // Sorted by path. A saved optimizer's start with "optimizer/".
  int dataset_count;
  int64_t handle;
} KerasWeights;

// Lists the file's datasets. NULL once an error has been reported; otherwise it must be closed.
KerasWeights *keras_weights_open(Arena *arena, const char *path, Diagnostics *diagnostics);
void keras_weights_close(KerasWeights *weights);

// NULL if the file has no such dataset.
const KerasDataset *keras_weights_find(const KerasWeights *weights, const char *path);

// The elements in row-major order, converted to f32. NULL once an error has been reported.
float *keras_weights_read(Arena *arena, const KerasWeights *weights, const KerasDataset *dataset,
                          Diagnostics *diagnostics);

// Gives the f32 elements of dataset `index`, valid until the next call, or NULL after reporting an error.
typedef const void *KerasSource(void *context, int index);
// Writes a whole file for Keras's load_weights, or leaves `path` as it was.
bool keras_weights_write(Arena *arena, const char *path, const KerasDataset *datasets, int count,
                         KerasSource *source, void *context, Diagnostics *diagnostics);
