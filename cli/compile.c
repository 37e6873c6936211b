// `stapes compile` and `stapes plan`: the whole way from a config to a program, or as far as --emit asks.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "cli/attachments.h"
#include "cli/memory_fit.h"
#include "ir/text_form.h"
#include "passes/passes.h"
#include "passes/schedule.h"
#include "runtime/recognizer/report.h"

static const char *environment(const char *name) {
  const char *value = getenv(name);
  return value != NULL && value[0] != '\0' ? value : NULL;
}

// NULL if there is none that can be used.
static const char *cache_folder(const Invocation *invocation) {
  Arena *arena = invocation->arena;
  const char *folder = environment("STAPES_CACHE"), *caches = environment("XDG_CACHE_HOME"),
             *home = environment("HOME");
  if (folder == NULL && caches != NULL) folder = join_path(arena, caches, "stapes");
  if (folder == NULL && home != NULL) folder = join_path(arena, home, ".cache/stapes");
  if (folder == NULL || make_folders(arena, folder)) return folder;
  report_warning(invocation->diagnostics, (Location){folder, 0}, "kernels are not cached: %s",
                 strerror(errno));
  return NULL;
}

static const char *runtime_folder(const Invocation *invocation) {
  char *executable = realpath("/proc/self/exe", NULL);
  if (executable == NULL) {
    report_error(invocation->diagnostics, NOWHERE, "cannot find this executable, and so its runtime: %s",
                 strerror(errno));
    return NULL;
  }
  const char *prefix = folder_of(invocation->arena, folder_of(invocation->arena, executable));
  free(executable);
  return join_path(invocation->arena, prefix, "lib/stapes");
}

static bool prepare_program(const Invocation *invocation, const Spec *spec, const Model *model,
                            ProgramOptions *options, PassOptions *passes) {
  const Arguments *arguments = &invocation->arguments;
  Attachment *attachments = NEW_ARRAY(invocation->arena, Attachment, 2);
  Tokenizer *tokenizer = load_vocabulary(invocation, spec, &attachments[0]);
  if (tokenizer == NULL) return false;
  BucketPlan plan;
  bool planned = plan_buckets(invocation, spec, model, tokenizer, &plan);
  tokenizer_destroy(tokenizer);
  if (!planned || !describe_settings(invocation, spec, model, plan.padding, &attachments[1])) return false;
  int64_t budget = arguments->working_memory;
  if (arguments->memory > 0 && !fit_memory(invocation, spec, plan.buckets, &budget)) return false;
  *passes = lowering_options(invocation->arena, arguments, plan.buckets, budget);
  *options =
      (ProgramOptions){arguments->device.target, plan.buckets.items, plan.buckets.count, attachments, 2};
  return true;
}

static bool emit_module(const Invocation *invocation, const Module *module) {
  Text text = text_create(invocation->arena);
  print_module(&text, module);
  return write_text(invocation, &text);
}

static bool emit_schedule(const Invocation *invocation, const Schedule *schedule) {
  Text text = text_create(invocation->arena);
  print_schedule(&text, schedule);
  return write_text(invocation, &text);
}

// Each kernel is a module of its own.
static bool emit_kernels(const Invocation *invocation, const Program *program) {
  bool is_mlir = invocation->arguments.emit == EMIT_MLIR;
  Text text = text_create(invocation->arena);
  for (int index = 0; index < program->kernels.count; index++) {
    const KernelCode *kernel = &program->kernels.items[index];
    const char *code =
        is_mlir ? kernel->mlir
                : kernel_llvm_text(invocation->arena, invocation->diagnostics, program->target, kernel);
    if (code == NULL) return false;
    if (index > 0) text_print(&text, "\n%s -----\n\n", is_mlir ? "//" : ";");
    text_append(&text, code, strlen(code));
  }
  return write_text(invocation, &text);
}

static bool emit_ptx(const Invocation *invocation, Program *program) {
  if (!compile_kernels(invocation->arena, invocation->diagnostics, program, cache_folder(invocation)))
    return false;
  Text text = text_create(invocation->arena);
  text_print(&text, "%s", program_ptx(invocation->arena, program));
  return write_text(invocation, &text);
}

static bool emit_program(const Invocation *invocation, Program *program) {
  const Arguments *arguments = &invocation->arguments;
  Diagnostics *diagnostics = invocation->diagnostics;
  const char *runtime = runtime_folder(invocation), *cache = cache_folder(invocation);
  if (runtime == NULL || !compile_kernels(invocation->arena, diagnostics, program, cache)) return false;
  if (program->target->capability > 0)
    attach_cuda_module(invocation->arena, diagnostics, program, arguments->device.architectures.items,
                       arguments->device.architectures.count, cache);
  if (!link_executable(invocation->arena, diagnostics, program, runtime, arguments->output)) return false;
  return print_program_report(arguments->json ? stdout : stderr, program->image, arguments->json,
                              diagnostics);
}

bool run_compile(const Invocation *invocation) {
  const Arguments *arguments = &invocation->arguments;
  const Spec *spec = load_spec(invocation);
  const Model *model = spec == NULL ? NULL : build_model(invocation->arena, invocation->diagnostics, spec);
  if (model == NULL) return false;
  if (arguments->emit == EMIT_MODEL) return emit_module(invocation, model->module);

  ProgramOptions options;
  PassOptions passes;
  if (!prepare_program(invocation, spec, model, &options, &passes) || !run_passes(model->module, &passes))
    return false;
  if (arguments->emit == EMIT_IR) return emit_module(invocation, model->module);

  Schedule *schedule = fuse(model->module, &passes);
  if (schedule == NULL) return false;
  plan_memory(schedule);
  if (!check_memory_budget(schedule, passes.memory_budget)) return false;
  if (arguments->emit == EMIT_SCHEDULE) return emit_schedule(invocation, schedule);

  Program *program = generate_program(invocation->arena, schedule, &options);
  if (program == NULL) return false;
  if (arguments->command == RUN_PLAN)
    return print_program_report(stdout, program->image, arguments->json, invocation->diagnostics);
  if (arguments->emit == EMIT_PTX) return emit_ptx(invocation, program);
  return arguments->emit == EMIT_PROGRAM ? emit_program(invocation, program)
                                         : emit_kernels(invocation, program);
}
