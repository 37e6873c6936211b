#include <fcntl.h>
#include <math.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/data/file_opener.h"
#include "runtime/data/lengths.h"
#include "runtime/data/manifest_reader.h"
#include "runtime/data/sampler.h"
#include "tests/runtime/support.h"

enum { WAV = SF_FORMAT_WAV | SF_FORMAT_PCM_16 };

static void planning_prefers_the_audio_to_the_duration(void **state) {
  (void)state;
  static const float silence[300];
  put_text("corpus/m.tsv", HEADER
           "beside.wav\t9\tab\nhere.wav\t9\ta\nabsent.wav\t1.5\tabc\nabsent.wav\t\ta\nhere.wav\t1\t4\n");
  put_audio("corpus/beside.wav", WAV, 8000, 1, silence, 100);
  put_audio("beside.wav", WAV, 8000, 1, silence, 7);
  put_audio("here.wav", WAV, 16000, 1, silence, 300);
  TokenizerSettings settings = {"characters", "NFKC", ENGLISH, strlen(ENGLISH), 0, {0}};
  Tokenizer *tokenizer = tokenizer_create(test_arena, &settings, NOWHERE, &test_diagnostics);
  RowLengths lengths = {0};
  int row_count = 0;
  PathList paths = {(const char *[]){"corpus/m.tsv"}, 1, 1};
  assert_true(read_row_lengths(test_arena, paths, tokenizer, 16000, &lengths, &row_count, &test_diagnostics));
  RowLength expected[] = {{200, 2}, {300, 1}, {24000, 3}};
  assert_int_equal(lengths.count, COUNT_OF(expected));
  assert_memory_equal(lengths.items, expected, sizeof expected);
  const char *messages = take_messages();
  assert_contains(messages, "m.tsv:5: warning: DURATION is no length");
  assert_contains(messages, "m.tsv:6: warning: the vocabulary lacks the character '4'");
  assert_contains(messages, "without 2 of 5 rows");
  assert_int_equal(row_count, 5);
}

static Dataset load_manifest(const char *path) {
  static const StapesBucket bucket = {INT32_MAX, 9, 1};
  static const ProgramSettings settings = {.sample_rate = 100, .buckets = &bucket, .bucket_count = 1};
  DatasetOptions options = {&settings, .threads = 2, .skip_invalid = true, .only_audio = true,
                            .folder = "run"};
  Dataset dataset = {0};
  assert_true(load_dataset(test_arena, &path, 1, options, &dataset, &test_diagnostics));
  return dataset;
}

static Dataset load_remembering(void) { return load_manifest("m.tsv"); }

static int count_descriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 1024; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

// Files are closed in runs of descriptors, and one that is not the check's may lie in the way of a run.
static void the_check_closes_its_own_files_and_no_others(void **state) {
  (void)state;
  static const float silence[300];
  Text manifest = text_create(test_arena);
  text_print(&manifest, "path,text\n");
  for (int row = 1; row <= 100; row++) {
    put_audio(format_string(test_arena, "%d.wav", row), WAV, 100, 1, silence, row);
    text_print(&manifest, "%d.wav,a\n", row);
  }
  put_text("m.csv", manifest.bytes);
  int first = open("m.csv", O_RDONLY), in_the_way = fcntl(first, F_DUPFD, first + 5),
      before = count_descriptors();
  Dataset dataset = load_manifest("m.csv");
  assert_int_equal(dataset.utterances.count, 100);
  for (int row = 0; row < 100; row++) assert_int_equal(dataset.utterances.items[row].sample_count, row + 1);
  assert_int_equal(count_descriptors(), before);
  assert_int_equal(close(in_the_way) | close(first), 0);
}

static void files_close_together_around_one_in_use(void **state) {
  (void)state;
  put_text("a", "a");
  int first = open("a", O_RDONLY), in_the_way = fcntl(first, F_DUPFD, first + 2),
      before = count_descriptors();
  FileOpener opener = {0};
  for (int count = 1; count <= 2 * MOST_SPENT + 3; count++) {
    release_file(&opener, open_next_file(&opener, "a"));
    assert_int_equal(count_descriptors(), before + count % MOST_SPENT);
  }
  close_opener(&opener);
  assert_int_equal(count_descriptors(), before);
  assert_int_equal(close(in_the_way) | close(first), 0);
}

static void planning_closes_the_files_that_it_warns_of(void **state) {
  (void)state;
  static const float silence[300];
  put_audio("a.wav", WAV, 100, 1, silence, 300);
  put_text("m.csv", "path,offset,duration,text\na.wav,0,1,a\na.wav,2,5,a\n");
  RowLengths lengths = {0};
  int row_count = 0, before = count_descriptors();
  PathList paths = {(const char *[]){"m.csv"}, 1, 1};
  assert_true(read_row_lengths(test_arena, paths, NULL, 100, &lengths, &row_count, &test_diagnostics));
  assert_contains(take_messages(), "the segment ends at 7.00 s");
  assert_int_equal(count_descriptors(), before);
}

static void short_decimals_round_as_long_ones(void **state) {
  (void)state;
  const char *texts[] = {"0.1",
                         "5.855",
                         "12.",
                         ".3",
                         "007",
                         "0.00000000000003",
                         "123456789.123456",
                         "9007199254740993",
                         "0.12345678901234567"};
  for (int index = 0; index < COUNT_OF(texts); index++)
    assert_true(parse_decimal(texts[index]) == strtod(texts[index], NULL));
  assert_true(isnan(parse_decimal(".")) && isnan(parse_decimal("")) && isnan(parse_decimal("1.2.3")));
}

static void a_stray_file_draws_a_warning(void **state) {
  (void)state;
  static const float silence[300];
  put_text("corpus/mixed.csv", "path,text\nbeside.wav,a\nhere.wav,a\n");
  put_text("corpus/here.csv", "path,text\nhere.wav,a\n");
  put_audio("corpus/beside.wav", WAV, 100, 1, silence, 300);
  put_audio("here.wav", WAV, 100, 1, silence, 300);
  assert_int_equal(load_manifest("corpus/here.csv").utterances.count, 1);
  assert_string_equal(take_messages(), "");
  assert_int_equal(load_manifest("corpus/mixed.csv").utterances.count, 2);
  assert_contains(take_messages(),
                  "corpus/mixed.csv:3: warning: the audio is taken from the working directory");
}

// A file whose size and time are as they were is not opened, so spoiling it so shows what was remembered.
static void checked_audio_is_not_read_again(void **state) {
  (void)state;
  enum { HALF_HOUR = 1800 * 100 };
  const float *silence = NEW_ARRAY(test_arena, float, HALF_HOUR);
  put_audio("a.flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16, 100, 1, silence, HALF_HOUR);
  put_audio("b.wav", WAV, 100, 1, silence, HALF_HOUR);
  put_text("m.tsv", "path,text\na.flac,a\n");
  load_remembering();
  assert_false(path_exists("run"));
  put_text("m.tsv", "path,text,offset,duration\nb.wav,b,0,1800\nb.wav,b,1000,800\na.flac,a,,\n");
  uint64_t fingerprint = load_remembering().fingerprint;

  struct stat status;
  assert_true(stat("a.flac", &status) == 0 && truncate("a.flac", 0) == 0 &&
              truncate("a.flac", status.st_size) == 0);
  assert_int_equal(utimensat(AT_FDCWD, "a.flac", (struct timespec[]){status.st_atim, status.st_mtim}, 0), 0);
  Dataset again = load_remembering();
  assert_int_equal(again.fingerprint, fingerprint);
  assert_int_equal(again.utterances.items[1].sample_count, 800 * 100);
  assert_string_equal(take_messages(), "");

  size_t length = 0;
  char *log = read_file(test_arena, "run/checked-audio", &length);
  assert_int_equal(length, 3 * 16);
  log[8] ^= 1;
  assert_true(write_file(test_arena, "run/checked-audio", log, length + 1));
  assert_int_equal(load_remembering().fingerprint, fingerprint);
  assert_true(read_file(test_arena, "run/checked-audio", &length) != NULL && length == 64);

  assert_int_equal(utimensat(AT_FDCWD, "a.flac", (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
  assert_int_equal(load_remembering().skipped_count, 1);
  assert_contains(take_messages(), "m.tsv:4: warning: 'a.flac' cannot be read as audio");
}

enum { ROWS = 23, BATCHES = 8 };

// The first bucket gets 15 rows, which leaves one batch short; the second none; the third rows 0, 3, 6...
static Dataset *sample_dataset(void) {
  static const StapesBucket buckets[] = {{1, 1, 4}, {2, 1, 5}, {3, 1, 2}};
  static const ProgramSettings settings = {.buckets = buckets, .bucket_count = COUNT_OF(buckets)};
  Dataset *dataset = NEW(test_arena, Dataset);
  dataset->settings = &settings;
  for (int row = 0; row < ROWS; row++)
    APPEND(test_arena, dataset->utterances, (Utterance){.bucket = row % 3 ? 0 : 2});
  return dataset;
}

static const char *describe_epoch(Sampler *sampler, int64_t epoch) {
  Text text = text_create(test_arena);
  for (int index = 0; index < BATCHES; index++) {
    BatchRows batch = sampler_batch(sampler, epoch * BATCHES + index);
    for (int row = 0; row < batch.count; row++)
      text_print(&text, "%d%c", batch.rows[row], row + 1 < batch.count ? ' ' : '|');
  }
  return text.bytes;
}

static void an_epoch_has_each_row_once(void **state) {
  (void)state;
  Dataset *dataset = sample_dataset();
  assert_int_equal(batches_per_epoch(dataset), BATCHES);
  Sampler *sampler = sampler_create(test_arena, dataset, true, 5);
  int times_short[BATCHES] = {0}, times_first[ROWS] = {0};
  for (int epoch = 0; epoch < 1000; epoch++) {
    int seen[ROWS] = {0};
    for (int index = 0; index < BATCHES; index++) {
      BatchRows batch = sampler_batch(sampler, epoch * BATCHES + index);
      times_short[index] += batch.count < dataset->settings->buckets[batch.bucket].batch;
      times_first[batch.rows[0]] += index == 0;
      for (int row = 0; row < batch.count; row++)
        seen[batch.rows[row]] += dataset->utterances.items[batch.rows[row]].bucket == batch.bucket;
    }
    for (int row = 0; row < ROWS; row++) assert_int_equal(seen[row], 1);
  }
  // Means of 125, and of 33 or 62: any batch and any row can come anywhere.
  for (int index = 0; index < BATCHES; index++) assert_in_range(times_short[index], 80, 170);
  for (int row = 0; row < ROWS; row++) assert_in_range(times_first[row], 10, 100);
}

static void batches_depend_on_seed_and_index_alone(void **state) {
  (void)state;
  Dataset *dataset = sample_dataset();
  Sampler *used = sampler_create(test_arena, dataset, true, 1);
  const char *first = describe_epoch(used, 0), *later = describe_epoch(used, 1000000000);
  assert_string_not_equal(first, later);
  assert_string_equal(describe_epoch(used, 0), first);
  assert_string_equal(describe_epoch(sampler_create(test_arena, dataset, true, 1), 1000000000), later);
  assert_string_not_equal(describe_epoch(sampler_create(test_arena, dataset, true, 2), 0), first);
  assert_string_equal(describe_epoch(sampler_create(test_arena, dataset, false, 1), 3),
                      "0 3|1 2 4 5|6 9|7 8 10 11|12 15|13 14 16 17|18 21|19 20 22|");
}

static void spare_places_go_to_the_longest_rows_that_fit(void **state) {
  (void)state;
  static const StapesBucket buckets[] = {{10, 9, 2}, {20, 9, 2}, {30, 5, 3}, {40, 9, 2}};
  static const ProgramSettings settings = {.buckets = buckets, .bucket_count = COUNT_OF(buckets)};
  static const struct {
    int samples, tokens, before, after;
  } rows[] = {{5, 1, 0, 0},  {9, 1, 0, 2},  {7, 1, 0, 1}, {6, 1, 0, 0},
              {19, 6, 1, 1}, {12, 5, 1, 2}, {25, 1, 2, 2}};
  Dataset dataset = {.settings = &settings};
  for (int row = 0; row < COUNT_OF(rows); row++)
    APPEND(
        test_arena, dataset.utterances,
        (Utterance){
            .sample_count = rows[row].samples, .label_count = rows[row].tokens, .bucket = rows[row].before});
  assert_int_equal(batches_per_epoch(&dataset), 4);
  fill_spare_places(&dataset);
  assert_int_equal(batches_per_epoch(&dataset), 3);
  for (int row = 0; row < COUNT_OF(rows); row++)
    assert_int_equal(dataset.utterances.items[row].bucket, rows[row].after);
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(planning_prefers_the_audio_to_the_duration),
                                     SCRATCH_TEST(checked_audio_is_not_read_again),
                                     SCRATCH_TEST(the_check_closes_its_own_files_and_no_others),
                                     SCRATCH_TEST(files_close_together_around_one_in_use),
                                     SCRATCH_TEST(planning_closes_the_files_that_it_warns_of),
                                     SCRATCH_TEST(short_decimals_round_as_long_ones),
                                     SCRATCH_TEST(a_stray_file_draws_a_warning),
                                     SCRATCH_TEST(an_epoch_has_each_row_once),
                                     SCRATCH_TEST(spare_places_go_to_the_longest_rows_that_fit),
                                     SCRATCH_TEST(batches_depend_on_seed_and_index_alone)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
