// The choice of bucket edges, against trying every choice.
#include <math.h>

#include "cli/bucket_edges.h"
#include "tests/support/suite.h"

enum { FRAME_STEP = 10, MOST_FRAMES = 12 };

static int64_t draw(uint64_t *state, int64_t limit) {
  *state = *state * 2862933555777941757U + 3037000493U;
  return (int64_t)(*state >> 33) % limit;
}

static RowLengths random_rows(Arena *arena, uint64_t *state, int count, int64_t most_samples) {
  RowLengths rows = {0};
  for (int index = 0; index < count; index++) {
    int64_t samples = 1 + draw(state, 1 + draw(state, most_samples));
    APPEND(arena, rows, (RowLength){samples, draw(state, 40)});
  }
  return rows;
}

static double least_padding(RowLengths rows, int count) {
  double least = 1;
  for (unsigned edges = 1; edges < 1U << MOST_FRAMES; edges++) {
    if (__builtin_popcount(edges) > count) continue;
    StapesBucket items[MOST_FRAMES];
    BucketList buckets = {.items = items};
    for (int64_t frames = 1; frames <= MOST_FRAMES; frames++)
      if (edges >> (frames - 1) & 1) items[buckets.count++] = (StapesBucket){frames * FRAME_STEP, 100, 1};
    BucketFit fit = fit_rows(buckets, rows, FRAME_STEP);
    if (fit.misfits == 0) least = fmin(least, fit.padding);
  }
  return least;
}

static void no_other_edges_waste_less(void **state) {
  uint64_t random = *(const uint64_t *)*state;
  Arena *arena = arena_create();
  int row_count = 1 + (int)draw(&random, 60), count = 1 + (int)draw(&random, 7);
  RowLengths rows = random_rows(arena, &random, row_count, (int64_t)MOST_FRAMES * FRAME_STEP);
  BucketList buckets = least_wasteful_buckets(arena, rows, FRAME_STEP, count);
  assert_in_range(buckets.count, 1, count);
  for (int index = 1; index < buckets.count; index++) {
    assert_true(buckets.items[index - 1].samples < buckets.items[index].samples);
    assert_true(buckets.items[index - 1].tokens <= buckets.items[index].tokens);
  }
  BucketFit fit = fit_rows(buckets, rows, FRAME_STEP);
  assert_int_equal(fit.misfits, 0);
  assert_true(fit.padding == least_padding(rows, count));
  arena_destroy(arena);
}

// A search over all pairs of edges would not end.
static void many_different_lengths_are_all_held(void **state) {
  (void)state;
  uint64_t random = 1;
  Arena *arena = arena_create();
  RowLengths rows = random_rows(arena, &random, 300000, 1 << 28);
  BucketList buckets = least_wasteful_buckets(arena, rows, FRAME_STEP, 16);
  assert_int_equal(buckets.count, 16);
  assert_int_equal(fit_rows(buckets, rows, FRAME_STEP).misfits, 0);
  arena_destroy(arena);
}

static void a_row_takes_the_first_bucket_with_room_for_its_tokens(void **state) {
  (void)state;
  StapesBucket buckets[] = {{20, 3, 1}, {50, 6, 1}};
  RowLength rows[] = {{11, 3}, {10, 4}, {51, 1}, {5, 7}};
  BucketFit fit = fit_rows((BucketList){buckets, 2, 2}, (RowLengths){rows, 4, 4}, FRAME_STEP);
  assert_true(fit.padding == 4.0 / 7);
  assert_true(fit.misfits == 2 && fit.most.samples == 51 && fit.most.tokens == 7);
}

int main(int argc, char **argv) {
  Suite suite = suite_create();
  add_seeded_tests(&suite, "no_other_edges_waste_less", no_other_edges_waste_less, 60);
  ADD_TEST(&suite, many_different_lengths_are_all_held);
  ADD_TEST(&suite, a_row_takes_the_first_bucket_with_room_for_its_tokens);
  return run_suite(&suite, argc, argv);
}
