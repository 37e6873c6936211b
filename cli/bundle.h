// --bundle: a folder with a program and the libraries that it opens, for a machine that has only glibc.
#pragma once

#include "cli/commands.h"
#include "cli/option_values.h"
#include "codegen/codegen.h"

ReadOption take_bundle;

// Gives -o its default.
bool check_bundle_options(const OptionReader *reader);

// Fails if the folder cannot be written, so that no work is done in vain.
bool check_bundle(const Invocation *invocation);

// Links the program into the folder, and to -o if that is elsewhere.
bool link_bundle(const Invocation *invocation, const Spec *spec, const Program *program, const char *runtime);
