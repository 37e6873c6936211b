#include "tests/support/cuda_cases.h"

#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"

enum { RANDOM_GRAPHS = 60 };

// Cards before sm_80 have neither asynchronous copies nor these tensor cores.
const CudaKind cuda_kinds[CUDA_KIND_COUNT] = {{"sm_80", PRECISION_F32, 3},
                                              {"sm_80", PRECISION_TF32, 5},
                                              {"sm_80", PRECISION_BF16, 3},
                                              {"sm_61", PRECISION_F32, 7}};

Sketch *sketch_of_cuda_case(const CudaCase *test) {
  Sketch *sketch =
      test->op_case != NULL ? sketch_of_case(test->op_case) : random_sketch(test->seed, test->seed % 2 == 1);
  sketch->precision = test->precision;
  return sketch;
}

void add_cuda_tests(Suite *suite, CMUnitTestFunction test, bool adds_all) {
  Suite graphs = {.arena = suite->arena};
  add_op_case_tests(&graphs, "case", test);
  add_case_tests(&graphs, "large", test, large_op_cases);
  int first_random = graphs.tests.count, counts[CUDA_KIND_COUNT] = {0};
  add_seeded_tests(&graphs, "random", test, RANDOM_GRAPHS);
  for (int index = 0; index < graphs.tests.count; index++) {
    const struct CMUnitTest *graph = &graphs.tests.items[index];
    CudaCase cuda = index < first_random ? (CudaCase){.op_case = graph->initial_state}
                                         : (CudaCase){.seed = *(uint64_t *)graph->initial_state};
    Sketch *sketch = sketch_of_cuda_case(&cuda);
    int kind_count = has_matrix_product(sketch) ? CUDA_KIND_COUNT : 1;
    sketch_destroy(sketch);
    for (int kind = 0; kind < kind_count; kind++) {
      if ((counts[kind]++ + kind) % cuda_kinds[kind].share != 0 && !adds_all) continue;
      cuda.target = find_target(cuda_kinds[kind].architecture);
      cuda.precision = cuda_kinds[kind].precision;
      add_test(suite,
               format_string(suite->arena, "%s/%s/%s", cuda.target->name, precision_name(cuda.precision),
                             graph->name),
               test, arena_copy(suite->arena, &cuda, sizeof cuda));
    }
  }
}
