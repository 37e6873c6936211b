// Finds where a recording may be cut, by its loudness alone.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
  BLOCKS_PER_SECOND = 100,
  SHORTEST_SOUND = 3,  // In blocks. Less is a click.
};

// The level of each block of samples, in decibels above a floor.
typedef struct {
  uint8_t *levels;
  int64_t count;
} Loudness;

// A run of blocks.
typedef struct {
  int64_t first, end;
} Stretch;

// `levels` must have room for every whole block.
void measure_loudness(const float *samples, int64_t sample_count, int64_t block_samples, Loudness *loudness);

// A block from `earliest` on at which to cut, or 0. It is in the first pause that surely is one or, failing
// that and if `takes_brief_pause`, in the longest brief one.
int64_t find_cut_block(Loudness loudness, int64_t earliest, bool takes_brief_pause);

// The first stretch of digital silence, with any clicks in it, that is long enough to be a pause; or an empty
// one. With `goes_on`, one at the start is the rest of such a stretch, however short.
Stretch find_silence(Loudness loudness, bool goes_on);

// The middle block of the quietest `width` blocks, of those whose middle lies in `within`.
int64_t find_quietest(Loudness loudness, Stretch within, int64_t width);
