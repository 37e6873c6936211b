// Finds where a recording may be cut, by its loudness alone.
#pragma once

#include <stdint.h>

// The level of each block of samples, in decibels above a floor.
typedef struct {
  uint8_t *levels;
  int64_t count;
} Loudness;

// A run of blocks. It is empty if there is none.
typedef struct {
  int64_t first, end;
} Stretch;

// `levels` must have room for every whole block.
void measure_loudness(const float *samples, int64_t sample_count, int64_t block_samples, Loudness *loudness);

// The first pause of at least `enough` blocks between two sounds. Failing that, the longest of at least
// `least` blocks that follows a sound. Its middle is not before `earliest`.
Stretch find_pause(Loudness loudness, int64_t earliest, int64_t enough, int64_t least);

// The middle block of the quietest `width` blocks, of those whose middle lies in `within`.
int64_t find_quietest(Loudness loudness, Stretch within, int64_t width);
