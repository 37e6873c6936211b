// Deferred work. Nothing runs until the host waits for it, and then only what the wait depends on. Of two
// pieces that nothing orders, the one issued later runs first, so that a missing wait changes the result.
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/driver/driver.h"

static Work *work_numbered(const Queue *queue, WorkId id) {
  return &queue->work.items[id - queue->retired - 1];
}

WorkId queue_add(Queue *queue, Work work) {
  APPEND(current->arena, queue->work, work);
  return queue->retired + queue->work.count;
}

bool queue_is_done(const Queue *queue, WorkId id) {
  return id <= queue->retired || work_numbered(queue, id)->done;
}

WorkId queue_join(Queue *queue, WorkId left, WorkId right) {
  if (left == right || queue_is_done(queue, left)) return right;
  if (queue_is_done(queue, right)) return left;
  return queue_add(queue, (Work){.after = {left > right ? left : right, left > right ? right : left}});
}

// Visits `last` and all that it depends on, each after its dependencies, until a visit fails.
static CUresult visit_up_to(Queue *queue, WorkId last, CUresult (*visit)(Work *)) {
  if (queue_is_done(queue, last)) return CUDA_SUCCESS;
  WorkId *path = malloc(sizeof(WorkId) * queue->work.count);
  if (path == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
  int depth = 0;
  path[depth++] = last;
  CUresult result = CUDA_SUCCESS;
  while (depth > 0 && result == CUDA_SUCCESS) {
    Work *work = work_numbered(queue, path[depth - 1]);
    WorkId awaited = work->after[queue_is_done(queue, work->after[0])];
    if (!queue_is_done(queue, awaited)) {
      path[depth++] = awaited;
      continue;
    }
    result = visit(work);
    work->done = true;
    depth--;
  }
  free(path);
  return result;
}

static void rewind_graph(CUgraph graph) {
  for (int index = 0; index < graph->queue.work.count; index++) graph->queue.work.items[index].done = false;
}

static CUresult run_work(Work *work) {
  CUresult result = CUDA_SUCCESS;
  switch (work->kind) {
    case WORK_JOIN: break;
    case WORK_COPY: result = run_copy(work); break;
    case WORK_FILL: result = run_fill(work); break;
    case WORK_LAUNCH: result = run_launch(work); break;
    case WORK_COLLECTIVE: result = run_collective(work); break;
    case WORK_GRAPH:
      rewind_graph(work->graph);
      result = visit_up_to(&work->graph->queue, work->graph->last, run_work);
      break;
  }
  free(work->owned);
  work->owned = NULL;
  return result;
}

CUresult finish(WorkId id) {
  Queue *queue = &current->queue;
  current->sticky_error = visit_up_to(queue, id, run_work);
  int finished = 0;
  while (finished < queue->work.count && queue->work.items[finished].done) finished++;
  if (finished > 0) {
    queue->retired += finished;
    queue->work.count -= finished;
    memmove(queue->work.items, queue->work.items + finished, sizeof(Work) * queue->work.count);
  }
  return current->sticky_error;
}

CUresult finish_everything(void) {
  Queue *queue = &current->queue;
  for (WorkId id = queue->retired + queue->work.count; id > queue->retired; id--) TRY(finish(id));
  return CUDA_SUCCESS;
}

static CUresult skip_work(Work *work) {
  (void)work;
  return CUDA_SUCCESS;
}

bool reaches_all_work(CUgraph graph) {
  if (visit_up_to(&graph->queue, graph->last, skip_work) != CUDA_SUCCESS) return false;
  for (int index = 0; index < graph->queue.work.count; index++) {
    const Work *work = &graph->queue.work.items[index];
    if (work->kind != WORK_JOIN && !work->done) return false;
  }
  return true;
}
