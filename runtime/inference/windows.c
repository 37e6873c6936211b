// The frames of a recording of any length, from a program whose buckets are short.
//
// Models learn from single utterances, and normalize, place and predict accordingly. So a recording that is
// too long is cut at its pauses, and each part is encoded as an utterance. Where speech goes on for a whole
// bucket, two windows overlap, and the frames pass from one to the other at a seam that both hear with its
// context. They start whole frames apart, so that both have the same frames there. A pause of digital silence
// is left out: its features lie far from any that a microphone gives.
#include <string.h>

#include "runtime/core/status.h"
#include "runtime/inference/frame_source.h"
#include "runtime/inference/pauses.h"
#include "runtime/search/memory.h"

enum {
  // In blocks.
  SEAM_WIDTH = 10,
  MOST_CONTEXT = 200,
  // An overlap is context, the places for the seam, and context again: each this part of a window at most.
  CONTEXTS_PER_WINDOW = 7,
};

typedef struct {
  int64_t first_frame;  // In the recording.
  int64_t sample_count;
  int64_t end_frame;  // Where the next window takes over, among this one's frames.
  SpanEnding ending;  // One that goes on overlaps the next.
} Window;

typedef struct {
  FrameSource source;
  Blocks blocks;
  FrameTiming timing;
  FrameSink sink;
  Encoder *encoder;
  EncoderSizes sizes;
  int64_t block_samples;
  bool can_overlap;

  float *held;  // The samples that no window has finished with.
  int64_t held_count, held_start;
  bool follows_silence;  // Digital silence was dropped just before them.
  int64_t earliest_cut;  // The frames before it may be the last window's.
  Loudness loudness;

  // Windows wait until they fill a batch.
  Window *waiting;
  FrameSpan *spans;
  int waiting_count;
  int64_t next_frame;  // The first that the sink lacks.
} Windows;

static int64_t least(int64_t left, int64_t right) { return left < right ? left : right; }
static int64_t most(int64_t left, int64_t right) { return left > right ? left : right; }

// ---- From windows to frames

// The frames of a window that are its own.
static FrameSpan take_span(Windows *self, int row) {
  Window window = self->waiting[row];
  int64_t count;
  const float *frames = encoder_frames(self->encoder, row, &count);
  int64_t first = most(0, self->next_frame - window.first_frame);
  int64_t end = most(first, window.ending == SPAN_ENDS_RECORDING ? count : least(count, window.end_frame));
  bool pauses = window.ending == SPAN_ENDS_AT_PAUSE;
  self->next_frame = window.first_frame + (pauses ? window.end_frame : end);
  return (FrameSpan){frames + least(first, count) * self->sizes.frame_width, window.first_frame + first,
                     end - first, pauses ? most(0, count - end) : 0, window.ending};
}

static StapesStatus run_waiting(Windows *self, StapesError *error) {
  int count = self->waiting_count;
  if (count == 0) return STAPES_OK;
  self->waiting_count = 0;
  RETURN_IF_FAILED(encoder_run(self->encoder, error));
  for (int row = 0; row < count; row++) self->spans[row] = take_span(self, row);
  return self->sink.take(self->sink.context, self->spans, count, error);
}

// ---- From samples to windows

static void drop_samples(Windows *self, int64_t count, bool are_silent) {
  self->held_start += count;
  self->held_count -= count;
  self->follows_silence = are_silent;
  memmove(self->held, self->held + count, sizeof(float) * (size_t)self->held_count);
}

// The window is the first of the samples held, and the next one starts `step` samples later.
static StapesStatus add_window(Windows *self, Window window, int64_t step, StapesError *error) {
  window.first_frame = self->held_start / self->timing.frame_samples;
  if (!encoder_has_room(self->encoder, window.sample_count)) RETURN_IF_FAILED(run_waiting(self, error));
  encoder_add(self->encoder, self->held, window.sample_count);
  self->waiting[self->waiting_count++] = window;
  self->earliest_cut = window.end_frame - step / self->timing.frame_samples + 1;
  drop_samples(self, step, false);
  return encoder_has_room(self->encoder, 1) ? STAPES_OK : run_waiting(self, error);
}

static int64_t frame_at(const Windows *self, int64_t block) {
  return (block * self->block_samples + self->timing.frame_samples / 2) / self->timing.frame_samples;
}

static int64_t block_at(const Windows *self, int64_t frame) {
  return frame * self->timing.frame_samples / self->block_samples;
}

static StapesStatus cut_after(Windows *self, int64_t samples, StapesError *error) {
  Window window = {.sample_count = samples, samples / self->timing.frame_samples, SPAN_ENDS_AT_PAUSE};
  return add_window(self, window, samples, error);
}

// In samples. Less than this, alone beside digital silence, is dropped with it.
static int64_t shortest_sound(const Windows *self) {
  return most(SHORTEST_SOUND * self->block_samples, self->timing.frame_samples);
}

// Moves on to the first pause among the samples held, or past it. `*has_moved` is false if they have none.
static StapesStatus cut_at_pause(Windows *self, bool takes_brief_pause, bool *has_moved, StapesError *error) {
  measure_loudness(self->held, self->held_count, self->block_samples, &self->loudness);
  Loudness heard = self->loudness;
  Stretch silence = find_silence(heard, self->follows_silence);
  bool has_silence = silence.end > 0;
  *has_moved = true;
  if (has_silence && silence.first * self->block_samples < shortest_sound(self)) {
    drop_samples(self, silence.end * self->block_samples, true);
    self->earliest_cut = 0;
    return STAPES_OK;
  }
  if (has_silence) heard.count = silence.first;
  int64_t block =
      find_cut_block(heard, block_at(self, self->earliest_cut), takes_brief_pause && !has_silence);
  int64_t frame = least(frame_at(self, block), self->held_count / self->timing.frame_samples);
  if (frame > 0) return cut_after(self, frame * self->timing.frame_samples, error);
  if (has_silence) return cut_after(self, silence.first * self->block_samples, error);
  *has_moved = false;
  return STAPES_OK;
}

static StapesStatus make_room(Windows *self, StapesError *error) {
  int64_t frames = self->held_count / self->timing.frame_samples;
  if (frames < CONTEXTS_PER_WINDOW)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "the audio is longer than the longest bucket, whose %g s are too short to be a window",
                       (double)self->sizes.samples / (double)self->timing.sample_rate);
  bool has_moved = false;
  RETURN_IF_FAILED(cut_at_pause(self, true, &has_moved, error));
  if (has_moved) return STAPES_OK;
  int64_t context = most(1, least(frames / CONTEXTS_PER_WINDOW, frame_at(self, MOST_CONTEXT)));
  Stretch seams = {block_at(self, frames - 2 * context), block_at(self, frames - context) + 1};
  int64_t seam = frame_at(self, find_quietest(self->loudness, seams, SEAM_WIDTH));
  if (!self->can_overlap) return cut_after(self, seam * self->timing.frame_samples, error);
  Window window = {.sample_count = self->held_count, seam, SPAN_GOES_ON};
  return add_window(self, window, (frames - 3 * context) * self->timing.frame_samples, error);
}

static StapesStatus push_samples(FrameSource *source, const float *samples, int64_t count,
                                 StapesError *error) {
  Windows *self = (Windows *)source;
  while (count > 0) {
    if (self->held_count == self->sizes.samples) RETURN_IF_FAILED(make_room(self, error));
    int64_t taken = least(count, self->sizes.samples - self->held_count);
    memcpy(self->held + self->held_count, samples, sizeof(float) * (size_t)taken);
    self->held_count += taken;
    samples += taken;
    count -= taken;
  }
  return STAPES_OK;
}

static void reset_windows(FrameSource *source) {
  Windows *self = (Windows *)source;
  self->held_count = self->held_start = self->earliest_cut = self->next_frame = 0;
  self->follows_silence = false;
  self->waiting_count = 0;
  encoder_drop_rows(self->encoder);
}

static StapesStatus finish_windows(FrameSource *source, StapesError *error) {
  Windows *self = (Windows *)source;
  // The end of a long recording is cut as the rest was.
  for (bool has_moved = self->held_start > 0; has_moved;)
    RETURN_IF_FAILED(cut_at_pause(self, false, &has_moved, error));
  if (self->held_count >= (self->follows_silence ? shortest_sound(self) : 1))
    RETURN_IF_FAILED(add_window(
        self, (Window){.sample_count = self->held_count, .ending = SPAN_ENDS_RECORDING}, 0, error));
  self->held_count = 0;
  return run_waiting(self, error);
}

// ---- Opening

static void close_windows(FrameSource *source) {
  if (source != NULL) free_blocks(((Windows *)source)->blocks);
}

StapesStatus open_window_source(Encoder *encoder, FrameTiming timing, bool can_overlap, FrameSink sink,
                                FrameSource **source, StapesError *error) {
  static const FrameSourceMethods methods = {push_samples, finish_windows, reset_windows, close_windows};
  EncoderSizes sizes = encoder_sizes(encoder);
  Windows opened = {.source = {&methods, sizes.frames},
                    .timing = timing,
                    .sink = sink,
                    .encoder = encoder,
                    .sizes = sizes,
                    .block_samples = most(1, timing.sample_rate / BLOCKS_PER_SECOND),
                    .can_overlap = can_overlap};
  Blocks *blocks = &opened.blocks;
  Windows *self = TAKE(blocks, Windows, 1);
  opened.held = TAKE(blocks, float, sizes.samples);
  opened.loudness.levels = TAKE(blocks, uint8_t, sizes.samples / opened.block_samples);
  opened.waiting = TAKE(blocks, Window, sizes.rows);
  opened.spans = TAKE(blocks, FrameSpan, sizes.rows);
  *source = NULL;
  if (blocks->ran_out) {
    free_blocks(*blocks);
    return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  }
  *self = opened;
  *source = &self->source;
  return STAPES_OK;
}
