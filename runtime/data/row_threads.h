// Shares work on many rows among the cores.
#pragma once

#include "base/arena.h"
#include "runtime/data/file_opener.h"

// So that one block of an arena serves them.
enum { ROWS_PER_SCRATCH = 128 };

typedef struct RowThreads RowThreads;

// 0 is all that the process may use. If no thread can be started, the caller's does all. Only that thread may
// hand out work, and the others do not see the files that it opens after the first.
RowThreads *start_row_threads(int count);
void stop_row_threads(RowThreads *threads);

// A thread's own.
typedef struct {
  Arena *arena;    // What a row takes from it does not outlast the call.
  Arena *results;  // This lasts until the next `for_each_row`.
  FileOpener opener;
} RowTools;

typedef void RowWork(void *context, int index, RowTools *tools);

void for_each_row(RowThreads *threads, int row_count, RowWork *work, void *context);
