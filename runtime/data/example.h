// The byte strings of a tf.train.Example, the protocol buffer that each record of a shard holds.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  const char *start;
  size_t length;
} Bytes;

// Finds the feature's first byte string, as a part of `example`. False if there is none.
bool example_feature(Bytes example, const char *name, Bytes *value);
