// The running totals of a kernel's reductions, for the schedules of all targets.
#pragma once

#include "codegen/axes.h"

typedef struct {
  Emitter *emitter;
  const Type *domain;
  Integers reduced, kept;
  int count;
  const Node *reductions[MAX_KERNEL_ARGUMENTS];
  Value totals[MAX_KERNEL_ARGUMENTS];  // Pointers to `lanes` lanes.
  int lanes;
} Totals;

// For the reductions of one phase.
Totals totals_of(Emitter *emitter, int phase);
void start_totals(Totals *totals, int lanes);
void clear_totals(const Totals *totals);
// Adds the terms at `index`. The vectors in hand may be narrower than the totals.
void accumulate(Totals *totals, const Index *index);
Value read_total(const Totals *totals, int number);

Value combine(Code *code, const Node *reduction, Value total, Value term);
// The lanes must be a power of two.
Value combine_lanes(Code *code, const Node *reduction, Value total);

// Stores what follows from the results that have been provided. `index` is in the domain.
void store_results(const Totals *totals, const Index *index);
