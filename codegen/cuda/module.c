// Joins a program's kernels into one PTX module, and attaches it and its cubins to the image.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "codegen/cache.h"
#include "codegen/content_name.h"
#include "codegen/tools.h"

// Each kernel was compiled as a module, so all but the first repeat the heading and the shared memory's name.
const char *program_ptx(Arena *arena, const Program *program) {
  Text text = text_create(arena);
  bool has_heading = false, has_shared = false;
  for (int index = 0; index < program->kernels.count; index++) {
    const KernelCode *kernel = &program->kernels.items[index];
    char *lines = copy_string(arena, kernel->object, kernel->object_bytes), *rest = NULL;
    for (const char *line = strtok_r(lines, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest)) {
      bool is_heading =
          starts_with(line, ".version") || starts_with(line, ".target") || starts_with(line, ".address_size");
      bool is_shared = starts_with(line, ".extern .shared"),
           is_comment = starts_with(line + strspn(line, " \t"), "//");
      if (!is_comment && !(is_heading && has_heading) && !(is_shared && has_shared))
        text_print(&text, "%s\n", line);
      has_shared |= is_shared;
    }
    has_heading = true;
  }
  return text.bytes;
}

// NULL if the assembler fails, which has then said why.
static const void *assemble(Arena *arena, const char *assembler, const char *architecture, const char *ptx,
                            size_t *bytes) {
  char *folder = join_path(arena, temporary_folder(), "stapes-XXXXXX");
  if (mkdtemp(folder) == NULL) return NULL;
  const char *source = join_path(arena, folder, "kernels.ptx"),
             *result = join_path(arena, folder, "kernels.cubin");
  const char *command[] = {assembler, "--gpu-name", architecture, "--output-file", result, source, NULL};
  const void *cubin = write_file(arena, source, ptx, strlen(ptx)) && run_tool(command) == 0
                          ? read_file(arena, result, bytes)
                          : NULL;
  unlink(source);
  unlink(result);
  rmdir(folder);
  return cubin;
}

void attach_cuda_module(Arena *arena, Diagnostics *diagnostics, Program *program,
                        const char *const *architectures, int count, const char *cache_folder) {
  const char *ptx = program_ptx(arena, program), *assembler = find_ptxas(arena);
  attach_to_program(arena, program, (Attachment){"cuda/ptx", ptx, strlen(ptx)});
  if (assembler == NULL && getenv("STAPES_PTXAS") == NULL)
    report_warning(
        diagnostics, NOWHERE,
        "no ptxas is on PATH or in CUDA_HOME, so the driver will compile the kernels when the program first "
        "starts, which can take minutes; set STAPES_PTXAS to one, or to nothing for silence");
  // A toolkit is often upgraded in place.
  struct stat version = {0};
  if (assembler != NULL) stat(assembler, &version);
  for (int index = 0; assembler != NULL && index < count; index++) {
    const char *architecture = architectures[index];
    if (!find_target(architecture)->gets_cubin) continue;
    const char *key = format_string(arena, "%s %lld %lld %s %s", assembler, (long long)version.st_size,
                                    (long long)version.st_mtime, architecture, content_name(arena, ptx));
    Attachment cubin = {.name = format_string(arena, "cuda/%s", architecture)};
    cubin.bytes = read_cached(arena, cache_folder, key, &cubin.length);
    if (cubin.bytes == NULL) {
      cubin.bytes = assemble(arena, assembler, architecture, ptx, &cubin.length);
      if (cubin.bytes != NULL && !write_cached(arena, cache_folder, key, cubin.bytes, cubin.length))
        report_warning(diagnostics, (Location){cache_folder, 0}, "cannot write to the kernel cache: %s",
                       strerror(errno));
    }
    if (cubin.bytes != NULL)
      attach_to_program(arena, program, cubin);
    else
      report_warning(diagnostics, (Location){assembler, 0},
                     "no cubin for %s: the driver will compile the PTX when the program starts",
                     architecture);
  }
}
