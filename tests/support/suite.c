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

int run_suite(Suite *suite, int argument_count, char **arguments) {
  if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
  int failures =
      _cmocka_run_group_tests(arguments[0], suite->tests.items, (size_t)suite->tests.count, NULL, NULL);
  arena_destroy(suite->arena);
  return failures != 0;
}
