// For a model that is shipped with its weights: what follows from them alone is computed at compile time.
#pragma once

#include "ir/graph.h"

static inline bool is_fixed_role(Role role) { return role == ROLE_WEIGHT || role == ROLE_STATISTIC; }

// Before the other passes.
void fold_norms(Module *module);

#define FIXED_VALUES_ENTRY "fixed_values"

typedef struct {
  Module *module;
  // A module for any target, whose state is the weights, and whose one entry point has an output for each
  // value. It is the caller's to compile and run.
  Module *recipe;
  LIST(const char *) outputs;
  LIST(Type) types;
  NodeMap numbers;  // For each node of `module` that is to be replaced, its place among the outputs.
} FixedValues;

// After the other passes. Drops the entry point `init`.
FixedValues find_fixed_values(Module *module);

// Puts constants in their place, and drops the weights from the state. `elements` has each output's, and must
// outlive the module.
void replace_fixed_values(const FixedValues *values, const float *const *elements);

// After that, for a processor that can widen f16.
void narrow_weights(Module *module);
