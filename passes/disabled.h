// Optimizations that are turned off, to find out what one is worth, or which one is at fault.
#pragma once

#include "ir/graph.h"

// Beside the optional passes of the pipeline, these can be. They can also be limited to a layer.
#define FUSION "fusion"
#define BUFFER_REUSE "buffer_reuse"

typedef struct {
  const char *name;
  const char *layer;  // As base/layer_names.h has them; NULL for all.
} Disabled;

typedef LIST(Disabled) DisabledList;

// For that node, or everywhere if it is NULL.
bool is_disabled(Arena *scratch, DisabledList list, const char *name, const Node *node);

// Reports a layer that the module does not have.
bool check_disabled_layers(DisabledList list, const Module *module);
