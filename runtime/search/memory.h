// Blocks of memory that are taken one by one, checked once, and freed together.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  void *newest;
  bool ran_out;
} Blocks;

// Zeroed, or NULL once `ran_out` is set.
void *take_block(Blocks *blocks, size_t count, size_t item_bytes);
void free_blocks(Blocks blocks);

#define TAKE(blocks, type, count) ((type *)take_block(blocks, (size_t)(count), sizeof(type)))
