// The command line of a compiled program.
#pragma once

#include <stdint.h>

#include "base/usage.h"
#include "runtime/data/rows.h"
#include "runtime/replicas/gpu_list.h"
#include "runtime/search/search.h"

typedef enum { COMMAND_TRAIN, COMMAND_EVAL, COMMAND_TEST, COMMAND_TRANSCRIBE, COMMAND_INFO } ProgramCommand;

typedef enum { RAW_U8, RAW_S16, RAW_S24, RAW_S32, RAW_F32 } RawEncoding;

// What was not given is 0 or NULL, except that `device` and `raw` are -1, `verbose` 1, and the floats
// NaN.
typedef struct {
  ProgramCommand command;
  PathList data, eval, audio;
  const char *out, *weights, *results, *devices;
  GpuList gpus;  // What `devices` says.
  int32_t steps, epochs, seed, threads, device, beam, timeout_seconds, verbose;
  int32_t format, n_best, raw, rate, channels;  // A TranscriptFormat, and a RawEncoding.
  float checkpoint_seconds, alpha, beta;
  const char *language, *task;
  bool timestamps;
  bool skip_invalid, clean, json;
  const char *profile;
} ProgramArguments;

// Without --beam, the beam is `usual_beam`.
SearchOptions search_options_of(const ProgramArguments *arguments, int usual_beam);

typedef enum { PARSED_COMMAND, PARSED_HELP, PARSED_BADLY } ParseOutcome;

CommandUsages describe_program_commands(Arena *arena);

// Prints help or the version to `output` if it is asked for. A program for inference has fewer commands, and
// no --weights.
// One that has weights of its own needs none.
ParseOutcome parse_program_arguments(Arena *arena, bool is_for_inference, bool has_weights, int count,
                                     char *const *words, ProgramArguments *arguments, FILE *output,
                                     Diagnostics *diagnostics);
