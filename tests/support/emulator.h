// Runs aarch64 programs in QEMU, if the build found it and a cross compiler.
#pragma once

#include "codegen/codegen.h"
#include "tests/support/sketch.h"

bool can_emulate(const Target *target);

// Returns the path of an executable, which is the caller's to delete.
const char *link_for_emulator(Sketch *sketch, const Program *program);

// As run_over_memory does.
void run_in_emulator(Sketch *sketch, const char *executable, const StapesHeader *image,
                     const StapesEntry *entry, int threads, char *memory);
