// The steps of `stapes compile`, for the commands that stop part of the way.
#pragma once

#include "cli/buckets.h"
#include "codegen/codegen.h"

// All that is settled before the passes run.
typedef struct {
  const Spec *spec;
  Module *module;
  BucketList buckets;
  RowLengths rows;  // Of the data that they were planned with.
  LIST(Attachment) attachments;
} Source;

bool prepare_source(const Invocation *invocation, const Spec *spec, const Model *model, Source *source);

// NULL after an error.
Schedule *lower_to_schedule(const Invocation *invocation, const Source *source);

// NULL if there is none that can be used.
const char *cache_folder(const Invocation *invocation);
