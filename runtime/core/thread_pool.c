// A launch gives each thread a contiguous share of the tasks, the same one every time, so that a recurrent
// layer's weights stay in that thread's cache. A thread takes ranges from the front of its own share, then
// from the back of the others'. The caller waits for tasks and not for threads: one that is asleep or
// descheduled holds up only the range that it has already taken.
#include "runtime/core/thread_pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/core/host.h"

enum {
  LINE_BYTES = 128,  // Processors fetch cache lines in pairs.
  STACK_BYTES = 8 << 20,
  SPIN_NANOSECONDS = 20 * 1000,
  YIELD_NANOSECONDS = 500 * 1000,
};

// Where threads sleep. The lowest bit says that one does; the others count the rings.
typedef _Atomic uint32_t Bell;

typedef struct {
  // The tasks that nobody has taken, as begin << 32 | end. Whoever takes some may then read the launch beside
  // it, which cannot change before they are done. So a thread that is late for one launch just joins the
  // next.
  alignas(LINE_BYTES) _Atomic uint64_t share;
  StapesKernel kernel;
  void *const *arguments;
  int64_t first_task;

  alignas(LINE_BYTES) StapesPool *pool;
  void *scratch;
  pthread_t thread;
} Worker;

struct StapesPool {
  int thread_count, started_count;
  atomic_bool stopping;
  Bell work_bell, done_bell;
  alignas(LINE_BYTES) _Atomic int64_t unfinished;
  Worker workers[];  // The first is the caller.
};

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

// Call it after a sequentially consistent write or fence, or a thread on its way to sleep may miss the news.
static void ring(Bell *bell) {
  uint32_t state = atomic_load(bell);
  if (state % 2 == 1 && atomic_compare_exchange_strong(bell, &state, state + 1))
    syscall(SYS_futex, bell, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

// Spins, then offers the processor to other threads, then sleeps.
static inline void wait_until(bool (*ready)(Worker *), Worker *worker, Bell *bell) {
  for (int64_t start = 0;;) {
    for (int spin = 0; spin < 64; spin++) {
      if (ready(worker)) return;
      relax();
    }
    int64_t now = stapes_nanoseconds();
    if (start == 0) start = now;
    if (now - start > YIELD_NANOSECONDS) {
      uint32_t state = atomic_fetch_or(bell, 1) | 1;
      if (!ready(worker)) syscall(SYS_futex, bell, FUTEX_WAIT_PRIVATE, state, NULL, NULL, 0);
      start = 0;
    } else if (now - start > SPIN_NANOSECONDS) {
      sched_yield();
    }
  }
}

static uint64_t make_share(uint64_t begin, uint64_t end) { return begin << 32 | end; }

static bool is_called(Worker *worker) {
  uint64_t share = atomic_load(&worker->share);
  return share >> 32 != (uint32_t)share || atomic_load(&worker->pool->stopping);
}

static bool launch_is_done(Worker *worker) { return atomic_load(&worker->pool->unfinished) == 0; }

// Runs tasks from `owner`'s share until it is empty. Taking half of what is left each time makes for few,
// long ranges, and for short ones at the end, when the threads must finish together.
static void drain(Worker *self, Worker *owner) {
  int64_t finished = 0;
  uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed);
  while (share >> 32 != (uint32_t)share) {
    uint64_t begin = share >> 32, end = (uint32_t)share, count = (end - begin + 1) / 2;
    uint64_t rest = self == owner ? make_share(begin + count, end) : make_share(begin, end - count);
    if (!atomic_compare_exchange_weak(&owner->share, &share, rest)) continue;
    int64_t first = owner->first_task + (int64_t)(self == owner ? begin : end - count);
    owner->kernel(owner->arguments, first, first + (int64_t)count, self->scratch);
    finished += (int64_t)count;
    share = atomic_load_explicit(&owner->share, memory_order_relaxed);
  }
  StapesPool *pool = self->pool;
  if (finished > 0 && atomic_fetch_sub(&pool->unfinished, finished) == finished) ring(&pool->done_bell);
}

// Stops looking for tasks to steal once `moved_on` says that the launch is over.
static inline void take_part(Worker *self, bool (*moved_on)(Worker *)) {
  StapesPool *pool = self->pool;
  Worker *owner = self;
  do {
    drain(self, owner);
    if (++owner == pool->workers + pool->thread_count) owner = pool->workers;
  } while (owner != self && !moved_on(self));
}

static void *serve(void *argument) {
  Worker *self = argument;
  stapes_enter_kernel_mode();
  while (!atomic_load(&self->pool->stopping)) {
    take_part(self, is_called);
    wait_until(is_called, self, &self->pool->work_bell);
  }
  return NULL;
}

static void launch_part(StapesPool *pool, StapesKernel kernel, void *const *arguments, int64_t first_task,
                        uint32_t task_count, bool is_backwards) {
  atomic_store_explicit(&pool->unfinished, task_count, memory_order_relaxed);
  uint32_t threads = (uint32_t)pool->thread_count, least = task_count / threads, extra = task_count % threads;
  for (uint32_t index = 0, begin = 0; begin < task_count; index++) {
    Worker *worker = &pool->workers[index];
    uint32_t end = begin + least + (index < extra);
    worker->kernel = kernel;
    worker->arguments = arguments;
    worker->first_task = is_backwards ? -first_task - begin - end : first_task;
    atomic_store_explicit(&worker->share, make_share(begin, end), memory_order_release);
    begin = end;
  }
  atomic_thread_fence(memory_order_seq_cst);
  ring(&pool->work_bell);
  take_part(&pool->workers[0], launch_is_done);
  wait_until(launch_is_done, &pool->workers[0], &pool->done_bell);
}

static void launch(StapesPool *pool, StapesKernel kernel, void *const *arguments, int64_t task_count,
                   bool is_backwards) {
  if (task_count == 1 || (task_count > 1 && pool->thread_count == 1)) {
    int64_t first = is_backwards ? -task_count : 0;
    kernel(arguments, first, first + task_count, pool->workers[0].scratch);
    return;
  }
  for (int64_t first = 0; first < task_count; first += INT32_MAX)  // A share counts in 32 bits.
    launch_part(pool, kernel, arguments, first,
                (uint32_t)(task_count - first < INT32_MAX ? task_count - first : INT32_MAX), is_backwards);
}

void stapes_pool_launch(StapesPool *pool, StapesKernel kernel, void *const *arguments, int64_t task_count) {
  launch(pool, kernel, arguments, task_count, false);
}

void stapes_pool_launch_backwards(StapesPool *pool, StapesKernel kernel, void *const *arguments,
                                  int64_t task_count) {
  launch(pool, kernel, arguments, task_count, true);
}

// Workers block every signal, which leaves them all to the threads of the process's owner.
static StapesStatus start_workers(StapesPool *pool, StapesError *error) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int cause = 0;
  while (cause == 0 && pool->started_count < pool->thread_count) {
    Worker *worker = &pool->workers[pool->started_count];
    cause = pthread_create(&worker->thread, &attributes, serve, worker);
    if (cause == 0) pool->started_count++;
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (cause == 0) return STAPES_OK;
  return stapes_fail(error, STAPES_UNAVAILABLE, "cannot start %d threads: %s", pool->thread_count,
                     strerror(cause));
}

StapesStatus stapes_pool_create(int threads, size_t scratch_bytes, StapesPool **pool, StapesError *error) {
  *pool = NULL;
  size_t head_bytes = sizeof(StapesPool) + (size_t)threads * sizeof(Worker);
  size_t stride = (scratch_bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
  StapesPool *created = aligned_alloc(LINE_BYTES, head_bytes + (size_t)threads * stride);
  if (created == NULL)
    return stapes_fail(error, STAPES_OUT_OF_MEMORY, "no memory for %d threads with %zu bytes of scratch each",
                       threads, scratch_bytes);
  memset(created, 0, head_bytes);
  created->thread_count = threads;
  created->started_count = 1;
  for (int index = 0; index < threads; index++) {
    created->workers[index].pool = created;
    created->workers[index].scratch = (char *)created + head_bytes + (size_t)index * stride;
  }
  StapesStatus status = start_workers(created, error);
  if (status == STAPES_OK)
    *pool = created;
  else
    stapes_pool_destroy(created);
  return status;
}

void stapes_pool_destroy(StapesPool *pool) {
  if (pool == NULL) return;
  atomic_store(&pool->stopping, true);
  ring(&pool->work_bell);
  for (int index = 1; index < pool->started_count; index++) pthread_join(pool->workers[index].thread, NULL);
  free(pool);
}
