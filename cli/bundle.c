#include "cli/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/pretrained/weights.h"
#include "cli/shared_libraries.h"
#include "cli/training_settings.h"
#include "runtime/libraries/library_names.h"

bool take_bundle(OptionReader *reader, const char *value) {
  reader->arguments->bundle = value;
  return true;
}

bool check_bundle_options(const OptionReader *reader) {
  Arguments *arguments = reader->arguments;
  if (arguments->bundle == NULL) return true;
  if (arguments->emit != EMIT_PROGRAM)
    return report_error(reader->diagnostics, NOWHERE, "--bundle is for a program%s",
                        arguments->emit == EMIT_LIBRARY ? "; a library needs only glibc as it is"
                                                        : ", so it does not go with this --emit");
  if (arguments->output == NULL) arguments->output = join_path(reader->arena, arguments->bundle, "program");
  return true;
}

static const char *bundled_program(const Invocation *invocation) {
  const char *output = invocation->arguments.output, *slash = strrchr(output, '/');
  return format_string(invocation->arena, "%s/%s", invocation->arguments.bundle,
                       slash != NULL ? slash + 1 : output);
}

bool check_bundle(const Invocation *invocation) {
  if (invocation->arguments.bundle == NULL) return true;
  const Target *host = host_of(invocation->arguments.device.target);
  if (!is_native_family(host))
    return report_error(invocation->diagnostics, NOWHERE,
                        "--bundle copies this machine's libraries, which do not run on %s", host->name);
  Invocation into_bundle = *invocation;
  into_bundle.arguments.output = bundled_program(invocation);
  return check_output(&into_bundle);
}

typedef struct {
  const Invocation *invocation;
  Words sonames;      // Of the libraries that it holds.
  const char *glibc;  // The newest version that any of its files asks for.
} Bundle;

static bool add_library(Bundle *bundle, LibraryName name);

// Mapped, since a program may carry gigabytes of weights. NULL on failure.
static char *map_file(const char *path, size_t *length) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  *length = (size_t)lseek(file, 0, SEEK_END);
  char *bytes = mmap(NULL, *length, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  return bytes != MAP_FAILED ? bytes : NULL;
}

// Adds what the file at `path` needs, and then, unless `copy` is NULL, writes the file there.
static bool add_file(Bundle *bundle, const char *path, const char *copy) {
  Arena *arena = bundle->invocation->arena;
  Diagnostics *diagnostics = bundle->invocation->diagnostics;
  size_t length = 0;
  char *bytes = map_file(path, &length);
  if (bytes == NULL)
    return report_error(diagnostics, (Location){path, 0}, "cannot be read: %s", strerror(errno));
  ElfNeeds needs;
  bool going = read_elf_needs(arena, bytes, length, &needs) ||
               report_error(diagnostics, (Location){path, 0}, "cannot tell which libraries it needs");
  if (strverscmp(needs.glibc, bundle->glibc) > 0) bundle->glibc = needs.glibc;
  for (int index = 0; going && index < needs.sonames.count; index++)
    going = add_library(bundle, (LibraryName){needs.sonames.items[index], NULL});
  if (going && copy != NULL && !write_file(arena, copy, bytes, length))
    going = report_error(diagnostics, (Location){copy, 0}, "cannot be written: %s", strerror(errno));
  munmap(bytes, length);
  return going;
}

static bool add_library(Bundle *bundle, LibraryName name) {
  const Invocation *invocation = bundle->invocation;
  Arena *arena = invocation->arena;
  if (is_part_of_glibc(name.file)) return true;
  for (int index = 0; index < bundle->sonames.count; index++)
    if (same_string(bundle->sonames.items[index], name.file)) return true;
  APPEND(arena, bundle->sonames, name.file);
  if (strchr(name.file, '/') != NULL)
    return report_error(invocation->diagnostics, (Location){name.file, 0},
                        "this library is asked for by its path, so a copy would not be found");
  SharedLibrary library = find_shared_library(arena, name.file);
  if (library.handle == NULL)
    return report_error(invocation->diagnostics, NOWHERE, "--bundle needs %s%s%s (%s)", name.file,
                        name.package != NULL ? ": install the package " : "",
                        name.package != NULL ? name.package : "", library.problem);
  return add_file(bundle, library.path, join_path(arena, invocation->arguments.bundle, name.file));
}

static bool is_one_folder(const char *left, const char *right) {
  struct stat first, second;
  return stat(left, &first) == 0 && stat(right, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// The driver, MPI and NCCL are fitted to a machine's kernel and network, so they are not copied.
static void say_what_is_needed(const Bundle *bundle, const char *program) {
  const Arguments *arguments = &bundle->invocation->arguments;
  const Target *target = arguments->device.target;
  const char *collectives = arguments->collectives == NULL ? ""
                            : same_string(arguments->collectives, "mpi")
                                ? ", and Open MPI for several replicas"
                                : ", and NCCL for several GPUs";
  fprintf(stderr, "%s has %d libraries beside it. A machine needs glibc %s or later and %s%s%s.\n", program,
          bundle->sonames.count, bundle->glibc,
          target->capability > 0 ? "NVIDIA's driver" : "a processor for ",
          target->capability > 0 ? "" : target->name, collectives);
}

bool link_bundle(const Invocation *invocation, const Spec *spec, const Program *program,
                 const char *runtime) {
  const Arguments *arguments = &invocation->arguments;
  Arena *arena = invocation->arena;
  const char *path = bundled_program(invocation);
  Bundle bundle = {invocation, .glibc = ""};
  // A program for inference spells its tokens from a table.
  bool splits_pieces = spec->tokenizer.type == TOKENIZER_SENTENCEPIECE && !arguments->inference;
  if (!add_library(&bundle, (LibraryName){SNDFILE_LIBRARY}) ||
      !add_library(&bundle, (LibraryName){MPG123_LIBRARY}) ||
      !add_library(&bundle, (LibraryName){SOXR_LIBRARY}) ||
      (splits_pieces && !add_library(&bundle, (LibraryName){SENTENCEPIECE_LIBRARY})) ||
      !link_with_weights(invocation, spec, program, runtime, path, link_bundled_executable) ||
      !add_file(&bundle, path, NULL))
    return false;
  if (!is_one_folder(arguments->bundle, folder_of(arena, arguments->output)) &&
      !((arguments->inference || convert_pretrained(invocation, spec, path)) &&
        link_with_weights(invocation, spec, program, runtime, arguments->output, link_executable)))
    return false;
  say_what_is_needed(&bundle, path);
  return true;
}
