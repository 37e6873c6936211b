// The frames of a recording of any length, from a program whose buckets are short.
//
// Models learn from single utterances, and normalize, place and predict accordingly. So a recording that is
// too long is cut at its pauses, and each part is encoded as an utterance. Where speech goes on for a whole
// bucket, two windows overlap, and the frames pass from one to the other at a seam that both hear with its
// context. Windows start on whole frames, so that both have the same frames there.
#include <string.h>

#include "runtime/inference/frame_source.h"
#include "runtime/inference/pauses.h"
#include "runtime/search/calls.h"
#include "runtime/search/generator.h"

enum {
  // In blocks.
  SEAM_WIDTH = 10,
  MOST_CONTEXT = 200,
  // An overlap is context, the places for the seam, and context again: each this part of a window at most.
  CONTEXTS_PER_WINDOW = 7,
};

typedef enum { ENDS_RECORDING, ENDS_AT_PAUSE, OVERLAPS_NEXT } Ending;

typedef struct {
  int64_t first_frame;  // In the recording.
  int64_t sample_count;
  int64_t end_frame;  // Where the next window takes over, among this one's frames.
  Ending ending;
} Window;

typedef struct {
  FrameSource source;
  Blocks blocks;
  FrameTiming timing;
  FrameSink sink;
  const StapesBucket *buckets;
  int64_t bucket_count, block_samples;
  StapesBucket longest;
  bool can_overlap;  // An attention decoder transcribes all that a window holds, so its windows meet at the
                     // seam.

  float *held;  // The samples that no window has finished with.
  int64_t held_count, held_frame;
  int64_t earliest_cut;  // The frames before it may be the last window's.
  Loudness loudness;

  // Windows wait until they fill a batch.
  Window *waiting;
  int32_t waiting_count, *sample_counts, *frame_counts;
  float *audio, *frames;
  int64_t next_frame;  // The first that the sink lacks.
  Call calls[];        // For each bucket.
} Windows;

static int64_t least(int64_t left, int64_t right) { return left < right ? left : right; }
static int64_t most(int64_t left, int64_t right) { return left > right ? left : right; }

// ---- From windows to frames

static StapesStatus hand_over(Windows *self, Window window, const float *frames, int64_t count,
                              StapesError *error) {
  FrameSink sink = self->sink;
  int64_t width = self->source.frame_width, first = most(0, self->next_frame - window.first_frame);
  int64_t end = window.ending == ENDS_RECORDING ? count : least(count, window.end_frame);
  if (first < end)
    RETURN_IF_FAILED(
        sink.take(sink.context, frames + first * width, window.first_frame + first, end - first, error));
  self->next_frame = most(self->next_frame, window.first_frame + end);
  if (window.ending != ENDS_AT_PAUSE) return STAPES_OK;
  // A model that pads its input has more frames than its samples span, and they must not run into the next's.
  for (int64_t frame = most(first, end); frame < count; frame++)
    RETURN_IF_FAILED(sink.take(sink.context, frames + frame * width, self->next_frame - 1, 1, error));
  self->next_frame = window.first_frame + window.end_frame;
  return sink.pause(sink.context, error);
}

static int64_t cheapest_bucket(const Windows *self) {
  int64_t samples = 0, chosen = -1;
  for (int row = 0; row < self->waiting_count; row++)
    samples = most(samples, self->waiting[row].sample_count);
  for (int64_t index = 0; index < self->bucket_count; index++) {
    StapesBucket bucket = self->buckets[index];
    if (bucket.samples >= samples && bucket.batch >= self->waiting_count &&
        (chosen < 0 || bucket.samples < self->buckets[chosen].samples))
      chosen = index;
  }
  return chosen;
}

static StapesStatus run_waiting(Windows *self, StapesError *error) {
  if (self->waiting_count == 0) return STAPES_OK;
  int64_t bucket = cheapest_bucket(self);
  memset(self->sample_counts, 0, sizeof(int32_t) * (size_t)self->buckets[bucket].batch);
  for (int row = 0; row < self->waiting_count; row++) {
    self->sample_counts[row] = (int32_t)self->waiting[row].sample_count;
    if (row > 0)
      memmove(self->audio + row * self->buckets[bucket].samples, self->audio + row * self->longest.samples,
              sizeof(float) * (size_t)self->sample_counts[row]);
  }
  StapesStatus status = run_call(&self->calls[bucket], error);
  int64_t row_size = port_size(&self->calls[bucket], "frames", 1) * self->source.frame_width;
  for (int row = 0; status == STAPES_OK && row < self->waiting_count; row++)
    status =
        hand_over(self, self->waiting[row], self->frames + row * row_size, self->frame_counts[row], error);
  self->waiting_count = 0;
  return status;
}

// ---- From samples to windows

// The window is the first of the samples held, and the next one starts `step` frames later.
static StapesStatus add_window(Windows *self, Window window, int64_t step, StapesError *error) {
  window.first_frame = self->held_frame;
  memcpy(self->audio + self->waiting_count * self->longest.samples, self->held,
         sizeof(float) * (size_t)window.sample_count);
  self->waiting[self->waiting_count++] = window;
  self->held_frame += step;
  self->earliest_cut = window.end_frame - step + 1;
  self->held_count -= step * self->timing.frame_samples;
  memmove(self->held, self->held + step * self->timing.frame_samples,
          sizeof(float) * (size_t)self->held_count);
  return self->waiting_count < self->longest.batch ? STAPES_OK : run_waiting(self, error);
}

static int64_t frame_at(const Windows *self, int64_t block) {
  return (block * self->block_samples + self->timing.frame_samples / 2) / self->timing.frame_samples;
}

static int64_t block_at(const Windows *self, int64_t frame) {
  return frame * self->timing.frame_samples / self->block_samples;
}

// A frame in a pause among the samples held, or 0.
static int64_t find_cut(Windows *self, bool takes_brief_pause) {
  measure_loudness(self->held, self->held_count, self->block_samples, &self->loudness);
  int64_t block = find_cut_block(self->loudness, block_at(self, self->earliest_cut), takes_brief_pause);
  return least(frame_at(self, block), self->held_count / self->timing.frame_samples);
}

static StapesStatus cut_at(Windows *self, int64_t frame, StapesError *error) {
  return add_window(self, (Window){.sample_count = frame * self->timing.frame_samples, frame, ENDS_AT_PAUSE},
                    frame, error);
}

static StapesStatus make_room(Windows *self, StapesError *error) {
  int64_t frames = self->held_count / self->timing.frame_samples;
  if (frames < CONTEXTS_PER_WINDOW)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "the audio is longer than the longest bucket, whose %g s are too short to be a window",
                       (double)self->longest.samples / (double)self->timing.sample_rate);
  int64_t cut = find_cut(self, true);
  if (cut > 0) return cut_at(self, cut, error);
  int64_t context = most(1, least(frames / CONTEXTS_PER_WINDOW, frame_at(self, MOST_CONTEXT)));
  Stretch seams = {block_at(self, frames - 2 * context), block_at(self, frames - context) + 1};
  int64_t seam = frame_at(self, find_quietest(self->loudness, seams, SEAM_WIDTH));
  if (!self->can_overlap) return cut_at(self, seam, error);
  Window window = {.sample_count = self->held_count, seam, OVERLAPS_NEXT};
  return add_window(self, window, frames - 3 * context, error);
}

static StapesStatus push_samples(FrameSource *source, const float *samples, int64_t count,
                                 StapesError *error) {
  Windows *self = (Windows *)source;
  while (count > 0) {
    if (self->held_count == self->longest.samples) RETURN_IF_FAILED(make_room(self, error));
    int64_t taken = least(count, self->longest.samples - self->held_count);
    memcpy(self->held + self->held_count, samples, sizeof(float) * (size_t)taken);
    self->held_count += taken;
    samples += taken;
    count -= taken;
  }
  return STAPES_OK;
}

static void reset_windows(FrameSource *source) {
  Windows *self = (Windows *)source;
  self->held_count = self->held_frame = self->earliest_cut = self->next_frame = 0;
  self->waiting_count = 0;
}

static StapesStatus finish_windows(FrameSource *source, StapesError *error) {
  Windows *self = (Windows *)source;
  // The end of a long recording is cut as the rest was.
  for (int64_t cut; self->held_frame > 0 && (cut = find_cut(self, false)) > 0;)
    RETURN_IF_FAILED(cut_at(self, cut, error));
  if (self->held_count > 0)
    RETURN_IF_FAILED(
        add_window(self, (Window){.sample_count = self->held_count, .ending = ENDS_RECORDING}, 0, error));
  self->held_count = 0;
  return run_waiting(self, error);
}

// ---- Opening

static void close_windows(FrameSource *source) {
  if (source != NULL) free_blocks(((Windows *)source)->blocks);
}

static StapesStatus take_memory(Windows *self, const StapesHeader *image, StapesProgram *program,
                                StapesError *error) {
  Blocks *blocks = &self->blocks;
  int64_t rows = 0, samples = 0, frames = 0;
  for (int64_t index = 0; index < self->bucket_count; index++) {
    StapesBucket bucket = self->buckets[index];
    Call call = begin_call(image, program, "decode", index);
    self->source.frame_width = port_size(&call, "frames", 2);
    if (bucket.samples > self->longest.samples) self->longest = bucket;
    rows = most(rows, bucket.batch);
    samples = most(samples, bucket.batch * bucket.samples);
    frames = most(frames, bucket.batch * port_size(&call, "frames", 1));
  }
  if (self->source.frame_width == 0)
    return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program has no entry point that gives frames");
  self->held = TAKE(blocks, float, self->longest.samples);
  self->loudness.levels = TAKE(blocks, uint8_t, self->longest.samples / self->block_samples);
  self->waiting = TAKE(blocks, Window, rows);
  self->sample_counts = TAKE(blocks, int32_t, rows);
  self->frame_counts = TAKE(blocks, int32_t, rows);
  self->audio = TAKE(blocks, float, samples);
  self->frames = TAKE(blocks, float, frames * self->source.frame_width);
  return blocks->ran_out ? stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory") : STAPES_OK;
}

static StapesStatus prepare_buckets(Windows *self, const StapesHeader *image, StapesProgram *program,
                                    StapesError *error) {
  for (int64_t index = 0; index < self->bucket_count; index++) {
    Call *call = &self->calls[index];
    *call = begin_call(image, program, "decode", index);
    bind_port(call, "audio", self->audio);
    bind_port(call, "sample_counts", self->sample_counts);
    bind_port(call, "row_count", &self->waiting_count);
    bind_port(call, "frames", self->frames);
    bind_port(call, "frame_counts", self->frame_counts);
    RETURN_IF_FAILED(prepare_call(call, error));
  }
  return STAPES_OK;
}

StapesStatus open_window_source(const StapesHeader *image, StapesProgram *program, FrameTiming timing,
                                FrameSink sink, FrameSource **source, StapesError *error) {
  static const FrameSourceMethods methods = {push_samples, finish_windows, reset_windows, close_windows};
  *source = NULL;
  Blocks blocks = {0};
  Windows *self = take_block(&blocks, 1, sizeof(Windows) + sizeof(Call) * (size_t)image->buckets.count);
  if (self == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  *self = (Windows){.source.methods = &methods,
                    .blocks = blocks,
                    .timing = timing,
                    .sink = sink,
                    .buckets = STAPES_TABLE(image, StapesBucket, buckets),
                    .bucket_count = image->buckets.count,
                    .can_overlap = find_generator_settings(image) == NULL,
                    .block_samples = most(1, timing.sample_rate / BLOCKS_PER_SECOND)};
  StapesStatus status = take_memory(self, image, program, error);
  if (status == STAPES_OK) status = prepare_buckets(self, image, program, error);
  if (status == STAPES_OK)
    *source = &self->source;
  else
    close_windows(&self->source);
  return status;
}
