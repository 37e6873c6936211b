// The config's values as text, defaults included. Checkpoints carry them, so that a program that refuses one
// can say what differs.
#pragma once

#include "base/arena.h"

typedef enum {
  SHAPES_FEATURES,
  SHAPES_MODEL,
  SHAPES_TRAINING,  // And so not what given weights compute.
  VALUE_GROUP_COUNT
} ValueGroup;

typedef struct {
  ValueGroup group;
  const char *name, *text;  // Equal values have one spelling.
} ConfigValue;

typedef LIST(ConfigValue) ConfigValues;
