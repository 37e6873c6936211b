// A sanitized test takes up to ten times as long, so the dearest programs then run only one case in every
// few. STAPES_EVERY_CASE has them run all. The linker sends each program's list of cases here.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "tests/runtime/support.h"

// Primes, lest a stride fall in step with a list's own pattern.
static const struct {
  const char *program;
  size_t stride;
} shares[] = {{"test_codegen_attention", 13}, {"test_codegen_generated_code", 5},
              {"test_codegen_cuda_code", 5},  {"test_codegen_cuda_schedules", 5},
              {"test_codegen_recurrence", 7}, {"test_passes_gradients", 3},
              {"test_passes_pipeline", 3},    {"models_streaming", 5},
              {"models_options", 3},          {"models_upstream", 11}};

typedef int RunGroup(const char *group, const struct CMUnitTest *tests, size_t count, CMFixtureFunction setup,
                     CMFixtureFunction teardown);
RunGroup run_whole_group __asm__("__real__cmocka_run_group_tests");
RunGroup run_share_of_group __asm__("__wrap__cmocka_run_group_tests");

static size_t stride_of_this_program(void) {
  for (int index = 0; index < COUNT_OF(shares) && getenv("STAPES_EVERY_CASE") == NULL; index++)
    if (strcmp(shares[index].program, program_invocation_short_name) == 0) return shares[index].stride;
  return 1;
}

int run_share_of_group(const char *group, const struct CMUnitTest *tests, size_t count,
                       CMFixtureFunction setup, CMFixtureFunction teardown) {
  struct CMUnitTest share[count + 1];
  size_t kept = 0;
  for (size_t index = 0; index < count; index += stride_of_this_program()) share[kept++] = tests[index];
  return run_whole_group(group, share, kept, setup, teardown);
}
