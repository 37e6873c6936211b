// A search, on each row of a batch in turn. Calls that fail have reported why.
#pragma once

#include "runtime/recognizer/recognizer.h"

typedef struct BatchSearch BatchSearch;

// NULL after an error. Close it before its arena.
BatchSearch *open_batch_search(Recognizer *recognizer, Arena *arena, SearchOptions options);
void close_batch_search(BatchSearch *search);

typedef struct {
  float *frames;
  int32_t *counts;
  int64_t row_size;
  int row_count;
} BatchFrames;

// From the entry point that has just run.
bool read_batch_frames(Recognizer *recognizer, Arena *arena, const StapesEntry *entry, int row_count,
                       BatchFrames *batch);

// Each row's best labels. NULL after an error.
const Labels *search_batch(BatchSearch *search, Arena *arena, BatchFrames batch);
