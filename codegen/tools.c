#include "codegen/tools.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int run_with(const char *const *command, const posix_spawn_file_actions_t *actions) {
  pid_t child = 0;
  int status = 0, cause = posix_spawnp(&child, command[0], actions, NULL, (char *const *)command, environ);
  if (cause != 0) return cause;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR) return errno;
  return WIFEXITED(status) && WEXITSTATUS(status) == 0 ? 0 : -1;
}

int run_tool(const char *const *command) { return run_with(command, NULL); }

int run_tool_quietly(Arena *arena, const char *const *command, const char **output) {
  enum { MOST_OUTPUT_BYTES = 4096 };
  char *bytes = arena_allocate(arena, MOST_OUTPUT_BYTES + 1);
  *output = bytes;
  int file = memfd_create("output", MFD_CLOEXEC);
  if (file < 0) return errno;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, file, STDERR_FILENO);
  int cause = run_with(command, &actions);
  posix_spawn_file_actions_destroy(&actions);
  if (pread(file, bytes, MOST_OUTPUT_BYTES, 0) < 0) cause = errno;
  close(file);
  return cause;
}

const char *find_ptxas(Arena *arena) {
  const char *named = getenv("STAPES_PTXAS"), *path = getenv("PATH"), *toolkit = getenv("CUDA_HOME");
  if (named != NULL) return *named != '\0' ? named : NULL;
  char *folders = format_string(arena, "%s:%s/bin", path != NULL ? path : "",
                                toolkit != NULL ? toolkit : "/usr/local/cuda"),
       *rest = NULL;
  for (const char *folder = strtok_r(folders, ":", &rest); folder != NULL;
       folder = strtok_r(NULL, ":", &rest)) {
    const char *candidate = format_string(arena, "%s/ptxas", folder);
    if (access(candidate, X_OK) == 0) return candidate;
  }
  return NULL;
}

const char *temporary_folder(void) {
  const char *named = getenv("TMPDIR");
  return named != NULL && *named == '/' ? named : "/tmp";
}

const char *cross_packages(const Target *host) {
  return starts_with(host->triple, "aarch64") ? "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
                                              : "gcc-x86-64-linux-gnu libc6-dev-amd64-cross";
}
