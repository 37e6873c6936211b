// Holds a checkpoint against a config, with no program compiled. Plain weights pass, and so does a file that
// cannot be read: what comes next reports it.
#pragma once

#include "cli/commands.h"

// Fails if a program of `spec` would refuse to resume from the checkpoint, for its vocabulary or its config.
bool check_resumable(const Invocation *invocation, const Spec *spec, const char *path);

// A Keras file does not say what it was trained with, so exporting is the last chance to tell.
bool check_exportable(const Invocation *invocation, const Spec *spec, const char *path);
