// The `stapes` command. It exits with 0 on success, 1 on failure and 2 on a misuse.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bundle.h"
#include "cli/commands.h"

static bool run(const Invocation *invocation) {
  if (!check_processor_family(invocation) || !check_bundle(invocation) || !check_output(invocation))
    return false;
  switch (invocation->arguments.command) {
    case RUN_TRAIN: return run_train(invocation);
    case RUN_TEST: return run_test(invocation);
    case RUN_CHECK: return run_check(invocation);
    case RUN_IMPORT: return run_import(invocation);
    case RUN_EXPORT: return run_export(invocation);
    case RUN_VOCAB: return run_vocab(invocation);
    case RUN_DATA: return run_data(invocation);
    case RUN_OPT: return run_opt(invocation);
    case RUN_DOCTOR: return run_doctor(invocation);
    case RUN_COMPLETION: return run_completion(invocation);
    case RUN_MANUAL: return run_manual(invocation);
    case RUN_COMPILE:
    case RUN_PLAN: break;
  }
  return run_compile(invocation);
}

int main(int argc, char **argv) {
  Diagnostics diagnostics = {.stream = stderr};
  Invocation invocation = {.arena = arena_create(), .diagnostics = &diagnostics};
  int status = EXIT_SUCCESS;
  if (parse_arguments(invocation.arena, &diagnostics, argc, argv, &invocation.arguments, &status))
    status = run(&invocation) ? EXIT_SUCCESS : EXIT_FAILURE;
  if (fflush(stdout) != 0 || ferror(stdout)) {
    report_error(&diagnostics, NOWHERE, "cannot write to standard output: %s", strerror(errno));
    status = EXIT_FAILURE;
  }
  arena_destroy(invocation.arena);
  return status;
}
