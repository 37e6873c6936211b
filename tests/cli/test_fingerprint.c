// A fingerprint holds between processors, whose code adds in other orders. Those that this machine is not are
// imitated: it runs their vector widths and tiles with its own instructions.
#include <math.h>
#include <stdlib.h>

#include "cli/check/compare.h"
#include "tests/support/compiled.h"
#include "tests/support/suite.h"

static Fingerprint fingerprint_on(const Invocation *invocation, const Spec *spec, const Target *target) {
  Fingerprint fingerprint = {.section =
                                 add_section(&(Lock){.arena = invocation->arena}, FINGERPRINT_SECTION)};
  assert_true(take_fingerprint(invocation, spec, runnable_form(invocation->arena, target), &fingerprint));
  return fingerprint;
}

static void differs_by_under_half_the_tolerance(void **state) {
  Arena *arena = arena_create();
  Invocation invocation = {.arena = arena, .diagnostics = &(Diagnostics){.stream = stderr}};
  APPEND(arena, invocation.arguments.operands, *state);
  const Spec *spec = load_spec(&invocation);
  assert_non_null(spec);
  Fingerprint own = fingerprint_on(&invocation, spec, fingerprint_target());
  CheckFlags strict = {.has_tolerance[TOLERANCE_OF_NUMBERS] = true};
  strict.tolerances[TOLERANCE_OF_NUMBERS] = allowed_share(&(CheckFlags){0}, TOLERANCE_OF_NUMBERS) / 2;
  int count = 0;
  const Target *targets = all_targets(&count);
  for (const Target *target = targets; target < targets + count; target++) {
    bool is_wanted = getenv("STAPES_ALL_TARGETS") != NULL || same_string(target->name, "aarch64");
    if (!is_wanted || target == fingerprint_target()) continue;
    Fingerprint other = fingerprint_on(&invocation, spec, target);
    Findings findings = {.arena = arena};
    compare_numbers(&findings, &strict, own.section, &other);
    if (findings.list.count > 0)
      fail_msg("%s: %s: %s", target->name, findings.list.items[0].subject, findings.list.items[0].change);
  }
  arena_destroy(arena);
}

int main(int count, char **words) {
  static const char *const models[] = {"jasper", "conformer_transducer", "contextnet", "deepspeech2",
                                       "rnnt",   "transformer_ctc"};
  Suite suite = suite_create();
  // Jasper has ReLUs and batch norms, which amplify rounding, and few kernels to compile.
  for (int index = 0; index < (getenv("STAPES_ALL_TARGETS") != NULL ? COUNT_OF(models) : 1); index++)
    add_test(&suite, models[index], differs_by_under_half_the_tolerance,
             format_string(suite.arena, "tests/locks/%s.yml", models[index]));
  return run_suite(&suite, count, words);
}
