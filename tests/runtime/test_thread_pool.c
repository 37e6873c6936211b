#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "runtime/core/thread_pool.h"
#include "tests/runtime/support.h"

enum { SCRATCH_BYTES = 100, MOST_TASKS = 300 };

static StapesPool *create_pool(int threads) {
  StapesPool *pool = NULL;
  assert_int_equal(stapes_pool_create(threads, SCRATCH_BYTES, &pool, NULL), STAPES_OK);
  return pool;
}

// Plain writes: the pool must order them between launches. They pass through the scratch, which is the
// thread's own.
static void count_visits(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  int *visits = arguments[0];
  volatile int *last_word = (int *)((char *)scratch + SCRATCH_BYTES) - 1;
  for (int64_t number = begin; number < end; number++) {
    int64_t task = number < 0 ? -1 - number : number;
    *last_word = visits[task];
    visits[task] = *last_word + ((uintptr_t)scratch % 64 == 0);
  }
}

static void every_task_runs_once(void **state) {
  (void)state;
  for (int threads = 1; threads <= 9; threads += 1 + threads / 3) {
    StapesPool *pool = create_pool(threads);
    int visits[MOST_TASKS] = {0}, expected[MOST_TASKS] = {0};
    for (int launch = 0; launch < 20000; launch++) {
      int count = launch * 7 % (launch % 3 == 0 ? MOST_TASKS : 12);
      if (launch % 5000 == 0) usleep(3000);  // Lets the workers fall asleep.
      (launch % 5 < 2 ? stapes_pool_launch_backwards : stapes_pool_launch)(pool, count_visits,
                                                                           (void *[]){visits}, count);
      for (int task = 0; task < count; task++) expected[task]++;
      assert_memory_equal(visits, expected, (size_t)count * sizeof(int));
    }
    assert_memory_equal(visits, expected, sizeof visits);
    stapes_pool_destroy(pool);
  }
}

// Task `arguments[1]` does not end until `arguments[2]` others have.
static void hold_one_task(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  atomic_int *finished = arguments[0];
  for (int64_t task = begin; task < end; task++) {
    while (task == *(int *)arguments[1] && *finished < *(int *)arguments[2]) sched_yield();
    (*finished)++;
  }
}

// Of 8 tasks, each of 2 threads starts on 4 and takes at most 2 at once. So the other 6 need no help from a
// thread that is held up, whether it is the caller or a worker, asleep or not.
static void a_stalled_thread_is_robbed(void **state) {
  (void)state;
  StapesPool *pool = create_pool(2);
  for (int held = 0; held < 8; held++) {
    atomic_int finished = 0;
    if (held % 2 == 0) usleep(3000);
    stapes_pool_launch(pool, hold_one_task, (void *[]){&finished, &held, &(int){6}}, 8);
    assert_int_equal(finished, 8);
  }
  stapes_pool_destroy(pool);
}

// Each thread notes its first task, and waits for the others to have theirs.
static void note_first_task(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)end, (void)scratch;
  atomic_int *arrived = arguments[0];
  if (*arrived == 2) return;
  ((int64_t *)arguments[1])[gettid() != getpid()] = begin;
  for ((*arrived)++; *arrived < 2;) sched_yield();
}

static void going_backwards_a_thread_begins_at_the_end_of_its_share(void **state) {
  (void)state;
  StapesPool *pool = create_pool(2);
  atomic_int arrived = 0;
  int64_t firsts[2] = {0};
  stapes_pool_launch_backwards(pool, note_first_task, (void *[]){&arrived, firsts}, 9);
  assert_int_equal(-1 - firsts[0], 4);
  assert_int_equal(-1 - firsts[1], 8);
  stapes_pool_destroy(pool);
}

static void add_ranges(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  *(_Atomic uint64_t *)arguments[0] += (uint64_t)end * (uint64_t)end - (uint64_t)begin * (uint64_t)begin;
}

static void tasks_may_outnumber_32_bits(void **state) {
  (void)state;
  StapesPool *pool = create_pool(3);
  _Atomic uint64_t sum = 0;
  uint64_t count = 10000000019;
  stapes_pool_launch(pool, add_ranges, (void *[]){&sum}, (int64_t)count);
  assert_int_equal(sum, count * count);
  stapes_pool_destroy(pool);
}

static void default_threads_follow_affinity(void **state) {
  (void)state;
  cpu_set_t before, one;
  assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
  assert_in_range(stapes_default_threads(), 1, CPU_COUNT(&before));
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  assert_int_equal(stapes_default_threads(), 1);
  assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_task_runs_once), cmocka_unit_test(a_stalled_thread_is_robbed),
      cmocka_unit_test(going_backwards_a_thread_begins_at_the_end_of_its_share),
      cmocka_unit_test(tasks_may_outnumber_32_bits), cmocka_unit_test(default_threads_follow_affinity)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
