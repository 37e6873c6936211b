#include "tests/support/emulator.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/core/stapes.h"

bool can_emulate(const Target *target) { return HAS_EMULATOR && same_string(target->name, "aarch64"); }

const char *link_for_emulator(Sketch *sketch, const Program *program) {
  static int count = 0;
  const char *path = format_string(sketch->arena, "%s/program-%d-%d", EMULATED_RUNTIME, getpid(), count++);
  setenv("CROSS_CC", CROSS_COMPILER, true);
  if (!link_executable(sketch->arena, &sketch->diagnostics, program, EMULATED_RUNTIME, path))
    fail_sketch(sketch, "the program for %s did not link", program->target->name);
  return path;
}

void run_in_emulator(Sketch *sketch, const char *executable, const StapesHeader *image,
                     const StapesEntry *entry, int count, char *memories) {
  Arena *arena = sketch->arena;
  const char *file = format_string(arena, "%s.memory", executable);
  const char *entry_index = format_string(arena, "%td", entry - STAPES_TABLE(image, StapesEntry, entries));
  const char *command[] = {
      EMULATOR, "-L", CROSS_ROOT, executable, entry_index, format_string(arena, "%d", count), file, NULL};
  pid_t child = 0;
  int status = -1;
  if (write_file(arena, file, memories, (size_t)(count * image->arena_bytes)) &&
      posix_spawn(&child, EMULATOR, NULL, NULL, (char *const *)command, environ) == 0)
    waitpid(child, &status, 0);
  const char *changed = read_file(arena, file, NULL);
  unlink(file);
  if (status != 0 || changed == NULL) fail_sketch(sketch, "%s ended with the status %d", EMULATOR, status);
  memcpy(memories, changed, (size_t)(count * image->arena_bytes));
}
