#include "cli/shared_program.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/replicas/launch.h"

// A process that comes too late to see the change compiles again, from the cache, as do all where the file
// system has no locks. That only costs time, since a program is renamed into place.
bool compile_once(const Invocation *invocation, const Spec *spec, HeldMessages *held) {
  if (find_job_launch().count == 1) return compile_spec(invocation, spec);
  Arena *arena = invocation->arena;
  const char *program = invocation->arguments.output;
  struct stat before = {0}, after = {0};
  stat(program, &before);
  int lock =
      open(join_path(arena, folder_of(arena, program), ".program.lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock >= 0) flock(lock, LOCK_EX);
  bool is_ready = stat(program, &after) == 0 && after.st_ino != before.st_ino;
  if (!is_ready) {
    release_messages(held);
    is_ready = compile_spec(invocation, spec);
  }
  if (lock >= 0) close(lock);
  return is_ready;
}
