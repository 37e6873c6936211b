#include "cli/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/inference_options.h"
#include "cli/vocabulary.h"
#include "codegen/tools.h"
#include "frontend/config.h"

Spec *load_spec(const Invocation *invocation) {
  const Arguments *arguments = &invocation->arguments;
  ConfigSource source = {arguments->operands.count > 0 ? arguments->operands.items[0] : NULL,
                         arguments->variables.items,
                         arguments->variables.count,
                         arguments->overrides.items,
                         arguments->overrides.count,
                         arguments->command == RUN_VOCAB};
  Spec *spec = load_config(invocation->arena, &source, invocation->diagnostics);
  if (spec != NULL)
    spec->learning.replication =
        (ReplicationSpec){arguments->collectives != NULL, arguments->local_batch_norm};
  return spec != NULL && (source.text_only || settle_outputs(invocation, spec)) ? spec : NULL;
}

const char *expand_home(Arena *arena, const char *path) {
  const char *home = getenv("HOME");
  bool is_in_home = same_string(path, "~") || starts_with(path, "~/");
  return is_in_home && home != NULL ? format_string(arena, "%s%s", home, path + 1) : path;
}

bool check_not_overwritten(const Invocation *invocation, const char *input) {
  const char *output = invocation->arguments.output;
  struct stat written, read;
  if (output == NULL || stat(output, &written) != 0 || stat(input, &read) != 0) return true;
  return written.st_dev != read.st_dev || written.st_ino != read.st_ino ||
         report_error(invocation->diagnostics, (Location){output, 0}, "the output would overwrite an input");
}

static bool cannot_write(const Invocation *invocation, const char *cause) {
  return report_error(invocation->diagnostics, (Location){invocation->arguments.output, 0},
                      "cannot be written: %s", cause);
}

bool check_output(const Invocation *invocation) {
  const Arguments *arguments = &invocation->arguments;
  if (arguments->output == NULL) return true;
  for (int index = 0; index < arguments->operands.count; index++)
    if (!check_not_overwritten(invocation, arguments->operands.items[index])) return false;
  if (arguments->weights != NULL && !check_not_overwritten(invocation, arguments->weights)) return false;
  // An export may be a folder, which checks for itself.
  if (arguments->command == RUN_EXPORT &&
      has_own_weights(invocation->arena, arguments, arguments->operands.items[0]))
    return true;
  struct stat status;
  bool exists = stat(arguments->output, &status) == 0, is_folder = arguments->emit == EMIT_LIBRARY;
  if (is_folder && exists && !S_ISDIR(status.st_mode))
    return cannot_write(invocation, "for a library, -o must name a folder");
  // Outputs are renamed into place, which would replace a device or a pipe.
  if (!is_folder && (ends_with(arguments->output, "/") || (exists && !S_ISREG(status.st_mode))))
    return cannot_write(invocation, "an output must name a plain file");
  const char *folder =
      is_folder && exists ? arguments->output : folder_of(invocation->arena, arguments->output);
  return (make_folders(invocation->arena, folder) && access(folder, W_OK) == 0) ||
         cannot_write(invocation, strerror(errno));
}

const char *runtime_folder(const Invocation *invocation) {
  Arena *arena = invocation->arena;
  char *executable = realpath("/proc/self/exe", NULL);
  if (executable == NULL) {
    report_error(invocation->diagnostics, NOWHERE, "cannot find this executable, and so its runtime: %s",
                 strerror(errno));
    return NULL;
  }
  const char *folder = join_path(arena, folder_of(arena, folder_of(arena, executable)), "lib/stapes");
  free(executable);
  if (!invocation->arguments.inference) return folder;
  return join_path(arena, folder, family_of(arena, host_of(invocation->arguments.device.target)));
}

bool check_processor_family(const Invocation *invocation) {
  const Arguments *arguments = &invocation->arguments;
  if (arguments->command != RUN_COMPILE || !is_linked(arguments->emit)) return true;
  const Target *host = host_of(arguments->device.target);
  if (is_native_family(host)) return true;
  if (!arguments->inference)
    return report_error(
        invocation->diagnostics, NOWHERE,
        "a program for %s cannot be linked here unless it is for --inference. One that trains "
        "carries libraries of the machine that compiles it, so compile it on one of that family",
        host->name);
  const char *folder = runtime_folder(invocation), *family = family_of(invocation->arena, host);
  if (folder == NULL) return false;
  return path_exists(join_path(invocation->arena, folder, "libstapes_inference.a")) ||
         report_error(invocation->diagnostics, NOWHERE,
                      "this stapes was built without its runtime for %s. Install %s-linux-gnu-gcc and its C "
                      "library (on Debian, %s), and build stapes again",
                      family, family, cross_packages(host));
}

bool write_text(const Invocation *invocation, const Text *text) {
  const char *path = invocation->arguments.output;
  if (path != NULL)
    return write_file(invocation->arena, path, text->bytes, text->length) ||
           cannot_write(invocation, strerror(errno));
  fwrite(text->bytes, 1, text->length, stdout);  // `main` checks the stream.
  return true;
}
