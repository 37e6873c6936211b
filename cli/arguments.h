// The command line of `stapes`.
#pragma once

#include "base/diagnostics.h"
#include "base/usage.h"
#include "cli/check/flags.h"
#include "cli/device_choice.h"
#include "runtime/data/rows.h"
#include "runtime/replicas/gpu_list.h"

enum { EXIT_USAGE = 2, MOST_ROWS = 1 << 16 };

typedef enum {
  RUN_COMPILE,
  RUN_PLAN,
  RUN_CHECK,
  RUN_IMPORT,
  RUN_EXPORT,
  RUN_OPT,
  RUN_VOCAB,
  RUN_DATA,
  RUN_TRAIN,
  RUN_TEST,
  RUN_DOCTOR,
  RUN_COMPLETION,
  RUN_MANUAL
} CommandKind;
typedef enum {
  EMIT_PROGRAM,
  EMIT_LIBRARY,
  EMIT_MODEL,
  EMIT_IR,
  EMIT_SCHEDULE,
  EMIT_MLIR,
  EMIT_LLVM,
  EMIT_PTX,
  EMIT_STABLEHLO
} Emit;

typedef PathList Words;

typedef struct {
  double seconds;
  int64_t tokens;  // 0 if only the seconds are given.
} BucketRequest;

typedef enum { DATASET_ANY, DATASET_TFRECORD, DATASET_SLICE, DATASET_GENERATOR } DatasetType;
typedef enum { DEVICE_ANY, DEVICE_GPU, DEVICE_CPU, DEVICE_TPU } DeviceType;

// Of `train` and `test`. What was not given is 0, empty or NULL, except that `verbose` is 1.
typedef struct {
  const char *config, *modeldir, *datadir, *repodir, *weights, *outputdir;
  const char *given_weights, *checkpoint_seconds;  // For the program, which reads them.
  Words data, eval;
  DatasetType dataset_type;
  DeviceType device_type;
  GpuList gpus;
  int mixed_precision, ga_steps, verbose, steps, epochs, seed, threads, timeout_seconds;
  bool clean, skip_invalid, json;
} RunFlags;

// What was not given is 0, empty or NULL.
typedef struct {
  CommandKind command;
  Words operands;  // As many as the command takes.
  const char *output, *bundle;
  DeviceChoice device;
  Words variables, overrides, manifests, passes;
  int bucket_count, batch_size;
  int64_t memory, working_memory;
  LIST(BucketRequest) buckets;
  LIST(SizeBinding) sizes;
  const char *collectives;  // "mpi" or "nccl".
  bool local_batch_norm;
  Emit emit;
  const char *entry;
  bool json;
  bool inference, streaming;
  double chunk_seconds;  // 0 for the default.
  const char *weights, *name;
  DisabledList disabled;
  CheckFlags check;
  RunFlags run;
} Arguments;

// Whether `compile` writes a program or a library, and not text.
static inline bool is_linked(Emit emit) { return emit == EMIT_PROGRAM || emit == EMIT_LIBRARY; }

// Reports a library that does not go with the device, which must be settled.
bool check_collectives(const Arguments *arguments, Diagnostics *diagnostics);

CommandUsages describe_commands(Arena *arena);

// Returns false if there is nothing to run: it has then printed help, the version or an error, and set the
// exit status.
bool parse_arguments(Arena *arena, Diagnostics *diagnostics, int count, char **words, Arguments *arguments,
                     int *status);
