// What the frontend's tests share: an arena, a scratch folder and captured diagnostics.
#pragma once

// cmocka.h needs these first.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
// clang-format off
#include <cmocka.h>
// clang-format on

#include "frontend/config.h"

typedef struct {
  Arena *arena;
  const char *shared;  // The folder of outside test data, which may not exist.
  Diagnostics diagnostics;
} Fixture;

// While a test runs, its working directory is an empty folder of its own.
extern Fixture fixture;
int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define TEST(function) cmocka_unit_test_setup_teardown(function, fixture_set_up, fixture_tear_down)

#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
int count_strings(const char *const *strings);

void save(const char *path, const char *text);

// Either list may be NULL.
Spec *load(const char *path, const char *const *variables, const char *const *overrides);

// The messages since the last call.
const char *take_messages(void);
void assert_contains(const char *text, const char *part);

// A path in the shared folder. Without that folder the test is skipped or, in CI, fails.
const char *shared_path(const char *path);
