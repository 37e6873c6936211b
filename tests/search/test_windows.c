// Long recordings through a program whose frames say which samples they came from.
#include <math.h>
#include <string.h>

#include "runtime/inference/frame_source.h"
#include "runtime/inference/pauses.h"
#include "tests/runtime/image_builder.h"

enum { RATE = 1000, FRAME = 20, WINDOW_FRAMES = 140 };

// A frame's elements.
enum { NUMBER, FRAMES_BEFORE, FRAMES_AFTER, WIDTH };

// As a model that pads its input has them.
static int extra_frames;

static void encode_rows(void *const *arguments, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  int64_t samples = ((const StapesBucket *)arguments[0])->samples;
  for (int64_t row = begin; row < end; row++) {
    int32_t whole = ((const int32_t *)arguments[2])[row] / FRAME;
    int32_t count = ((int32_t *)arguments[4])[row] = whole == 0 ? 0 : whole + extra_frames;
    for (int64_t index = 0; index < count; index++) {
      const float *audio = (const float *)arguments[1] + row * samples + index * FRAME;
      float *frame = (float *)arguments[3] + (row * (samples / FRAME + 1) + index) * WIDTH;
      frame[NUMBER] = index < whole ? roundf((audio[0] + audio[1]) * 2048) : -1;
      frame[FRAMES_BEFORE] = (float)index;
      frame[FRAMES_AFTER] = (float)(whole - 1 - index);
    }
  }
}

static void add_bucket(ImageBuilder *builder, StapesBucket bucket) {
  image_entry(builder, "decode", builder->buckets.count);
  APPEND(test_arena, builder->buckets, bucket);
  int64_t frames = bucket.samples / FRAME + 1;
  StapesArgument ports[5] = {image_constant(builder, &bucket, sizeof bucket)};
  ports[1] = image_tensor(builder, "audio", STAPES_INPUT, STAPES_F32, bucket.batch, bucket.samples);
  ports[2] = image_tensor(builder, "sample_counts", STAPES_INPUT, STAPES_I32, bucket.batch, 0);
  ports[3] = image_tensor(builder, "frames", STAPES_OUTPUT, STAPES_F32, bucket.batch, frames * WIDTH);
  StapesTensor *tensor = &builder->tensors.items[builder->tensors.count - 1];
  tensor->rank = 3;
  tensor->sizes[1] = frames;
  tensor->sizes[2] = WIDTH;
  ports[4] = image_tensor(builder, "frame_counts", STAPES_OUTPUT, STAPES_I32, bucket.batch, 0);
  image_command(builder, "encode", encode_rows, (StapesCommand){.count = bucket.batch}, ports, 5);
}

typedef struct {
  int64_t number;
  float values[WIDTH];
  int32_t starts_utterance;
} Heard;

typedef struct {
  LIST(Heard) frames;
  int pause_count, widest_batch;
  bool is_after_pause;
} Hearing;

static StapesStatus take(void *context, const FrameSpan *spans, int count, StapesError *error) {
  (void)error;
  Hearing *hearing = context;
  if (count > hearing->widest_batch) hearing->widest_batch = count;
  for (const FrameSpan *span = spans; span < spans + count; span++) {
    for (int64_t index = 0; index < span_length(span); index++) {
      Heard heard = {frame_number(span, index), .starts_utterance = hearing->is_after_pause};
      memcpy(heard.values, span->frames + index * WIDTH, sizeof heard.values);
      APPEND(test_arena, hearing->frames, heard);
      hearing->is_after_pause = false;
    }
    hearing->pause_count += span->ending == SPAN_ENDS_AT_PAUSE;
    hearing->is_after_pause |= span->ending == SPAN_ENDS_AT_PAUSE;
  }
  return STAPES_OK;
}

typedef struct {
  LIST(float) samples;
  LIST(bool) is_quiet;  // For each frame.
} Recording;

// The lengths, in frames, are by turns of sound and of silence. A frame's mean tells its number.
static Recording recording_of(const int *lengths, int count) {
  Recording recording = {0};
  for (int part = 0; part < count; part++)
    for (int frame = 0; frame < lengths[part]; frame++) {
      float mean = (float)recording.is_quiet.count / 4096, swing = part % 2 == 0 ? 0.25F : 0.001F;
      for (int sample = 0; sample < FRAME; sample++)
        APPEND(test_arena, recording.samples, sample % 2 == 0 ? mean + swing : mean - swing);
      APPEND(test_arena, recording.is_quiet, part % 2 == 1);
    }
  return recording;
}
#define RECORDING(...) recording_of((int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__})))

static Hearing hear_in_windows(Recording recording, int batch, int piece, int64_t window_frames) {
  ImageBuilder builder = image_begin();
  add_bucket(&builder, (StapesBucket){window_frames * FRAME / 2, 0, batch + 1});
  add_bucket(&builder, (StapesBucket){window_frames * FRAME + 7, 0, batch});
  const StapesHeader *image = image_finish(&builder);
  StapesProgram *program = NULL;
  Encoder *encoder = NULL;
  FrameSource *source = NULL;
  StapesError error;
  Hearing hearing = {0};
  assert_ok(stapes_load(image, builder.kernels.items, (StapesOptions){.threads = 1}, &program, &error));
  assert_ok(encoder_open(image, program, &encoder, &error));
  assert_ok(open_window_source(encoder, (FrameTiming){RATE, FRAME}, true, (FrameSink){take, &hearing},
                               &source, &error));
  // A recording that is dropped leaves nothing behind.
  assert_ok(source->methods->push(source, recording.samples.items, recording.samples.count, &error));
  source->methods->reset(source);
  hearing = (Hearing){0};
  for (int done = 0; done < recording.samples.count; done += piece) {
    int left = recording.samples.count - done;
    assert_ok(
        source->methods->push(source, recording.samples.items + done, left < piece ? left : piece, &error));
  }
  assert_ok(source->methods->finish(source, &error));
  source->methods->close(source);
  encoder_close(encoder);
  stapes_unload(program);
  return hearing;
}

static Hearing hear(Recording recording, int batch, int piece) {
  return hear_in_windows(recording, batch, piece, WINDOW_FRAMES);
}

static void assert_each_frame_once(Hearing hearing, Recording recording) {
  assert_int_equal(hearing.frames.count, recording.is_quiet.count);
  for (int index = 0; index < hearing.frames.count; index++) {
    assert_int_equal(hearing.frames.items[index].number, index);
    assert_int_equal(hearing.frames.items[index].values[NUMBER], index);
  }
}

static void what_fits_a_bucket_is_one_window(void **state) {
  (void)state;
  Recording recording = RECORDING(40, 60, 40);
  Hearing hearing = hear(recording, 1, 33);
  assert_each_frame_once(hearing, recording);
  assert_int_equal(hearing.pause_count, 0);
  assert_int_equal(hearing.frames.items[WINDOW_FRAMES - 1].values[FRAMES_BEFORE], WINDOW_FRAMES - 1);
  assert_int_equal(hear(RECORDING(0), 1, 1).frames.count, 0);
}

static void a_long_recording_is_cut_in_the_middle_of_its_pauses(void **state) {
  (void)state;
  Recording recording = RECORDING(30, 30, 50, 4, 30, 40, 90, 12, 68, 30, 20, 10);
  Hearing hearing = hear(recording, 1, 1000);
  assert_each_frame_once(hearing, recording);
  assert_int_equal(hearing.pause_count, 4);
  int cuts[] = {45, 164, 280, 369};
  for (int index = 0; index < COUNT_OF(cuts); index++) {
    Heard first = hearing.frames.items[cuts[index]];
    assert_true(first.starts_utterance && first.values[FRAMES_BEFORE] == 0);
  }
}

// In a window of 30 s, the last words are less than a twentieth.
static void a_long_pause_is_heard_apart_from_the_speech_around_it(void **state) {
  (void)state;
  enum { MARGIN = 15 };
  Recording recording = RECORDING(0, 80, 40, 60, 50, 400, 30, 2000, 25, 90);
  for (int window = WINDOW_FRAMES; window <= 1500; window += 1500 - WINDOW_FRAMES) {
    Hearing hearing = hear_in_windows(recording, 1, 1000, window);
    assert_each_frame_once(hearing, recording);
    const Stretch words[] = {{80, 120}, {180, 230}, {630, 660}, {2660, 2685}};
    for (const Stretch *word = words; word < words + COUNT_OF(words); word++) {
      assert_int_equal(hearing.frames.items[word->first].values[FRAMES_BEFORE], MARGIN);
      assert_int_equal(hearing.frames.items[word->end - 1].values[FRAMES_AFTER], MARGIN);
    }
  }
}

static void a_long_pause_with_a_moment_of_digital_silence_is_cut_once(void **state) {
  (void)state;
  Recording recording = RECORDING(40, 60, 100);
  memset(&recording.samples.items[1200], 0, sizeof(float) * 300);
  Hearing hearing = hear(recording, 1, 1000);
  assert_int_equal(hearing.pause_count, 1);
  assert_true(hearing.frames.items[70].starts_utterance);
}

static void without_pauses_windows_overlap_and_meet_where_it_is_quietest(void **state) {
  (void)state;
  Recording recording = RECORDING(106, 5, 79, 5, 75, 5, 120);
  Hearing hearing = hear(recording, 1, 1000);
  assert_each_frame_once(hearing, recording);
  int seams = 0;
  for (int index = 1; index < hearing.frames.count; index++) {
    const float *before = hearing.frames.items[index - 1].values, *after = hearing.frames.items[index].values;
    if (after[FRAMES_BEFORE] == before[FRAMES_BEFORE] + 1) continue;
    assert_true(before[FRAMES_AFTER] >= 20 && after[FRAMES_BEFORE] >= 20);
    assert_true(++seams == 4 || recording.is_quiet.items[index]);
  }
  assert_true(seams == 4 && hearing.pause_count == 0);
}

static Recording random_recording(unsigned seed) {
  int lengths[24];
  for (int part = 0; part < COUNT_OF(lengths); part++) {
    seed = seed * 1664525 + 1013904223;
    lengths[part] = 1 + (int)(seed >> 16) % (part % 2 == 0 || seed >> 29 == 0 ? 200 : 30);
  }
  return recording_of(lengths, COUNT_OF(lengths));
}

static void pieces_and_batches_change_nothing(void **state) {
  (void)state;
  for (unsigned seed = 0; seed < 40; seed++) {
    Recording recording = random_recording(seed);
    Hearing whole = hear(recording, 1, recording.samples.count);
    Hearing pieces = hear(recording, 3, 1 + (int)(seed * seed));
    assert_each_frame_once(whole, recording);
    assert_each_frame_once(pieces, recording);
    assert_in_range(pieces.widest_batch, 3, 4);  // The short bucket has a row more.
    assert_memory_equal(whole.frames.items, pieces.frames.items, sizeof(Heard) * (size_t)whole.frames.count);
    for (int index = 0; index < whole.frames.count; index++)
      assert_true(!whole.frames.items[index].starts_utterance || recording.is_quiet.items[index]);
  }
}

// Turns the recording's quiet parts into zeros.
static Recording gated(Recording recording) {
  for (int index = 0; index < recording.samples.count; index++)
    if (recording.is_quiet.items[index / FRAME]) recording.samples.items[index] = 0;
  return recording;
}

static void a_pause_of_digital_silence_is_not_heard(void **state) {
  (void)state;
  Hearing hearing = hear(gated(RECORDING(0, 145, 40, 18, 50, 1000, 30, 25)), 2, 777);
  assert_int_equal(hearing.frames.count, 120);
  const Stretch words[] = {{145, 185}, {203, 253}, {1253, 1283}};
  const Heard *heard = hearing.frames.items;
  for (const Stretch *word = words; word < words + COUNT_OF(words); word++)
    for (int64_t frame = word->first; frame < word->end; frame++, heard++) {
      assert_true(heard->number == frame && heard->values[NUMBER] == (float)frame);
      assert_int_equal(heard->values[FRAMES_BEFORE], frame - word->first);
      assert_int_equal(heard->values[FRAMES_AFTER], word->end - 1 - frame);
      assert_int_equal(heard->starts_utterance, frame == word->first && word > words);
    }
  assert_int_equal(hear(gated(RECORDING(0, 1000)), 1, 1000).frames.count, 0);
  // What fits a bucket is as `eval` would hear it.
  assert_int_equal(hear(gated(RECORDING(30, 60, 30)), 1, 1000).frames.count, 120);
}

static void clicks_in_digital_silence_are_not_heard(void **state) {
  (void)state;
  // At the start, over the edge of two blocks, just before a word, and at the end.
  const int clicks[] = {3, 1009, 1010, 3950, 7995};
  Recording recording = gated(RECORDING(0, 200, 40, 160));
  for (int index = 0; index < COUNT_OF(clicks); index++) recording.samples.items[clicks[index]] = 0.5F;
  Hearing hearing = hear(recording, 2, 777);
  assert_int_equal(hearing.frames.count, 40);
  assert_int_equal(hearing.frames.items[0].number, 200);
  assert_int_equal(hearing.pause_count, 1);
}

// Windows then start between frames, and short ones overlap by less than a pause.
static void silence_of_any_length_loses_no_sound_and_shifts_no_time(void **state) {
  (void)state;
  for (unsigned seed = 0; seed < 60; seed++) {
    Recording recording = gated(random_recording(seed));
    for (int index = FRAME; index + FRAME < recording.samples.count; index += FRAME)
      if (recording.is_quiet.items[index / FRAME] && !recording.is_quiet.items[index / FRAME + 1] &&
          seed % 2 == 1)
        memcpy(&recording.samples.items[index + FRAME / 2], &recording.samples.items[index + FRAME],
               sizeof(float) * FRAME / 2);
    int window = seed % 3 == 0 ? 30 : WINDOW_FRAMES;
    Hearing hearing = hear_in_windows(recording, 1 + (int)seed % 4, 1 + (int)(seed * seed), window);
    int *counts = NEW_ARRAY(test_arena, int, recording.is_quiet.count);
    for (int index = 0; index < hearing.frames.count; index++) {
      Heard heard = hearing.frames.items[index];
      assert_true(index == 0 || heard.number > hearing.frames.items[index - 1].number);
      int source = (int)heard.values[NUMBER];
      if (source == 0) continue;
      assert_in_range(source - heard.number, 0, 1);
      counts[source]++;
    }
    // A sound's last half frame may make no whole one.
    for (int frame = 1; frame + 1 < recording.is_quiet.count; frame++)
      if (!recording.is_quiet.items[frame] && !recording.is_quiet.items[frame + 1])
        assert_true(counts[frame] > 0);
  }
}

static void frames_beyond_the_samples_are_kept_and_never_go_back(void **state) {
  (void)state;
  extra_frames = 1;
  Recording recording = random_recording(1);
  Hearing hearing = hear(recording, 2, 500);
  extra_frames = 0;
  assert_true(hearing.pause_count > 0);
  assert_int_equal(hearing.frames.count, recording.is_quiet.count + hearing.pause_count + 1);
  for (const Heard *heard = hearing.frames.items + 1; heard < hearing.frames.items + hearing.frames.count;
       heard++)
    assert_true(heard->number >= heard[-1].number &&
                (heard->values[NUMBER] == -1 || heard->values[NUMBER] == (float)heard->number));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCRATCH_TEST(what_fits_a_bucket_is_one_window),
      SCRATCH_TEST(a_long_recording_is_cut_in_the_middle_of_its_pauses),
      SCRATCH_TEST(a_long_pause_is_heard_apart_from_the_speech_around_it),
      SCRATCH_TEST(a_long_pause_with_a_moment_of_digital_silence_is_cut_once),
      SCRATCH_TEST(without_pauses_windows_overlap_and_meet_where_it_is_quietest),
      SCRATCH_TEST(pieces_and_batches_change_nothing),
      SCRATCH_TEST(a_pause_of_digital_silence_is_not_heard),
      SCRATCH_TEST(clicks_in_digital_silence_are_not_heard),
      SCRATCH_TEST(silence_of_any_length_loses_no_sound_and_shifts_no_time),
      SCRATCH_TEST(frames_beyond_the_samples_are_kept_and_never_go_back)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
