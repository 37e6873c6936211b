// Runs aarch64 programs in QEMU, if the build found it and a cross compiler.
#pragma once

#include "codegen/codegen.h"
#include "tests/support/sketch.h"

bool can_emulate(const Target *target);

// Returns the path of an executable, which is the caller's to delete.
const char *link_for_emulator(Sketch *sketch, const Program *program);

// As run_on_more_threads does. One process takes all the runs, because translating the code is most of the
// cost.
void run_in_emulator(Sketch *sketch, const char *executable, const StapesHeader *image,
                     const StapesEntry *entry, int count, char *memories);
