#include "cli/bucket_edges.h"

#include <math.h>
#include <stdlib.h>

#include "base/map.h"
#include "ir/size.h"

// The rows that have one number of frames. The totals include all shorter rows.
typedef struct {
  int64_t frames, total_rows, most_tokens;
} LengthGroup;

typedef LIST(LengthGroup) LengthGroups;

static int64_t frames_of(int64_t samples, int64_t frame_step) {
  return larger(1, ceil_divide(samples, frame_step));
}

static int by_frames(const void *left, const void *right) {
  int64_t first = ((const LengthGroup *)left)->frames, second = ((const LengthGroup *)right)->frames;
  return (first > second) - (first < second);
}

// Group 0 is empty, and stands for the start. Only the groups are sorted, since they are far fewer than rows.
static LengthGroups group_by_frames(Arena *arena, RowLengths rows, int64_t frame_step) {
  LengthGroups groups = {0};
  APPEND(arena, groups, (LengthGroup){0});
  Map numbers = {.arena = arena};
  for (int index = 0; index < rows.count; index++) {
    int64_t frames = frames_of(rows.items[index].samples, frame_step);
    void **number = map_slot(&numbers, &frames, sizeof frames);
    if (*number == NULL) {
      *number = arena_copy(arena, &groups.count, sizeof groups.count);
      APPEND(arena, groups, (LengthGroup){.frames = frames});
    }
    LengthGroup *group = &groups.items[*(const int *)*number];
    group->total_rows++;
    group->most_tokens = larger(group->most_tokens, rows.items[index].tokens);
  }
  qsort(groups.items, (size_t)groups.count, sizeof(LengthGroup), by_frames);
  for (LengthGroup *group = groups.items + 1; group < groups.items + groups.count; group++) {
    group->total_rows += group[-1].total_rows;
    group->most_tokens = larger(group->most_tokens, group[-1].most_tokens);
  }
  return groups;
}

// One round of the dynamic programme, which adds a bucket. cost[g] is the fewest frames, padding included, in
// which the groups up to g fit.
typedef struct {
  const LengthGroup *groups;
  const int64_t *cost_before;
  int64_t *cost;
  int *previous_edge;
} Round;

// The best previous edge never moves back as the last edge moves on, so each half searches only its side of
// the middle's answer, and a round takes n log n steps.
static void solve_edges(const Round *round, int first, int last, int lowest, int highest) {
  if (first > last) return;
  int middle = first + (last - first) / 2;
  LengthGroup top = round->groups[middle];
  round->cost[middle] = INT64_MAX;
  for (int edge = lowest; edge <= highest && edge < middle; edge++) {
    int64_t cost = round->cost_before[edge] + (top.total_rows - round->groups[edge].total_rows) * top.frames;
    if (cost >= round->cost[middle]) continue;
    round->cost[middle] = cost;
    round->previous_edge[middle] = edge;
  }
  solve_edges(round, first, middle - 1, lowest, round->previous_edge[middle]);
  solve_edges(round, middle + 1, last, round->previous_edge[middle], highest);
}

// Room for transcripts like the data's, but a little longer.
static int64_t with_headroom(int64_t tokens) { return tokens + tokens / 10 + 1; }

BucketList least_wasteful_buckets(Arena *arena, RowLengths rows, int64_t frame_step, int count) {
  Arena *scratch = arena_create();
  LengthGroups groups = group_by_frames(scratch, rows, frame_step);
  int last = groups.count - 1;
  count = (int)smaller(count, last);
  int64_t *costs[2] = {NEW_ARRAY(scratch, int64_t, groups.count), NEW_ARRAY(scratch, int64_t, groups.count)};
  int **previous_edges = NEW_ARRAY(scratch, int *, count);
  for (int bucket = 0; bucket < count; bucket++) {
    previous_edges[bucket] = NEW_ARRAY(scratch, int, groups.count);
    Round round = {groups.items, costs[bucket % 2], costs[1 - bucket % 2], previous_edges[bucket]};
    solve_edges(&round, bucket + 1, last, bucket, bucket == 0 ? 0 : last);
  }
  BucketList buckets = {NEW_ARRAY(arena, StapesBucket, count), count, count};
  for (int bucket = count - 1, edge = last; bucket >= 0; edge = previous_edges[bucket--][edge]) {
    LengthGroup top = groups.items[edge];
    buckets.items[bucket] =
        (StapesBucket){.samples = top.frames * frame_step, .tokens = with_headroom(top.most_tokens)};
  }
  arena_destroy(scratch);
  return buckets;
}

int first_bucket_for(BucketList buckets, RowLength row) {
  int index = 0;
  while (index < buckets.count &&
         (row.samples > buckets.items[index].samples || row.tokens > buckets.items[index].tokens))
    index++;
  return index;
}

BucketFit fit_rows(BucketList buckets, RowLengths rows, int64_t frame_step) {
  BucketFit fit = {0};
  int64_t real = 0, all = 0;
  for (int index = 0; index < rows.count; index++) {
    RowLength row = rows.items[index];
    int bucket = first_bucket_for(buckets, row);
    if (bucket < buckets.count) {
      real += frames_of(row.samples, frame_step);
      all += frames_of(buckets.items[bucket].samples, frame_step);
    } else {
      fit.misfits++;
      fit.most = (RowLength){larger(fit.most.samples, row.samples), larger(fit.most.tokens, row.tokens)};
    }
  }
  fit.padding = all > 0 ? (double)(all - real) / (double)all : NAN;
  return fit;
}
