// The commands of `stapes`, and what they share. Each reports its errors and returns false.
#pragma once

#include "cli/arguments.h"
#include "frontend/spec.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Arguments arguments;
} Invocation;

bool run_compile(const Invocation *invocation);  // Also `plan`.
bool run_check(const Invocation *given);
bool run_train(const Invocation *given);
bool run_test(const Invocation *given);
bool run_import(const Invocation *invocation);
bool run_export(const Invocation *invocation);
bool run_opt(const Invocation *invocation);
bool run_vocab(const Invocation *invocation);
bool run_data(const Invocation *invocation);
bool run_doctor(const Invocation *invocation);
bool run_completion(const Invocation *invocation);
bool run_manual(const Invocation *invocation);

// What `compile` does once it has read the config.
bool compile_spec(const Invocation *invocation, const Spec *spec);

// The config that the first operand names, with --var and --set. NULL after an error.
Spec *load_spec(const Invocation *invocation);

// A shell leaves the ~ of --option=~/folder as it is, and so does a config.
const char *expand_home(Arena *arena, const char *path);

// Fails if -o cannot be written, so that no work is done in vain.
bool check_output(const Invocation *invocation);
// Where the runtime for this kind of program, and for --arch, is. NULL after an error.
const char *runtime_folder(const Invocation *invocation);
// Fails if there is none.
bool check_processor_family(const Invocation *invocation);
// Fails if -o names the file `input`.
bool check_not_overwritten(const Invocation *invocation, const char *input);
// To -o, or else to standard output.
bool write_text(const Invocation *invocation, const Text *text);
