// The op cases, large cases and random graphs, for each kind of GPU code.
#pragma once

#include "tests/support/compiled.h"
#include "tests/support/suite.h"

typedef struct {
  const char *architecture;
  Precision precision;
  int share;  // One graph in so many.
} CudaKind;

enum { CUDA_KIND_COUNT = 4 };
extern const CudaKind cuda_kinds[CUDA_KIND_COUNT];

typedef struct {
  const Target *target;
  Precision precision;
  const void *op_case;  // For sketch_of_case, or NULL for a random graph.
  uint64_t seed;
} CudaCase;

// The test gets a CudaCase. Only graphs with a product are tried in anything but f32 for sm_80. Unless
// `adds_all`, each kind of code gets a share of its graphs.
void add_cuda_tests(Suite *suite, CMUnitTestFunction test, bool adds_all);
Sketch *sketch_of_cuda_case(const CudaCase *test);
