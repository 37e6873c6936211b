// Holds a checkpoint against a config, with no program compiled.
#pragma once

#include "cli/commands.h"

// Each in words, or NULL if there is none.
typedef struct {
  const char *vocabulary, *features, *model;
} CheckpointDifferences;

// Reports nothing. Plain weights have no differences, and neither has what cannot be read.
CheckpointDifferences compare_checkpoint(const Invocation *invocation, const Spec *spec, const char *path);
