// A module as StableHLO text, for XLA and other compilers. docs/stablehlo.md describes the result.
#pragma once

#include "ir/graph.h"
#include "runtime/core/program.h"

// What a host must know to feed the model. The text carries it as the module's attributes.
typedef struct {
  int sample_rate, accumulation_steps;
  bool is_replicated;
  const char *tokenizer;
  const char *const *spellings;  // By label.
  int label_count;
  const StapesBucket *buckets;
  int bucket_count;
} ModelFacts;

// The module comes from run_portable_passes, and `facts` may be NULL. Each entry point becomes a function of
// its name, but one that is alone becomes `main`. False after an error.
bool print_stablehlo(Text *text, Module *module, const ModelFacts *facts);
