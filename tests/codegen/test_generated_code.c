// Generated code against the interpreter: each op's cases, random graphs, and shapes that cross the edges of
// the kernels' blocks. The native target runs them all, and the others a share: in their own instructions
// where this machine runs or emulates those, and otherwise with their vector widths and tile shapes.
// That share runs in bf16 too.
#include <stdlib.h>

#include "tests/support/compiled.h"
#include "tests/support/emulator.h"
#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"

// $STAPES_ALL_TARGETS gives every target every test.
enum { SHARE_OF_OTHER_TARGETS = 4 };

static void check_on_targets(Sketch *sketch, bool crosses_blocks) {
  int count = 0;
  const Target *targets = all_targets(&count), *native = find_target(NULL);
  bool tries_all = one_in(sketch, SHARE_OF_OTHER_TARGETS) || getenv("STAPES_ALL_TARGETS") != NULL;
  check_generated_code(sketch, native);
  for (const Target *target = targets; target < targets + count; target++) {
    if (target == native) continue;
    if (tries_all && (can_run(target) || can_emulate(target)))
      check_generated_code(sketch, target);
    else if (tries_all || crosses_blocks)
      check_schedules(sketch, target);
  }
  sketch->precision = PRECISION_BF16;
  if ((tries_all || crosses_blocks) && has_matrix_product(sketch)) check_generated_code(sketch, native);
  sketch_destroy(sketch);
}

static void check_case(void **state) { check_on_targets(sketch_of_case(*state), false); }
static void check_large_case(void **state) { check_on_targets(sketch_of_case(*state), true); }

static void check_random_graph(void **state) {
  uint64_t seed = *(uint64_t *)*state;
  check_on_targets(random_sketch(seed, seed % 2 == 1), false);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  add_op_case_tests(&suite, "case", check_case);
  add_case_tests(&suite, "large", check_large_case, large_op_cases);
  add_seeded_tests(&suite, "random", check_random_graph, 60);
  return run_suite(&suite, argument_count, arguments);
}
