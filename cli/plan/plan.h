// What `stapes plan` shows beyond a program's own report.
#pragma once

#include "cli/buckets.h"
#include "ir/schedule.h"

typedef struct {
  const Spec *spec;
  BucketList buckets;
  RowLengths rows;  // Of the data, if there is any.
  const Schedule *schedule;
} Plan;

// The costs of the last bucket's step, to standard output.
void print_layer_table(Arena *arena, const Plan *plan);

// One self-contained HTML page, to the invocation's output.
bool write_page(const Invocation *invocation, const Plan *plan);
