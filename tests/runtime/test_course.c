// However often the buckets or the number of replicas change, each epoch has each row once.
#include <stdlib.h>

#include "runtime/training/course.h"
#include "tests/runtime/support.h"

enum { ROWS = 53, EPOCHS = 3, TRIALS = 200 };

// One to three, of which the last holds any row.
static void choose_buckets(ProgramSettings *settings, unsigned *seed) {
  int count = settings->bucket_count = 1 + rand_r(seed) % 3, width = 30 / count;
  StapesBucket *buckets = NEW_ARRAY(test_arena, StapesBucket, count);
  for (int index = 0; index < count; index++)
    buckets[index] = (StapesBucket){width * (index + 1), 9, 1 + rand_r(seed) % 3};
  settings->buckets = buckets;
}

static void take_some_course(unsigned seed) {
  ProgramSettings settings = {.shuffle = seed % 4 != 0};
  Dataset data = {.settings = &settings};
  for (int row = 0; row < ROWS; row++)
    APPEND(test_arena, data.utterances, (Utterance){.sample_count = 1 + rand_r(&seed) % 30});
  int seen[EPOCHS][ROWS] = {0};
  json_t *record = NULL;
  for (int64_t step = 0, epoch = 0; epoch < EPOCHS;) {
    if (record == NULL || rand_r(&seed) % 2 == 0) choose_buckets(&settings, &seed);
    for (int row = 0; row < ROWS; row++)
      data.utterances.items[row].bucket =
          (int)((data.utterances.items[row].sample_count - 1) / settings.buckets[0].samples);
    settings.accumulation_steps = 1 + rand_r(&seed) % 2;
    Course course = start_course(&data, &(Replicas){.count = 1 + rand_r(&seed) % 4});
    assert_true(record == NULL || resume_course(test_arena, &course, &data, 7, record, step));
    json_decref(record);
    record = course.record;
    Sampler *sampler = sampler_create(test_arena, &course.data, settings.shuffle, 7);
    int64_t first = batch_after(&course, step);
    step += rand_r(&seed) % 4;
    for (int64_t index = first; index < batch_after(&course, step); index++) {
      epoch = index / course.batches_per_epoch;
      BatchRows batch = sampler_batch(sampler, index);
      assert_in_range(batch.count, 1, rows_per_batch(&course.data, batch.bucket));
      for (int row = 0; epoch < EPOCHS && row < batch.count; row++) seen[epoch][batch.rows[row]]++;
    }
  }
  json_decref(record);
  for (int epoch = 0; epoch < EPOCHS; epoch++)
    for (int row = 0; row < ROWS; row++) assert_int_equal(seen[epoch][row], 1);
}

static void no_row_is_lost_or_seen_twice(void **state) {
  (void)state;
  for (unsigned seed = 0; seed < TRIALS; seed++) take_some_course(seed);
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(no_row_is_lost_or_seen_twice)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
