// PTX under the stand-in driver against the interpreter: each op's cases, large shapes and random graphs. A
// test is named as in "sm_80/bf16/case/dot/3".
#include <stdlib.h>

#include "tests/support/cuda_cases.h"

static void check_case(void **state) {
  const CudaCase *test = *state;
  Sketch *sketch = sketch_of_cuda_case(test);
  check_generated_code(sketch, test->target);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  bool runs_all = getenv("STAPES_ALL_TARGETS") != NULL || argument_count > 1;
  add_cuda_tests(&suite, check_case, runs_all);
  return run_suite(&suite, argument_count, arguments);
}
