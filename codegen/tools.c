#include "codegen/tools.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int run_tool(const char *const *command) {
  pid_t child = 0;
  int status = 0, cause = posix_spawnp(&child, command[0], NULL, NULL, (char *const *)command, environ);
  if (cause != 0) return cause;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR) return errno;
  return WIFEXITED(status) && WEXITSTATUS(status) == 0 ? 0 : -1;
}
