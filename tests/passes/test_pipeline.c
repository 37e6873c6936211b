// The passes change no real element: the interpreter after them against the interpreter before.
#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"
#include "tests/support/runs.h"

static void check_case(void **state) {
  Sketch *sketch = sketch_of_case(*state);
  check_passes(sketch);
  sketch_destroy(sketch);
}

static void check_random_graph(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  Sketch *sketch = random_sketch(seed, seed % 2 == 1);
  check_passes(sketch);
  sketch_destroy(sketch);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  add_op_case_tests(&suite, "case", check_case);
  add_seeded_tests(&suite, "random", check_random_graph, 400);
  return run_suite(&suite, argument_count, arguments);
}
