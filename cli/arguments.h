// The command line of `stapes`.
#pragma once

#include "base/diagnostics.h"
#include "cli/device_choice.h"
#include "runtime/data/rows.h"

enum { EXIT_USAGE = 2, MOST_ROWS = 1 << 16 };

typedef enum { RUN_COMPILE, RUN_PLAN, RUN_IMPORT, RUN_EXPORT, RUN_OPT, RUN_VOCAB } CommandKind;
typedef enum { EMIT_PROGRAM, EMIT_MODEL, EMIT_IR, EMIT_SCHEDULE, EMIT_MLIR, EMIT_LLVM, EMIT_PTX } Emit;

typedef PathList Words;

typedef struct {
  double seconds;
  int64_t tokens;
} BucketRequest;

// What was not given is 0, empty or NULL.
typedef struct {
  CommandKind command;
  Words operands;  // As many as the command takes.
  const char *output;
  DeviceChoice device;
  Words variables, overrides, manifests, passes;
  int bucket_count, batch_size;
  int64_t memory, working_memory;
  LIST(BucketRequest) buckets;
  LIST(SizeBinding) sizes;
  Emit emit;
  bool json;
} Arguments;

// Returns false if there is nothing to run: it has then printed help, the version or an error, and set the
// exit status.
bool parse_arguments(Arena *arena, Diagnostics *diagnostics, int count, char **words, Arguments *arguments,
                     int *status);
