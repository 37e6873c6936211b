// libFuzzer's entry points. It leaves arguments that start with two dashes alone, so --target=NAME is ours.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/targets.h"

static const FuzzTarget *target;
static FILE *messages;  // They are printed, so that their arguments are read.

int LLVMFuzzerInitialize(const int *count, char ***words) {
  static const char option[] = "--target=";
  for (int word = 1; word < *count; word++)
    for (int index = 0; index < fuzz_target_count && starts_with((*words)[word], option); index++)
      if (same_string((*words)[word] + strlen(option), fuzz_targets[index].name))
        target = &fuzz_targets[index];
  messages = fopen("/dev/null", "we");
  if (target != NULL) return 0;
  fprintf(stderr, "error: give %sNAME, with the name of a folder in tests/fuzz/corpus\n", option);
  exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  run_fuzz_target(target, bytes, length, messages);
  return 0;
}
