// An endless stream of batches, epoch after epoch. Each is a pure function of the seed and its index, so a
// run resumes anywhere at the cost of one shuffle.
#pragma once

#include "runtime/data/dataset.h"

typedef struct Sampler Sampler;

typedef struct {
  int bucket;
  int count;        // Of all replicas. Below rows_per_batch in at most one batch of each bucket and epoch.
  const int *rows;  // Indices of utterances, valid until the sampler's next call.
} BatchRows;

// A filler row costs as much as a real one. So, from the last bucket down, this gives the spare places of
// each bucket's last batch to the longest rows of earlier buckets that it holds.
void fill_spare_places(Dataset *dataset);

// Unshuffled, each bucket keeps the data set's order and batches come in the order of their first rows.
Sampler *sampler_create(Arena *arena, const Dataset *dataset, bool shuffle, int32_t seed);

int64_t rows_per_batch(const Dataset *dataset, int bucket);
int batches_per_epoch(const Dataset *dataset);

// Every epoch has as many indices, and a partial one uses the last of its own.
int64_t first_batch_of_epoch(const Dataset *dataset, int64_t epoch);
BatchRows sampler_batch(Sampler *sampler, int64_t index);
