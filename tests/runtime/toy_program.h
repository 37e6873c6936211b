// A whole program in a few C functions, with every entry point that the compiler makes.
//
// Its "speech" is frames of 100 equal samples, each a label divided by 64, which it reads back. Its loss is
// (weight - label count)^2. Training adds noise from the seed, step and micro-batch, and keeps a momentum and
// a statistic, so that any slip in resuming changes the state.
#pragma once

#include "tests/runtime/image_builder.h"

enum { TOY_RATE = 1000, TOY_FRAME = 100 };

// The buckets are 3 rows of 1x6 and 2 rows of 2x12.
typedef struct {
  int accumulation_steps;     // 0 is 1.
  int weight_count;           // 0 is 1.
  const char *vocabulary;     // NULL is ENGLISH.
  const char *fingerprint;    // May be NULL.
  const char *more_settings;  // Members of a JSON object, or NULL.
} ToyOptions;

typedef struct {
  const StapesHeader *image;
  const StapesKernel *kernels;
} ToyProgram;

ToyProgram toy_program(ToyOptions options);

// Called with the steps done so far, before each update. The gradient is multiplied by what it returns.
extern float (*toy_hook)(int step);

// How often a batch has been decoded or scored.
extern int toy_decodings;

// Writes audio that says `text`, which is a-z and spaces, with '_' for a blank frame.
void put_toy_speech(const char *path, const char *text);
