// Decodes batches ahead of the step, on a thread that sleeps while it is far enough ahead.
#pragma once

#include "runtime/data/sampler.h"

// This replica's rows of a batch, shaped for the bucket. Padding and filler rows hold zeros.
typedef struct {
  int bucket;
  int32_t row_count;
  int *rows;  // Indices of utterances.
  float *audio;
  int32_t *sample_counts, *labels, *label_counts;

  // Of the whole batch.
  int32_t first_row;  // Where `rows` lies in `all_rows`.
  int *all_rows, all_row_count;
  double audio_seconds;
} LoadedBatch;

typedef struct Loader Loader;

// The memory for batches that a loader holds.
int64_t loader_bytes(const ProgramSettings *settings);

// Loads the batches [first, end) of the stream, sharing each one's rows among `threads`. NULL after an error.
Loader *loader_start(const Dataset *dataset, bool shuffle, int32_t seed, int64_t first, int64_t end,
                     int threads, Diagnostics *diagnostics);
void loader_stop(Loader *loader);

// What the input has cost so far: the processor time spent on decoding, and the time that the caller waited.
typedef struct {
  double decoding_seconds, waiting_seconds;
} InputCost;

InputCost loader_cost(const Loader *loader);

// The next batch, valid until the next call. NULL after an error.
const LoadedBatch *loader_next(Loader *loader, Diagnostics *diagnostics);

// Waits for the batch that loader_next will give. NULL if there is none, or if that call will fail.
const LoadedBatch *loader_peek(Loader *loader);
