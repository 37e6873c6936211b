// Chooses the buckets that waste the fewest frames on a set of lengths.
#pragma once

#include "runtime/core/program.h"
#include "runtime/data/lengths.h"

typedef LIST(StapesBucket) BucketList;

// At most `count` buckets, in order, that hold all the rows, of which there is at least one. Their lengths
// are multiples of `frame_step` samples, and their batch sizes are left at 0.
BucketList least_wasteful_buckets(Arena *arena, RowLengths rows, int64_t frame_step, int count);

typedef struct {
  double padding;  // The share of frames that are padding, over the rows that fit; NaN if none does.
  int misfits;     // Rows that no bucket holds...
  RowLength most;  // ...and the most samples and tokens among them.
} BucketFit;

// Where a row goes: `buckets.count` if none holds it.
int first_bucket_for(BucketList buckets, RowLength row);
BucketFit fit_rows(BucketList buckets, RowLengths rows, int64_t frame_step);
