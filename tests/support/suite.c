#include "tests/support/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

Suite suite_create(void) { return (Suite){.arena = arena_create()}; }

void add_test(Suite *suite, const char *name, CMUnitTestFunction test, const void *context) {
  APPEND(suite->arena, suite->tests,
         (struct CMUnitTest){.name = name, .test_func = test, .initial_state = (void *)context});
}

void add_seeded_tests(Suite *suite, const char *name, CMUnitTestFunction test, int count) {
  uint64_t first = 0, last = (uint64_t)count - 1;
  const char *range = getenv("STAPES_SEEDS");
  if (range != NULL) {
    char *end = NULL;
    first = strtoull(range, &end, 10);
    last = *end == '-' ? strtoull(end + 1, &end, 10) : first;
    if (end == range || *end != '\0' || last < first) {
      (void)fprintf(stderr, "error: STAPES_SEEDS must be like 7 or 100-999, not \"%s\"\n", range);
      exit(2);
    }
  }
  for (uint64_t seed = first; seed <= last; seed++)
    add_test(suite, format_string(suite->arena, "%s/seed=%" PRIu64, name, seed), test,
             arena_copy(suite->arena, &seed, sizeof seed));
}

static const char *running_name;

const char *running_test_name(void) { return running_name; }

static void run_named_test(void **state) {
  struct CMUnitTest *test = *state;
  running_name = test->name;
  test->test_func(&test->initial_state);
}

int run_suite(Suite *suite, int argument_count, char **arguments) {
  if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
  Suite named = {.arena = suite->arena};
  for (int index = 0; index < suite->tests.count; index++)
    add_test(&named, suite->tests.items[index].name, run_named_test, &suite->tests.items[index]);
  int failures =
      _cmocka_run_group_tests(arguments[0], named.tests.items, (size_t)named.tests.count, NULL, NULL);
  arena_destroy(suite->arena);
  return failures != 0;
}
