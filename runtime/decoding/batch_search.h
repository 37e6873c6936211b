// The recognizer's search, on each row of a batch in turn. Calls that fail have reported why.
#pragma once

#include "runtime/recognizer/recognizer.h"

typedef struct BatchSearch BatchSearch;

// NULL after an error. Close it before its arena.
BatchSearch *open_batch_search(Recognizer *recognizer, Arena *arena);
void close_batch_search(BatchSearch *search);

// Each row's best labels, from the frames of the `decode` that has just run. NULL after an error.
const Labels *search_batch(BatchSearch *search, Arena *arena, const StapesEntry *decode, int row_count);
