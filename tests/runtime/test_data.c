#include <math.h>
#include <sndfile.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/data/audio.h"
#include "runtime/data/lengths.h"
#include "runtime/data/sampler.h"
#include "tests/runtime/support.h"

enum { WAV = SF_FORMAT_WAV | SF_FORMAT_PCM_16, FLAC = SF_FORMAT_FLAC | SF_FORMAT_PCM_16 };

// The rows of the file m.tsv, or the error.
static const char *listed_rows(void) {
  Manifest manifest = {0};
  if (!read_manifest(test_arena, "m.tsv", &manifest, &test_diagnostics)) return take_messages();
  Text text = text_create(test_arena);
  for (const ManifestRow *row = manifest.items; row < manifest.items + manifest.count; row++)
    if (row->problem != NULL)
      text_print(&text, "%d: %s;", row->location.line, row->problem);
    else
      text_print(&text, "%s|%g|%s;", row->path, row->seconds, row->transcript);
  return text.bytes;
}

static const char *rows_of(const char *manifest) {
  put_text("m.tsv", manifest);
  return listed_rows();
}

static void manifests_may_be_saved_any_way(void **state) {
  (void)state;
  const char *forms[] = {
      HEADER "a b.wav\t1.5\tsay \"hi\nc.wav\t2\t\n",
      "\xef\xbb\xbfPATH\tDURATION\tTRANSCRIPT\r\na b.wav\t1.5\tsay \"hi\r\n\r\n\t\t\r\nc.wav\t2\t",
      "PATH\tDURATION\tTRANSCRIPT\ra b.wav \t 1,5\tsay \"hi\t\rc.wav\t2\t\r",
      "My corpus\n\nspeaker\tTranscript\tduration\tpath\nx\tsay \"hi\t1.5\ta b.wav\ny\t\t2\tc.wav\n",
      "\"PATH\"\t\"DURATION\"\t\"TRANSCRIPT\"\n\"a b.wav\"\t\"1.5\"\t\"say \"\"hi\"\nc.wav\t2\t\"\"\n",
      "a b.wav\t1.5\tsay \"hi\nc.wav\t2\t\n",
  };
  const char *expected = "a b.wav|1.5|say \"hi;c.wav|2|;";
  for (int index = 0; index < COUNT_OF(forms); index++) assert_string_equal(rows_of(forms[index]), expected);
  Text utf16 = text_create(test_arena);
  text_append(&utf16, "\xff\xfe", 2);
  for (const char *letter = forms[0]; *letter != '\0'; letter++) text_append(&utf16, (char[]){*letter, 0}, 2);
  assert_true(write_file(test_arena, "m.tsv", utf16.bytes, utf16.length));
  assert_string_equal(listed_rows(), expected);
}

static void bad_manifests_say_why(void **state) {
  (void)state;
  assert_contains(listed_rows(), "m.tsv: error: cannot read the manifest: No such file");
  assert_contains(rows_of(""), "must start with the header");
  assert_contains(rows_of("PATH,DURATION,TRANSCRIPT\na.wav,1,x\n"), "separated by tabs");
  assert_contains(rows_of("a.wav\t?\tnot a title\nb.wav\t1\tx\n"), "must start with the header");
  assert_contains(rows_of(HEADER), "the manifest has no rows");
  assert_string_equal(rows_of(HEADER "\na.wav\t1\n\t1\tx\nb.wav\t1\tcaf\xe9\nc.wav\tnan\t\"a\" or \"b\"\n"),
                      "3: the row has 2 of the 3 tab-separated columns;4: the row has no PATH;"
                      "5: the row is not UTF-8; save the manifest in that encoding;c.wav|0|\"a\" or \"b\";");
}

static float *tone(int sample_rate, int frames) {
  float *samples = NEW_ARRAY(test_arena, float, frames);
  for (int frame = 0; frame < frames; frame++)
    samples[frame] = (float)(0.5 * sin(2 * M_PI * 440 * frame / sample_rate));
  return samples;
}

static float *load_audio(const char *path, int sample_rate, int64_t expected_count) {
  int64_t checked = 0, declared = 0;
  AudioError error;
  assert_true(measure_audio((AudioSource){.path = path}, sample_rate, false, &checked, &error) &&
              measure_audio((AudioSource){.path = path}, sample_rate, true, &declared, &error));
  assert_int_equal(checked, expected_count);
  assert_int_equal(declared, expected_count);
  float *samples = NEW_ARRAY(test_arena, float, checked);
  assert_true(decode_audio((AudioSource){.path = path}, sample_rate, 1, samples, checked, &error));
  return samples;
}

static void audio_is_scaled_and_mixed(void **state) {
  (void)state;
  float stereo[] = {-1, -1, 0.5f, 0, 3.0f / 32768, -1.0f / 32768}, mono[] = {-1, 0.25f, 1.0f / 32768};
  int formats[] = {WAV, FLAC, SF_FORMAT_WAV | SF_FORMAT_PCM_24, SF_FORMAT_WAV | SF_FORMAT_FLOAT};
  for (int index = 0; index < COUNT_OF(formats); index++) {
    put_audio("audio", formats[index], 8000, 2, stereo, 3);
    assert_memory_equal(load_audio("audio", 8000, 3), mono, sizeof mono);
  }
}

static void audio_is_resampled(void **state) {
  (void)state;
  enum { COUNT = 24000, EDGE = 400 };
  const float *expected = tone(16000, COUNT);
  int rates[] = {8000, 22050, 44100};
  for (int index = 0; index < COUNT_OF(rates); index++) {
    int frames = rates[index] * 3 / 2;
    put_audio("tone.flac", FLAC, rates[index], 1, tone(rates[index], frames), frames);
    const float *samples = load_audio("tone.flac", 16000, COUNT);
    for (int frame = EDGE; frame < COUNT - EDGE; frame++)
      assert_float_equal(samples[frame], expected[frame], 1e-4);
  }
}

static void lossy_formats_keep_their_length(void **state) {
  (void)state;
  int formats[] = {SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_OGG | SF_FORMAT_OPUS,
                   SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III};
  for (int index = 0; index < COUNT_OF(formats); index++) {
    put_audio("audio", formats[index], 48000, 1, tone(48000, 24000), 24000);
    const float *samples = load_audio("audio", 16000, 8000);
    double power = 0;
    for (int frame = 0; frame < 8000; frame++) power += samples[frame] * samples[frame] / 8000;
    assert_float_equal(power, 0.125, 0.015);
  }
}

static const char *problem_with(const char *path) {
  int64_t count = 0;
  AudioError *error = NEW(test_arena, AudioError);
  assert_false(measure_audio((AudioSource){.path = path}, 8000, false, &count, error));
  return error->cause;
}

static void bad_audio_says_why(void **state) {
  (void)state;
  assert_contains(problem_with("absent.wav"), "No such file");
  assert_contains(problem_with("."), "is not a regular file");
  put_text("empty.wav", "");
  assert_contains(problem_with("empty.wav"), "is empty");
  put_text("text.wav", "These are words and not audio at all.");
  assert_contains(problem_with("text.wav"), "cannot be read as audio");
  float *samples = tone(8000, 40000);
  put_audio("header.wav", WAV, 8000, 1, samples, 0);
  assert_contains(problem_with("header.wav"), "has no samples");
  put_audio("cut.flac", FLAC, 8000, 1, samples, 40000);
  assert_int_equal(truncate("cut.flac", 5000), 0);
  assert_contains(problem_with("cut.flac"), "cut off");
  put_audio("cut.wav", WAV, 8000, 1, samples, 40000);
  assert_int_equal(truncate("cut.wav", 44 + 2 * 39978), 0);
  load_audio("cut.wav", 8000, 39978);
  assert_int_equal(truncate("cut.wav", 44 + 2 * 16000), 0);
  assert_contains(problem_with("cut.wav"), "is cut off after 2.00 s of 5.00 s");
  samples[20000] = NAN;
  put_audio("nan.wav", SF_FORMAT_WAV | SF_FORMAT_FLOAT, 8000, 1, samples, 40000);
  assert_contains(problem_with("nan.wav"), "not finite, at 2.500 s");
}

static void speed_changes_length_and_pitch(void **state) {
  (void)state;
  put_audio("a.wav", WAV, 8000, 1, tone(8000, 4400), 4400);
  float samples[8000];
  AudioError error;
  assert_int_equal(length_at_speed(8800, 1.1), 8000);
  assert_true(decode_audio((AudioSource){.path = "a.wav"}, 16000, 1.1, samples, 8000, &error));
  for (int index = 500; index < 7500; index++)
    assert_float_equal(samples[index], 0.5 * sin(2 * M_PI * 484 * index / 16000), 1e-3);
}

static void planning_prefers_the_audio_to_the_duration(void **state) {
  (void)state;
  put_text("corpus/m.tsv", HEADER
           "beside.wav\t9\tab\nhere.wav\t9\ta\nabsent.wav\t1.5\tabc\nabsent.wav\t\ta\nhere.wav\t1\t4\n");
  put_audio("corpus/beside.wav", WAV, 8000, 1, tone(8000, 100), 100);
  put_audio("beside.wav", WAV, 8000, 1, tone(8000, 7), 7);
  put_audio("here.wav", WAV, 16000, 1, tone(16000, 300), 300);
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
            .sample_count = rows[row].samples, .labels.count = rows[row].tokens, .bucket = rows[row].before});
  assert_int_equal(batches_per_epoch(&dataset), 4);
  fill_spare_places(&dataset);
  assert_int_equal(batches_per_epoch(&dataset), 3);
  for (int row = 0; row < COUNT_OF(rows); row++)
    assert_int_equal(dataset.utterances.items[row].bucket, rows[row].after);
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(manifests_may_be_saved_any_way),
                                     SCRATCH_TEST(bad_manifests_say_why),
                                     SCRATCH_TEST(audio_is_scaled_and_mixed),
                                     SCRATCH_TEST(audio_is_resampled),
                                     SCRATCH_TEST(lossy_formats_keep_their_length),
                                     SCRATCH_TEST(bad_audio_says_why),
                                     SCRATCH_TEST(speed_changes_length_and_pitch),
                                     SCRATCH_TEST(planning_prefers_the_audio_to_the_duration),
                                     SCRATCH_TEST(an_epoch_has_each_row_once),
                                     SCRATCH_TEST(spare_places_go_to_the_longest_rows_that_fit),
                                     SCRATCH_TEST(batches_depend_on_seed_and_index_alone)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
