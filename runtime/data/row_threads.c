#include "runtime/data/row_threads.h"

#include "runtime/core/thread_pool.h"

typedef struct {
  RowWork *work;
  void *context;
} Task;

RowThreads *start_row_threads(int count) {
  StapesPool *pool = NULL;
  return stapes_pool_create(count > 0 ? count : stapes_default_threads(), 0, &pool, NULL) == STAPES_OK ? pool
                                                                                                       : NULL;
}

void stop_row_threads(RowThreads *threads) { stapes_pool_destroy(threads); }

static void work_on_rows(void *const *arguments, int64_t begin, int64_t end, void *unused) {
  (void)unused;
  const Task *task = arguments[0];
  RowTools tools = {0};
  while (begin < end) {
    tools.arena = arena_create();
    for (int done = 0; done < ROWS_PER_SCRATCH && begin < end; done++)
      task->work(task->context, (int)begin++, &tools);
    arena_destroy(tools.arena);
  }
  close_opener(&tools.opener);
}

void for_each_row(RowThreads *threads, int row_count, RowWork *work, void *context) {
  void *arguments[] = {&(Task){work, context}};
  if (threads != NULL)
    stapes_pool_launch(threads, work_on_rows, arguments, row_count);
  else
    work_on_rows(arguments, 0, row_count, NULL);
}
