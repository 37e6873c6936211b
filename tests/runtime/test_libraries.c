// What a program does without its optional libraries, and that doing without them changes no result.
//
// A library stays open once it is found, so the tests that need one come last.
#include <dlfcn.h>
#include <math.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/data/audio.h"
#include "runtime/data/dataset.h"
#include "runtime/libraries/optional_library.h"
#include "tests/runtime/support.h"

enum { RATE = 8000, FRAMES = 9001, WAV = SF_FORMAT_WAV | SF_FORMAT_PCM_16 };

// The linker sends the runtime's calls of dlopen here.
static bool libraries_are_hidden = true;
void *real_dlopen(const char *file, int flags) __asm__("__real_dlopen");
void *wrapped_dlopen(const char *file, int flags) __asm__("__wrap_dlopen");

void *wrapped_dlopen(const char *file, int flags) {
  return real_dlopen(libraries_are_hidden ? "libhidden.so" : file, flags);
}

static float *noise(int count) {
  float *samples = NEW_ARRAY(test_arena, float, count);
  unsigned short seed[3] = {1, 2, 3};
  for (int index = 0; index < count; index++) samples[index] = (float)pow(2 * erand48(seed) - 1, 3);
  samples[0] = -1, samples[1] = 1;
  return samples;
}

static void expect_what_libsndfile_reads(const char *path) {
  SF_INFO info = {0};
  SNDFILE *file = sf_open(path, SFM_READ, &info);
  assert_non_null(file);
  float *expected = NEW_ARRAY(test_arena, float, info.frames *info.channels);
  assert_int_equal(sf_readf_float(file, expected, info.frames), info.frames);
  sf_close(file);
  for (int64_t frame = 0; info.channels > 1 && frame < info.frames; frame++) {
    float sum = 0;
    for (int channel = 0; channel < info.channels; channel++)
      sum += expected[frame * info.channels + channel];
    expected[frame] = sum / (float)info.channels;
  }
  int64_t count = 0;
  AudioError error;
  if (!measure_audio((AudioSource){.path = path}, RATE, false, &count, &error)) fail_msg("%s", error.cause);
  assert_int_equal(count, info.frames);
  float *samples = NEW_ARRAY(test_arena, float, count);
  assert_true(decode_audio((AudioSource){.path = path}, RATE, 1, samples, count, &error));
  assert_memory_equal(samples, expected, (size_t)count * sizeof(float));
}

static void plain_wav_needs_no_library(void **state) {
  (void)state;
  int containers[] = {SF_FORMAT_WAV, SF_FORMAT_WAVEX};
  int encodings[] = {SF_FORMAT_PCM_U8, SF_FORMAT_PCM_16, SF_FORMAT_PCM_24, SF_FORMAT_PCM_32,
                     SF_FORMAT_FLOAT,  SF_FORMAT_DOUBLE, SF_FORMAT_ULAW,   SF_FORMAT_ALAW};
  for (int container = 0; container < COUNT_OF(containers); container++)
    for (int encoding = 0; encoding < COUNT_OF(encodings); encoding++)
      for (int channels = 1; channels <= 3; channels++) {
        put_audio("a.wav", containers[container] | encodings[encoding], RATE, channels,
                  noise(FRAMES * channels), FRAMES);
        expect_what_libsndfile_reads("a.wav");
      }
}

// Writes a.wav: a 16-bit stereo file with `removed` bytes at `position` replaced. Its "data" chunk is at 36.
static void put_edited_wav(size_t position, size_t removed, const char *added, size_t added_bytes) {
  put_audio("a.wav", WAV, RATE, 2, noise(200), 100);
  size_t length = 0;
  const char *bytes = read_file(test_arena, "a.wav", &length);
  Text edited = text_create(test_arena);
  text_append(&edited, bytes, position);
  text_append(&edited, added, added_bytes);
  text_append(&edited, bytes + position + removed, length - position - removed);
  assert_true(write_file(test_arena, "a.wav", edited.bytes, edited.length));
}

static void wav_may_be_saved_any_way(void **state) {
  (void)state;
  const struct {
    size_t position, removed;
    const char *added;
    size_t added_bytes;
  } edits[] = {{36, 0, "note\3\0\0\0abc\0", 12},  // A chunk of odd length.
               {12, 0, "JUNK\4\0\0\0abcd", 12},   // One before the format.
               {444, 0, "note\4\0\0\0abcd", 12},  // One after the samples.
               {40, 4, "\xff\xff\xff\xff", 4},    // Written to a pipe.
               {437, 7, "", 0}};                  // Cut off inside a frame.
  for (int index = 0; index < COUNT_OF(edits); index++) {
    put_edited_wav(edits[index].position, edits[index].removed, edits[index].added, edits[index].added_bytes);
    expect_what_libsndfile_reads("a.wav");
  }
}

static void odd_headers_are_left_to_libsndfile(void **state) {
  (void)state;
  size_t fields[] = {16, 20, 22, 24, 32, 34};  // The format's length and its members.
  for (int index = 0; index < COUNT_OF(fields); index++) {
    put_edited_wav(fields[index], 2, "\0", 2);
    int64_t count = 0;
    AudioError error;
    assert_false(measure_audio((AudioSource){.path = "a.wav"}, RATE, false, &count, &error));
    assert_true(error.lacks_library);
  }
}

// The messages from loading a manifest of a good row and two of `path`, which must fail.
static const char *messages_for(const char *path) {
  put_audio("good.wav", WAV, RATE, 1, noise(100), 100);
  put_text("m.tsv", format_string(test_arena, HEADER "good.wav\t1\ta\n%s\t1\ta\n%s\t1\ta\n", path, path));
  TokenizerSettings characters = {"characters", "NFKC", ENGLISH, strlen(ENGLISH), 0, {0}};
  ProgramSettings settings = {
      .decoder = "ctc", .sample_rate = RATE, .buckets = &(StapesBucket){RATE, 4, 1}, .bucket_count = 1};
  DatasetOptions options = {&settings, tokenizer_create(test_arena, &characters, NOWHERE, &test_diagnostics),
                            .threads = 2, .skip_invalid = true};
  Dataset dataset;
  assert_false(load_dataset(test_arena, &(const char *){"m.tsv"}, 1, options, &dataset, &test_diagnostics));
  const char *messages = take_messages();
  assert_string_equal(strchr(messages, '\n'), "\n");
  return messages;
}

static void a_missing_library_is_named_once_and_skips_no_row(void **state) {
  (void)state;
  put_audio("a.flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16, RATE, 1, noise(100), 100);
  const char *messages = messages_for("a.flac");
  assert_contains(messages, "m.tsv:3: error: ");
  assert_contains(messages,
                  "is not a plain WAV file, so it needs libsndfile.so.1: install the package libsndfile1");
  put_audio("fast.wav", WAV, 2 * RATE, 1, noise(100), 100);
  assert_contains(messages_for("fast.wav"),
                  "is at 16000 Hz and not 8000 Hz, so it needs libsoxr.so.0: install the package libsoxr0");
  TokenizerSettings pieces = {"sentencepiece", "NFKC", "", 0, 0, {0}};
  assert_null(tokenizer_create(test_arena, &pieces, NOWHERE, &test_diagnostics));
  assert_contains(take_messages(), "needs libsentencepiece.so.0: install the package libsentencepiece0");
}

static void other_wav_encodings_go_to_libsndfile(void **state) {
  (void)state;
  libraries_are_hidden = false;
  int formats[] = {SF_FORMAT_WAV | SF_FORMAT_ULAW, SF_FORMAT_WAVEX | SF_FORMAT_ALAW, WAV | SF_ENDIAN_BIG,
                   SF_FORMAT_RF64 | SF_FORMAT_PCM_16};
  for (int index = 0; index < COUNT_OF(formats); index++) {
    put_audio("a.wav", formats[index], RATE, 1, noise(FRAMES), FRAMES);
    expect_what_libsndfile_reads("a.wav");
  }
}

// The build puts the outer library, and the inner one that it needs, in this program's folder.
static void libraries_are_found_beside_the_program(void **state) {
  (void)state;
  libraries_are_hidden = false;
  int (*outer)(void) = NULL;
  LibraryFunction functions[] = {{"outer", &outer}, {"newer", &outer}};
  OptionalLibrary library = {"libbeside_outer.so", "beside", functions, 2, false};
  LibraryError error;
  assert_false(open_optional_library(&library, &error));
  assert_contains(error.text, "the one found lacks newer");
  library.function_count = 1;
  assert_true(open_optional_library(&library, &error));
  assert_int_equal(outer(), 42);
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(plain_wav_needs_no_library),
                                     SCRATCH_TEST(wav_may_be_saved_any_way),
                                     SCRATCH_TEST(odd_headers_are_left_to_libsndfile),
                                     SCRATCH_TEST(a_missing_library_is_named_once_and_skips_no_row),
                                     SCRATCH_TEST(other_wav_encodings_go_to_libsndfile),
                                     SCRATCH_TEST(libraries_are_found_beside_the_program)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
