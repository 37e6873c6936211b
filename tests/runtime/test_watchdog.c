#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/replicas/watchdog.h"
#include "tests/runtime/support.h"

// In a profile, NCCL's calls are waits within the step's.
static void wait_twice_over(FILE *messages) {
  Watchdog watchdog;
  if (!watchdog_start(&watchdog, 3, 1, &(Diagnostics){.stream = messages})) return;
  begin_wait(&watchdog, "in a step");
  for (int round = 0; round < 100; round++) {
    begin_wait_to_connect(&watchdog, "to connect");
    usleep(100000);
    end_wait(&watchdog);
  }
}

static void a_wait_within_another_keeps_the_outer_limit(void **state) {
  (void)state;
  FILE *messages = tmpfile();
  pid_t child = fork();
  if (child == 0) {
    wait_twice_over(messages);
    _exit(0);
  }
  int status = 0;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(WEXITSTATUS(status), 1);
  char line[512] = "";
  rewind(messages);
  assert_non_null(fgets(line, sizeof line, messages));
  assert_non_null(strstr(line, "has waited 1 s for the other replicas in a step"));
  fclose(messages);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_wait_within_another_keeps_the_outer_limit)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
