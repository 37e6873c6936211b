// Gives the runtime the stand-in CUDA driver, and watches what it asks of it. The linker sends the runtime's
// calls of dlopen and dlsym here.
#pragma once

#include "tests/runtime/support.h"

typedef struct {
  const char *library;         // Opened in place of libcuda.so.1.
  const char *missing_symbol;  // May be NULL.

  int waits, captures, allocations;
  int side_uploads;     // Those on another stream than the one that graphs run on.
  const char *modules;  // How each image that was offered begins, after any ELF magic.
} DriverSpy;

extern DriverSpy spy;

// A scratch test that starts with a fresh spy, and the stand-in's default machine.
#define GPU_TEST(test) cmocka_unit_test_setup_teardown(test, enter_gpu_scratch, leave_scratch)
int enter_gpu_scratch(void **state);
