#include "cli/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/vocabulary.h"
#include "codegen/codegen.h"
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
  // Outputs are renamed into place, which would replace a device or a pipe.
  struct stat status;
  if (ends_with(arguments->output, "/") ||
      (stat(arguments->output, &status) == 0 && !S_ISREG(status.st_mode)))
    return cannot_write(invocation, "-o must name a plain file");
  const char *folder = folder_of(invocation->arena, arguments->output);
  return (make_folders(invocation->arena, folder) && access(folder, W_OK) == 0) ||
         cannot_write(invocation, strerror(errno));
}

bool check_processor_family(const Invocation *invocation) {
  const Arguments *arguments = &invocation->arguments;
  if (arguments->command != RUN_COMPILE || arguments->emit != EMIT_PROGRAM) return true;
  const Target *target = arguments->device.target, *native = find_target(NULL);
  if (target->capability > 0) return true;
  return target == NULL || same_string(target->triple, native->triple) ||
         report_error(
             invocation->diagnostics, NOWHERE,
             "a program for %s cannot be linked here: this stapes has its runtime for %s. Compile on a "
             "machine of that family; 'plan' and --emit work anywhere",
             target->name, native->triple);
}

bool write_text(const Invocation *invocation, const Text *text) {
  const char *path = invocation->arguments.output;
  if (path != NULL)
    return write_file(invocation->arena, path, text->bytes, text->length) ||
           cannot_write(invocation, strerror(errno));
  fwrite(text->bytes, 1, text->length, stdout);  // `main` checks the stream.
  return true;
}
