// What --target, --arch and --precision come to.
#pragma once

#include "base/diagnostics.h"
#include "codegen/codegen.h"
#include "passes/passes.h"

typedef struct {
  // As given; NULL or empty if not.
  const char *target_name, *precision_name;
  LIST(const char *) architectures;
  // Set by settle_device, which also fills in the default architectures.
  const Target *target;  // Of several GPUs the oldest, whose code the others run too.
  Precision precision;
} DeviceChoice;

// Reports options that do not go together.
bool settle_device(Arena *arena, Diagnostics *diagnostics, DeviceChoice *choice);
PassOptions pass_options_for(const DeviceChoice *choice, int64_t memory_budget);
