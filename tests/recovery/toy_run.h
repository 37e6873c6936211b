// The toy program on a corpus, m.tsv, whose epoch has four steps.
#pragma once

#include "tests/runtime/toy_program.h"

#define TOY_TEST(test) cmocka_unit_test_setup_teardown(test, enter_toy_corpus, leave_scratch)
int enter_toy_corpus(void **state);

// `more_settings` has ' for ", and ` for a quote within a string.
void use_toy(ToyOptions options);

// Gives the exit status, and leaves the messages in `toy_messages`.
int run_toy(const char *format, ...) PRINTF_LIKE(1);
extern const char *toy_messages;

#define assert_says(status, message, ...)           \
  do {                                              \
    assert_int_equal(run_toy(__VA_ARGS__), status); \
    assert_contains(toy_messages, message);         \
  } while (0)
