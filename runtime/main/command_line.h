// The command line of a compiled program.
#pragma once

#include <stdint.h>

#include "runtime/data/rows.h"
#include "runtime/search/search.h"

typedef enum { COMMAND_TRAIN, COMMAND_EVAL, COMMAND_TEST, COMMAND_TRANSCRIBE, COMMAND_INFO } ProgramCommand;

// What was not given is 0 or NULL, except that `device` is -1, `verbose` 1, and `alpha` and `beta` NaN.
typedef struct {
  ProgramCommand command;
  PathList data, eval, audio;
  const char *out, *weights, *results;
  int32_t steps, epochs, seed, threads, device, beam, checkpoint_seconds, verbose;
  float alpha, beta;
  bool skip_invalid, clean, json;
  const char *profile;
} ProgramArguments;

// Without --beam, the beam is `usual_beam`.
SearchOptions search_options_of(const ProgramArguments *arguments, int usual_beam);

typedef enum { PARSED_COMMAND, PARSED_HELP, PARSED_BADLY } ParseOutcome;

// Prints help to `output` if it is asked for.
ParseOutcome parse_program_arguments(Arena *arena, int count, char *const *words, ProgramArguments *arguments,
                                     FILE *output, Diagnostics *diagnostics);
