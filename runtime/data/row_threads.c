#include "runtime/data/row_threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/core/thread_pool.h"
#include "runtime/data/known_headers.h"

// There is one for each thread, and any may take it.
typedef struct {
  atomic_bool is_taken;
  KnownHeaders *headers;
  Arena *results;
} Shelf;

struct RowThreads {
  StapesPool *pool;  // NULL if the threads cannot be started.
  pthread_t caller;
  int count;
  Shelf shelves[];
};

typedef struct {
  RowThreads *threads;
  RowWork *work;
  void *context;
} Task;

RowThreads *start_row_threads(int count) {
  if (count <= 0) count = stapes_default_threads();
  size_t bytes = sizeof(RowThreads) + (size_t)count * sizeof(Shelf);
  RowThreads *threads = calloc(1, bytes);
  if (threads == NULL) exit_out_of_memory(bytes);
  threads->caller = pthread_self();
  threads->count = count;
  if (stapes_pool_create(count, 0, &threads->pool, NULL) != STAPES_OK) threads->pool = NULL;
  return threads;
}

static void drop_results(RowThreads *threads) {
  for (Shelf *shelf = threads->shelves; shelf < threads->shelves + threads->count; shelf++) {
    arena_destroy(shelf->results);
    shelf->results = NULL;
  }
}

void stop_row_threads(RowThreads *threads) {
  stapes_pool_destroy(threads->pool);
  drop_results(threads);
  for (int index = 0; index < threads->count; index++) free(threads->shelves[index].headers);
  free(threads);
}

static Shelf *take_shelf(RowThreads *threads) {
  for (int index = 0;; index = (index + 1) % threads->count) {
    Shelf *shelf = &threads->shelves[index];
    if (atomic_exchange(&shelf->is_taken, true)) continue;
    if (shelf->headers == NULL) shelf->headers = create_known_headers();
    if (shelf->results == NULL) shelf->results = arena_create();
    return shelf;
  }
}

static void work_on_rows(void *const *arguments, int64_t begin, int64_t end, void *unused) {
  (void)unused;
  const Task *task = arguments[0];
  // It costs nothing after the first time. The pool's own threads end with the work on rows.
  if (!pthread_equal(pthread_self(), task->threads->caller)) open_files_apart();
  Shelf *shelf = take_shelf(task->threads);
  RowTools tools = {.results = shelf->results, .opener.headers = shelf->headers};
  while (begin < end) {
    tools.arena = arena_create();
    for (int done = 0; done < ROWS_PER_SCRATCH && begin < end; done++)
      task->work(task->context, (int)begin++, &tools);
    arena_destroy(tools.arena);
  }
  close_opener(&tools.opener);
  atomic_store(&shelf->is_taken, false);
}

void for_each_row(RowThreads *threads, int row_count, RowWork *work, void *context) {
  drop_results(threads);
  void *arguments[] = {&(Task){threads, work, context}};
  if (threads->pool != NULL)
    stapes_pool_launch(threads->pool, work_on_rows, arguments, row_count);
  else
    work_on_rows(arguments, 0, row_count, NULL);
}
