// The program's buckets, from --buckets, --data, --batch-size and the config.
#pragma once

#include "cli/bucket_edges.h"
#include "cli/commands.h"
#include "models/model.h"

typedef struct {
  BucketList buckets;  // Sorted by samples, then by tokens.
  double padding;      // NaN without data.
  RowLengths rows;     // The data's.
} BucketPlan;

bool plan_buckets(const Invocation *invocation, const Spec *spec, const Model *model,
                  const Tokenizer *tokenizer, BucketPlan *plan);
