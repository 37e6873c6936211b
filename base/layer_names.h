// The names under which costs are reported. A scope is a path in a Keras weights file, such as
// "encoder/conformer_blocks/conformer_block_3/layers/mhsa_module/layers/layer_normalization". Its layer is
// the first few parts that are no mere containers: "encoder.conformer_block_3.mhsa_module".
#pragma once

#include "base/text.h"

// "other" for the empty scope. Unless it is NULL, `rest` gets the parts that follow, joined in the same way.
const char *layer_of(Arena *arena, const char *scope, const char **rest);

// Whether `layer` is `outer` or lies within it.
bool is_within_layer(const char *layer, const char *outer);

// "encoder.block_3.ffm1" is "encoder.block", 3 and ".ffm1". A name without a number has the index 0, like the
// first member of a Keras list, and is all `stem`.
typedef struct {
  const char *stem, *tail;
  int index;
} NumberedName;

NumberedName split_at_number(Arena *arena, const char *layer);

// What the members of a list share: "encoder.block.ffm1" for that one.
const char *layer_family(Arena *arena, const char *layer);
