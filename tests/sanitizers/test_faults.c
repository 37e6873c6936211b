// Each sanitizer stops a fault of its kind, and with a status that no test takes for a refusal of bad input.
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/runtime/support.h"

enum { STATUS_OF_A_FINDING = 99 };  // scripts/sanitize sets it.

static volatile int number = 1;

static void overrun_within_an_arena(void) {
  Arena *arena = arena_create();
  char *first = arena_allocate(arena, 1);
  arena_allocate(arena, 1);
  first[number] = 1;
  arena_destroy(arena);
}

static void leak_arenas(void) {
  for (int index = 0; index < 10; index++) arena_create();
}

static void overflow(void) { number += INT_MAX; }

static void *add_one(void *unused) {
  number += 1;
  return unused;
}

static void race(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, add_one, NULL) != 0) return;
  usleep(20000);
  add_one(NULL);
  pthread_join(thread, NULL);
}

typedef struct {
  const char *sanitizer;
  void (*commit)(void);
  const char *report;
} Fault;

static const Fault faults[] = {{"address", overrun_within_an_arena, "use-after-poison"},
                               {"address", leak_arenas, "detected memory leaks"},
                               {"undefined", overflow, "signed integer overflow"},
                               {"thread", race, "data race"}};

static void faults_are_found(void **state) {
  (void)state;
  for (const Fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
    if (strstr(SANITIZERS, fault->sanitizer) == NULL) continue;
    FILE *messages = tmpfile();
    assert_non_null(messages);
    fflush(NULL);
    if (fork() == 0) {
      dup2(fileno(messages), STDERR_FILENO);
      fault->commit();
      exit(0);
    }
    int status = 0;
    wait(&status);
    char report[1024] = "";
    assert_true(pread(fileno(messages), report, sizeof report - 1, 0) > 0);
    fclose(messages);
    assert_non_null(strstr(report, fault->report));
    assert_int_equal(WEXITSTATUS(status), STATUS_OF_A_FINDING);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(faults_are_found)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
