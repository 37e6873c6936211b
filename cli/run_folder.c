#include "cli/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/files.h"
#include "cli/checkpoint_fit.h"
#include "runtime/replicas/launch.h"

// A run locks both the folder and that file. The replicas of one job are all here at once.
static bool is_in_use(Arena *arena, const char *folder, int *lock) {
  *lock = open(join_path(arena, folder, ".lock"), O_RDWR | O_CLOEXEC);
  if (*lock < 0) *lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  int kind = find_job_launch().count == 1 ? LOCK_EX : LOCK_SH;
  return *lock >= 0 && flock(*lock, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool check_run_folder(const Invocation *invocation, const Spec *spec, const char *folder, int *lock) {
  Arena *arena = invocation->arena;
  if (is_in_use(arena, folder, lock))
    return report_error(invocation->diagnostics, (Location){folder, 0},
                        "another run is training into this folder");
  return invocation->arguments.run.clean ||
         check_resumable(invocation, spec, join_path(arena, folder, "last.safetensors"));
}
