// What `PROGRAM info` and `stapes plan` print.
#pragma once

#include "base/diagnostics.h"
#include "runtime/core/program.h"

// Reads the image's tables and its `settings` attachment, and needs no kernels.
bool print_program_report(FILE *stream, const StapesHeader *image, bool as_json, Diagnostics *diagnostics);
