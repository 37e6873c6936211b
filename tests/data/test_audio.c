#include <math.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/data/known_headers.h"
#include "tests/runtime/support.h"

enum {
  WAV = SF_FORMAT_WAV | SF_FORMAT_PCM_16,
  FLAC = SF_FORMAT_FLAC | SF_FORMAT_PCM_16,
  SPHERE = SF_FORMAT_NIST | SF_FORMAT_PCM_16,
  VORBIS = SF_FORMAT_OGG | SF_FORMAT_VORBIS,
  OPUS = SF_FORMAT_OGG | SF_FORMAT_OPUS,
  MP3 = SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III
};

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
  int formats[] = {WAV,
                   FLAC,
                   SF_FORMAT_WAV | SF_FORMAT_PCM_24,
                   SF_FORMAT_WAV | SF_FORMAT_FLOAT,
                   SF_FORMAT_WAV | SF_FORMAT_PCM_32,
                   SF_FORMAT_WAVEX | SF_FORMAT_DOUBLE,
                   SF_FORMAT_RF64 | SF_FORMAT_PCM_16,
                   SPHERE,
                   SPHERE | SF_ENDIAN_BIG};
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

static const char *problem_with_segment(const char *path, Segment segment) {
  int64_t count = 0;
  AudioError *error = NEW(test_arena, AudioError);
  assert_false(measure_audio((AudioSource){path, .segment = segment}, 8000, false, &count, error));
  return error->cause;
}

static const char *problem_with(const char *path) { return problem_with_segment(path, (Segment){0}); }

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

// It rises in pitch, so that no part of it is like another.
static float *chirp(int frames) {
  float *samples = NEW_ARRAY(test_arena, float, frames);
  for (int frame = 0; frame < frames; frame++)
    samples[frame] = (float)(0.5 * sin(frame * (0.1 + frame * 4e-6)));
  return samples;
}

static void every_container_tells_when_it_is_cut_off(void **state) {
  (void)state;
  int formats[] = {SPHERE,
                   SF_FORMAT_NIST | SF_FORMAT_ULAW,
                   SF_FORMAT_WAV | SF_FORMAT_ULAW | SF_ENDIAN_BIG,
                   SF_FORMAT_RF64 | SF_FORMAT_PCM_16,
                   SF_FORMAT_AIFF | SF_FORMAT_PCM_16,
                   SF_FORMAT_W64 | SF_FORMAT_PCM_16,
                   SF_FORMAT_AU | SF_FORMAT_PCM_16,
                   FLAC,
                   VORBIS,
                   OPUS,
                   MP3};
  for (int index = 0; index < COUNT_OF(formats); index++) {
    put_audio("audio", formats[index], 8000, 1, chirp(24000), 24000);
    load_audio("audio", 8000, 24000);
    size_t length = 0;
    assert_true(read_file(test_arena, "audio", &length) != NULL &&
                truncate("audio", (off_t)length * 4 / 5) == 0);
    assert_contains(problem_with("audio"), "cut off");
    AudioError error;
    AudioStream *stream = open_audio_stream("audio", NULL, 8000, &error);
    int64_t count = stream != NULL ? 1 : -1;
    for (const float *samples = NULL; count > 0;) count = read_audio_stream(stream, &samples, &error);
    if (stream != NULL) close_audio_stream(stream);
    assert_int_equal(count, -1);
    assert_contains(error.cause, "cut off");
  }
  put_text("packed.sph", "NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n");
  assert_contains(problem_with("packed.sph"), "convert it with sph2pipe");
}

static Text bytes_of(int format, const float *samples, int frames) {
  put_audio("audio", format, 8000, 1, samples, frames);
  size_t length = 0;
  const char *bytes = read_file(test_arena, "audio", &length);
  Text text = text_create(test_arena);
  text_append(&text, bytes, length);
  return text;
}

static int64_t length_of(const char *bytes, size_t length) {
  int64_t checked = 0, declared = 0;
  AudioError error;
  AudioSource source = {.bytes = bytes, .length = length};
  if (!measure_audio(source, 8000, false, &checked, &error) ||
      !measure_audio(source, 8000, true, &declared, &error))
    fail_msg("%s", error.cause);
  assert_int_equal(declared, checked);
  return checked;
}

// Its first frames are its largest, so an estimate from the file's size would fall far short.
static void mp3_is_read_to_its_end_whatever_its_header_says(void **state) {
  (void)state;
  float *samples = NEW_ARRAY(test_arena, float, 40000);
  for (int frame = 0; frame < 4000; frame++) samples[frame] = (float)(frame * frame * 37 % 101 - 50) / 100;
  Text mp3 = bytes_of(MP3, samples, 40000), twice = text_create(test_arena);
  const char *second_frame = memmem(mp3.bytes + 4, mp3.length - 4, mp3.bytes, 2);
  assert_in_range(length_of(second_frame, mp3.length - (size_t)(second_frame - mp3.bytes)), 40000, 42000);
  for (int copy = 0; copy < 2; copy++) text_append(&twice, mp3.bytes, mp3.length);
  assert_in_range(length_of(twice.bytes, twice.length), 80000, 84000);
}

static void tags_are_not_audio(void **state) {
  (void)state;
  static const char first_tag[138] = "ID3\3\0\0\0\0\1", last_tag[128] = "TAG";
  int formats[] = {FLAC, MP3};
  for (int index = 0; index < COUNT_OF(formats); index++) {
    Text audio = bytes_of(formats[index], chirp(9000), 9000), tagged = text_create(test_arena);
    text_append(&tagged, first_tag, sizeof first_tag);
    text_append(&tagged, audio.bytes, audio.length);
    text_append(&tagged, last_tag, sizeof last_tag);
    assert_int_equal(length_of(tagged.bytes, tagged.length), 9000);
  }
}

static void a_wav_header_may_be_unfinished(void **state) {
  (void)state;
  enum { WHOLE_SIZE = 4, DATA_SIZE = 40, BYTES = 2 * 9000 };
  Text wav = bytes_of(WAV, chirp(9000), 9000);
  uint32_t sizes[][2] = {
      {36, 0}, {0, 0}, {36 + BYTES, 0}, {36 + 4000, 4000}, {UINT32_MAX, UINT32_MAX}, {36 + BYTES, BYTES}};
  for (int index = 0; index < COUNT_OF(sizes); index++) {
    memcpy(wav.bytes + WHOLE_SIZE, &sizes[index][0], sizeof(uint32_t));
    memcpy(wav.bytes + DATA_SIZE, &sizes[index][1], sizeof(uint32_t));
    assert_int_equal(length_of(wav.bytes, wav.length), 9000);
  }
  static const char endings[][999] = {"", "ID3\3", "LIST\xdf\3"};
  for (int index = 0; index < COUNT_OF(endings); index++) {
    wav.length = 44 + BYTES;
    text_append(&wav, endings[index], sizeof endings[index]);
    assert_int_equal(length_of(wav.bytes, wav.length), 9000);
  }
  Text unpadded = text_create(test_arena);
  text_append(&unpadded, wav.bytes, 36);
  text_append(&unpadded, "note\3\0\0\0abc", 11);
  text_append(&unpadded, wav.bytes + 36, 8 + BYTES);
  assert_int_equal(length_of(unpadded.bytes, unpadded.length), 9000);
}

static float *load_segment(Segment segment, int64_t expected_count) {
  AudioSource source = {"audio", .segment = segment};
  int64_t checked = 0, declared = 0;
  AudioError error;
  if (!measure_audio(source, 8000, false, &checked, &error) ||
      !measure_audio(source, 8000, true, &declared, &error))
    fail_msg("%s", error.cause);
  assert_int_equal(checked, expected_count);
  assert_int_equal(declared, expected_count);
  float *samples = NEW_ARRAY(test_arena, float, checked);
  assert_true(decode_audio(source, 8000, 1, samples, checked, &error));
  return samples;
}

static void a_segment_is_that_part_of_the_whole(void **state) {
  (void)state;
  static const struct {
    int format;
    float tolerance;
  } kinds[] = {{WAV, 0},        {SF_FORMAT_WAV | SF_FORMAT_FLOAT, 0},
               {FLAC, 0},       {SPHERE, 0},
               {VORBIS, 1e-6f}, {OPUS, 2e-2f},
               {MP3, 1e-5f}};
  for (int index = 0; index < COUNT_OF(kinds); index++) {
    put_audio("audio", kinds[index].format, 8000, 1, chirp(40000), 40000);
    const float *whole = load_audio("audio", 8000, 40000);
    for (int first = 0; first < 36000; first += 5003) {
      const float *part = load_segment((Segment){first / 8000.0, .end = first / 8000.0 + 0.5}, 4000);
      for (int frame = 0; frame < 4000; frame++)
        if (fabsf(part[frame] - whole[first + frame]) > kinds[index].tolerance)
          fail_msg("format %#x, from %d: sample %d is %g and not %g", kinds[index].format, first, frame,
                   part[frame], whole[first + frame]);
    }
    load_segment((Segment){.start = 4}, 8000);
    load_segment((Segment){.start = 4, .end = 5.4}, 8000);
    load_segment((Segment){.end = 99, .may_outlast_file = true}, 40000);
    assert_contains(problem_with_segment("audio", (Segment){.start = 4, .end = 5.6}),
                    "lasts 5.00 s, and the segment ends at 5.60 s");
    assert_contains(problem_with_segment("audio", (Segment){.start = 5}), "the segment starts at 5.00 s");
    assert_contains(problem_with_segment("audio", (Segment){.start = 1e300}), "the segment starts at");
  }
}

static void a_segment_is_found_without_decoding_the_rest(void **state) {
  (void)state;
  put_audio("audio", FLAC, 8000, 1, chirp(80000), 80000);
  size_t length = 0;
  char *bytes = read_file(test_arena, "audio", &length);
  memset(bytes + length / 8, 0, 64);
  memset(bytes + length - length / 16, 0, 64);
  assert_true(write_file(test_arena, "audio", bytes, length));
  assert_contains(problem_with("audio"), "cut off");
  assert_float_equal(load_segment((Segment){.start = 6, .end = 7}, 8000)[0], chirp(80000)[48000], 1e-4);
}

static void a_segment_may_name_a_channel(void **state) {
  (void)state;
  float stereo[] = {0.5f, -0.25f, 0.125f, -0.5f};
  put_audio("audio", WAV, 8000, 2, stereo, 2);
  assert_memory_equal(load_segment((Segment){.channel = 2}, 2), ((float[]){-0.25f, -0.5f}),
                      2 * sizeof(float));
  assert_contains(problem_with_segment("audio", (Segment){.channel = 3}), "has no channel 2");
}

static void damage_within_ogg_is_named(void **state) {
  (void)state;
  const int formats[] = {VORBIS, OPUS};
  for (int index = 0; index < COUNT_OF(formats); index++) {
    Text whole = bytes_of(formats[index], chirp(80000), 80000);
    for (size_t tenth = 3; tenth < 10; tenth++) {
      char *damaged = arena_copy(test_arena, whole.bytes, whole.length);
      damaged[whole.length * tenth / 10] ^= 1;
      assert_true(write_file(test_arena, "audio", damaged, whole.length));
      const char *problem = problem_with("audio");
      if (!starts_with(problem, "cannot be read as audio")) assert_contains(problem, "is damaged");
    }
  }
}

static void ogg_pages_out_of_order_are_named(void **state) {
  (void)state;
  const int formats[] = {VORBIS, OPUS};
  for (int index = 0; index < COUNT_OF(formats); index++) {
    Text whole = bytes_of(formats[index], chirp(400000), 400000), rest = text_create(test_arena);
    const char *end = whole.bytes + whole.length, *middle = whole.bytes + whole.length / 2;
    const char *page = memmem(middle, (size_t)(end - middle), "OggS", 4);
    const char *next = memmem(page + 1, (size_t)(end - page - 1), "OggS", 4);
    text_append(&rest, whole.bytes, (size_t)(page - whole.bytes));
    text_append(&rest, next, (size_t)(end - next));
    assert_true(write_file(test_arena, "audio", rest.bytes, rest.length));
    assert_contains(problem_with("audio"), format_string(test_arena, "at byte %td is", page - whole.bytes));
    // Joined files may share their serial number.
    Text twice = text_create(test_arena);
    for (int copy = 0; copy < 2; copy++) text_append(&twice, whole.bytes, whole.length);
    assert_true(write_file(test_arena, "audio", twice.bytes, twice.length));
    assert_contains(problem_with("audio"), format_string(test_arena, "at byte %zu is", whole.length));
  }
}

static void joined_ogg_files_do_not_pass_for_the_first(void **state) {
  (void)state;
  Text joined = bytes_of(VORBIS, chirp(8000), 8000), second = bytes_of(VORBIS, chirp(4000), 4000);
  text_append(&joined, second.bytes, second.length);
  assert_true(write_file(test_arena, "audio", joined.bytes, joined.length));
  assert_contains(problem_with("audio"), "has several Ogg streams");
}

static void a_recordings_header_is_read_once(void **state) {
  (void)state;
  put_audio("a.flac", FLAC, 8000, 1, tone(8000, 8000), 8000);
  FileOpener opener = {.headers = create_known_headers()};
  AudioSource source = {"a.flac", .segment = {.start = 0, .end = 0.25}, .opener = &opener};
  int64_t count = 0;
  AudioError error;
  assert_true(measure_audio(source, 8000, true, &count, &error) && count == 2000);
  assert_int_equal(unlink("a.flac"), 0);
  source.segment = (Segment){.start = 0.5};
  assert_true(measure_audio(source, 8000, true, &count, &error) && count == 4000);
  // A true length needs the file.
  assert_false(measure_audio(source, 8000, false, &count, &error));
  assert_true(error.is_unopened);
  free(opener.headers);
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(audio_is_scaled_and_mixed),
                                     SCRATCH_TEST(audio_is_resampled),
                                     SCRATCH_TEST(lossy_formats_keep_their_length),
                                     SCRATCH_TEST(bad_audio_says_why),
                                     SCRATCH_TEST(speed_changes_length_and_pitch),
                                     SCRATCH_TEST(every_container_tells_when_it_is_cut_off),
                                     SCRATCH_TEST(mp3_is_read_to_its_end_whatever_its_header_says),
                                     SCRATCH_TEST(tags_are_not_audio),
                                     SCRATCH_TEST(damage_within_ogg_is_named),
                                     SCRATCH_TEST(ogg_pages_out_of_order_are_named),
                                     SCRATCH_TEST(joined_ogg_files_do_not_pass_for_the_first),
                                     SCRATCH_TEST(a_wav_header_may_be_unfinished),
                                     SCRATCH_TEST(a_segment_is_that_part_of_the_whole),
                                     SCRATCH_TEST(a_segment_is_found_without_decoding_the_rest),
                                     SCRATCH_TEST(a_segment_may_name_a_channel),
                                     SCRATCH_TEST(a_recordings_header_is_read_once)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
