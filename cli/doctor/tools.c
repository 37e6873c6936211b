#include "codegen/tools.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/compile.h"
#include "cli/doctor/checks.h"
#include "codegen/link.h"

// The first line of `text` that has `part`, or else its first.
static const char *line_with(Arena *arena, const char *text, const char *part) {
  const char *start = strstr(text, part);
  if (start == NULL) start = text;
  while (start > text && start[-1] != '\n') start--;
  return copy_string(arena, start, strcspn(start, "\n"));
}

// Either way, `detail` says what happened.
static bool tells_version(Arena *arena, ToolWords command, const char *part, const char **detail) {
  APPEND(arena, command, "--version");
  APPEND(arena, command, NULL);
  const char *output = "";
  int cause = run_tool_quietly(arena, command.items, &output);
  *detail = cause > 0 ? format_string(arena, "cannot run '%s': %s", command.items[0], strerror(cause))
                      : format_string(arena, "%s%s: %s", command.items[0], cause < 0 ? " failed" : "",
                                      line_with(arena, output, part));
  return cause == 0;
}

// NULL if nothing is.
static const char *wrong_with_runtime(Arena *arena, const char *folder) {
  Capture capture;
  Linker linker = {arena, .diagnostics = begin_capture(&capture)};
  ToolWords archives = {0};
  bool is_listed = add_runtime(&linker, folder, &archives, &(ToolWords){0});
  const char *problem = end_capture(arena, &capture);
  if (!is_listed) return problem;
  for (int index = 0; index < archives.count; index++)
    if (access(archives.items[index], R_OK) != 0)
      return format_string(arena, "%s: %s", archives.items[index], strerror(errno));
  return NULL;
}

// A compiler is of no use without the C library's files, so this links the runtime, if there is one.
static bool can_link(Arena *arena, const Target *host, const char *runtime, const char **detail) {
  Linker linker = {arena, .host = host};
  if (!tells_version(arena, tool_command(&linker, TOOL_CC), "", detail)) return false;
  if (runtime == NULL) return true;
  Capture capture;
  const char *output = "";
  bool linked = try_linking(arena, begin_capture(&capture), host, runtime, &output);
  const char *problem = end_capture(arena, &capture);
  if (!linked)
    *detail = format_string(arena, "%s; it cannot link the runtime: %s", *detail,
                            *output != '\0' ? line_with(arena, output, "") : problem);
  return linked;
}

static Diagnosis check_library_tool(Arena *arena, Tool tool, const char *name, const char *variable) {
  Diagnosis diagnosis = {name, .purpose = "--emit library"};
  if (!tells_version(arena, tool_command(&(Linker){arena, .host = find_target(NULL)}, tool), "",
                     &diagnosis.detail))
    diagnosis.advice = format_string(arena, "On Debian: apt install binutils. Or set %s", variable);
  return diagnosis;
}

static Diagnosis check_cross_linker(Arena *arena, const char *runtime) {
  int count = 0;
  const Target *other = all_targets(&count);
  while (is_native_family(other)) other++;
  const char *family = family_of(arena, other), *folder = join_path(arena, runtime, family);
  Diagnosis diagnosis = {"cross-linker",
                         .purpose = format_string(arena, "--inference with --arch %s", other->name)};
  const char *advice = format_string(arena, "On Debian: apt install %s", cross_packages(other));
  if (wrong_with_runtime(arena, folder) != NULL) {
    diagnosis.detail = format_string(arena, "this stapes was built without its runtime for %s", family);
    diagnosis.advice = format_string(arena, "%s. Then build stapes again", advice);
  } else if (!can_link(arena, other, folder, &diagnosis.detail)) {
    diagnosis.advice = format_string(arena, "%s. Or set CROSS_CC", advice);
  }
  return diagnosis;
}

static Diagnosis check_ptxas(Arena *arena) {
  const char *ptxas = find_ptxas(arena);
  Diagnosis diagnosis = {
      "ptxas", "a quick start of CUDA programs, which otherwise have the driver compile their kernels",
      .detail = getenv("STAPES_PTXAS") != NULL ? "STAPES_PTXAS is empty"
                                               : "none is on PATH, in CUDA_HOME or in /usr/local/cuda"};
  if (ptxas == NULL || !tells_version(arena, (ToolWords){&ptxas, 1, 1}, "release", &diagnosis.detail))
    diagnosis.advice =
        "Install the CUDA toolkit, or `pip install nvidia-cuda-nvcc` and set STAPES_PTXAS to its ptxas";
  return diagnosis;
}

static int64_t bytes_within(Arena *arena, const char *folder) {
  int64_t bytes = 0;
  FTS *walk = fts_open((char *[]){format_string(arena, "%s", folder), NULL},
                       FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
  if (walk == NULL) return 0;
  for (const FTSENT *entry = fts_read(walk); entry != NULL; entry = fts_read(walk))
    if (entry->fts_info == FTS_F) bytes += entry->fts_statp->st_size;
  fts_close(walk);
  return bytes;
}

static Diagnosis check_cache(const Invocation *invocation) {
  Arena *arena = invocation->arena;
  Capture capture;
  const char *folder = cache_folder(&(Invocation){arena, .diagnostics = begin_capture(&capture)});
  const char *problem = end_capture(arena, &capture);
  Diagnosis diagnosis = {
      "cache", "compiling the same kernels only once",
      .detail = *problem != '\0' ? problem : "none of STAPES_CACHE, XDG_CACHE_HOME and HOME is set",
      .advice = "Set STAPES_CACHE to a folder that you can write"};
  if (folder == NULL) return diagnosis;
  if (access(folder, W_OK) != 0) {
    diagnosis.detail = format_string(arena, "%s: %s", folder, strerror(errno));
  } else {
    diagnosis.detail =
        format_string(arena, "%s (%.1f MB)", folder, (double)bytes_within(arena, folder) / 1e6);
    diagnosis.advice = NULL;
  }
  return diagnosis;
}

void check_tools(const Invocation *invocation, Diagnoses *diagnoses) {
  Arena *arena = invocation->arena;
  const char *folder = runtime_folder(invocation);
  const char *problem =
      folder != NULL ? wrong_with_runtime(arena, folder) : "stapes cannot find its own executable";
  Diagnosis runtime = {"runtime", "every program", true, .detail = problem != NULL ? problem : folder};
  if (problem != NULL)
    runtime.advice =
        "Install stapes again. It finds lib/stapes beside its bin, so link to the executable, or move both";
  Diagnosis linker = {"linker", "every program", .is_required = true};
  if (!can_link(arena, find_target(NULL), problem == NULL ? folder : NULL, &linker.detail))
    linker.advice = "On Debian: apt install gcc libc6-dev. Or set CC to a C compiler";
  APPEND(arena, *diagnoses, runtime);
  APPEND(arena, *diagnoses, linker);
  APPEND(arena, *diagnoses, check_library_tool(arena, TOOL_OBJCOPY, "objcopy", "OBJCOPY"));
  APPEND(arena, *diagnoses, check_library_tool(arena, TOOL_AR, "ar", "AR"));
  if (folder != NULL) APPEND(arena, *diagnoses, check_cross_linker(arena, folder));
  APPEND(arena, *diagnoses, check_ptxas(arena));
  APPEND(arena, *diagnoses, check_cache(invocation));
}
