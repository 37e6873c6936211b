// cmocka, with lists of tests that are made at run time.
#pragma once

// cmocka needs these first.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
// clang-format off
#include <cmocka.h>
// clang-format on

#include "base/text.h"

typedef struct {
  Arena *arena;
  LIST(struct CMUnitTest) tests;
} Suite;

Suite suite_create(void);
// The test gets `context` as *state.
void add_test(Suite *suite, const char *name, CMUnitTestFunction test, const void *context);
#define ADD_TEST(suite, test) add_test(suite, #test, test, NULL)

// A test for each seed of $STAPES_SEEDS (as in "7" or "100-999"), or else for the first `count`. The test
// gets a pointer to its uint64_t seed.
void add_seeded_tests(Suite *suite, const char *name, CMUnitTestFunction test, int count);

// Runs those that match the pattern in the first argument, or all. Returns the exit status.
int run_suite(Suite *suite, int argument_count, char **arguments);

const char *running_test_name(void);

#define assert_contains(text, part)                                                \
  do {                                                                             \
    if (strstr(text, part) == NULL) fail_msg("\"%s\" is not in:\n%s", part, text); \
  } while (0)
