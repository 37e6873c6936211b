// `stapes opt`: IR text in, passes, IR text out.
#include <errno.h>
#include <string.h>

#include "base/files.h"
#include "cli/commands.h"
#include "codegen/codegen.h"
#include "ir/text_form.h"
#include "ir/verify.h"
#include "passes/passes.h"

static bool has_symbol(const Module *module, const char *name) {
  for (int index = 0; index < module->sizes.formulas.count; index++) {
    const char *symbol = module->sizes.formulas.items[index].name;
    if (symbol != NULL && same_string(symbol, name)) return true;
  }
  return false;
}

static bool check_sizes_are_used(const Invocation *invocation, const Module *module, Location file) {
  const Arguments *arguments = &invocation->arguments;
  bool resolves = false;
  for (int index = 0; index < arguments->passes.count; index++)
    resolves |= find_pass(arguments->passes.items[index]) == resolve_buckets;
  for (int index = 0; index < arguments->sizes.count; index++) {
    const char *name = arguments->sizes.items[index].name;
    if (!resolves)
      return report_error(invocation->diagnostics, NOWHERE, "--size needs the pass resolve_buckets");
    if (!has_symbol(module, name))
      return report_error(invocation->diagnostics, file, "has no size named '%s'", name);
  }
  return true;
}

bool run_opt(const Invocation *invocation) {
  const Arguments *arguments = &invocation->arguments;
  bool is_piped = same_string(arguments->operands.items[0], "-");
  Location file = {is_piped ? "/dev/stdin" : arguments->operands.items[0], 0};
  size_t length = 0;
  const char *source = read_file(invocation->arena, file.file, &length);
  if (source == NULL)
    return report_error(invocation->diagnostics, file, "cannot be read: %s", strerror(errno));
  Module *module =
      parse_module(invocation->arena, invocation->diagnostics, (Location){file.file, 1}, source, length);
  if (module == NULL || !check_sizes_are_used(invocation, module, file)) return false;

  BucketSizes bucket = {arguments->sizes.items, arguments->sizes.count};
  PassOptions options = pass_options_for(&arguments->device, arguments->working_memory);
  options.buckets = &bucket;
  options.bucket_count = 1;
  for (int index = 0; index < arguments->passes.count; index++) {
    find_pass(arguments->passes.items[index])(module, &options);
    if (!verify_module(module))
      return report_error(invocation->diagnostics, file, "the pass %s failed",
                          arguments->passes.items[index]);
  }
  Text text = text_create(invocation->arena);
  print_module(&text, module);
  return write_text(invocation, &text);
}
