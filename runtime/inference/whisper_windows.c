#include "runtime/inference/whisper_windows.h"

#include <string.h>

#include "runtime/search/calls.h"

// Where a window lies, and what came before it.
typedef struct {
  int64_t first_frame, token_count;
  double log_probability;
} Progress;

struct WhisperWindows {
  Blocks blocks;
  const ModelDescription *description;
  TokenSink sink;
  Whisper whisper;
  Call encode;
  float *audio, *frames;  // The first row of the audio holds the samples that no window has finished with.
  int32_t *sample_counts, row_count;
  int32_t held_count;

  Progress next, last;
  int32_t last_frames;    // The real ones of the last window.
  bool has_alternatives;  // That window ended the recording, and held speech.
  TokenSegment *segments;
  SearchToken *tokens;
};

static int64_t spelled_bytes(const WhisperWindows *self, int32_t token) {
  return (int64_t)strlen(described_string(self->description, self->description->spellings[token]));
}

// Whisper times segments and not tokens, so these share their segment's time by their lengths.
static void time_tokens(WhisperWindows *self, Generation generation, TokenSegment segment) {
  int64_t total = 0, done = 0, span = segment.end - segment.start, start = 0;
  int end = segment.first + segment.count;
  for (int index = segment.first; index < end; index++)
    total += spelled_bytes(self, generation.tokens[index]);
  for (int index = segment.first; index < end; index++) {
    done += spelled_bytes(self, generation.tokens[index]);
    int64_t stop = total > 0 ? span * done / total : span;
    self->tokens[index] =
        (SearchToken){self->last.first_frame + segment.start + start, generation.tokens[index],
                      generation.log_probabilities[index], index == segment.first, (int32_t)(stop - start)};
    start = stop;
  }
}

// Sets the tokens to those that the last window's hypothesis keeps, and returns their count.
static int take_hypothesis(WhisperWindows *self, Generation generation, int32_t *next_window) {
  WindowCut cut = cut_segments(&self->whisper.rules, generation.tokens, generation.count, self->last_frames,
                               self->segments);
  for (int index = 0; index < cut.count; index++) time_tokens(self, generation, self->segments[index]);
  *next_window = cut.next_window;
  return self->segments[cut.count - 1].first + self->segments[cut.count - 1].count;
}

static StapesStatus commit_best(WhisperWindows *self, int32_t *next_window, StapesError *error) {
  Generation best = generation_at(self->whisper.generator, 0);
  int count = take_hypothesis(self, best, next_window);
  int32_t zero = self->whisper.settings->no_timestamps + 1;
  bool ends_in_pair = count > 2 && best.tokens[count - 1] >= zero && best.tokens[count - 2] >= zero;
  remember_tokens(&self->whisper, best.tokens, count - ends_in_pair);
  self->next.token_count += count;
  self->next.log_probability += best.log_probability;
  return count == 0 ? STAPES_OK : self->sink.take(self->sink.context, self->tokens, count, error);
}

static StapesStatus run_window(WhisperWindows *self, bool is_long, StapesError *error) {
  int32_t frame_samples = self->whisper.settings->frame_samples;
  self->last = self->next;
  self->last_frames = (self->held_count + frame_samples - 1) / frame_samples;
  self->sample_counts[0] = self->held_count;
  RETURN_IF_FAILED(run_call(&self->encode, error));
  RETURN_IF_FAILED(search_whisper_window(&self->whisper, self->frames, port_size(&self->encode, "frames", 1),
                                         is_long, error));
  int32_t step = self->last_frames;
  if (!self->whisper.is_silent) RETURN_IF_FAILED(commit_best(self, &step, error));
  self->next.first_frame += step;
  int32_t taken = step * frame_samples < self->held_count ? step * frame_samples : self->held_count;
  self->held_count -= taken;
  memmove(self->audio, self->audio + taken, sizeof(float) * (size_t)self->held_count);
  return STAPES_OK;
}

StapesStatus feed_whisper_windows(WhisperWindows *self, const float *samples, int64_t count, bool is_last,
                                  StapesError *error) {
  const WhisperSettings *settings = self->whisper.settings;
  while (count > 0) {
    // A full window waits for one more sample, since a recording that just fits needs no timestamps.
    if (self->held_count == settings->window_samples) RETURN_IF_FAILED(run_window(self, true, error));
    int64_t room = settings->window_samples - self->held_count, taken = count < room ? count : room;
    memcpy(self->audio + self->held_count, samples, sizeof(float) * (size_t)taken);
    self->held_count += (int32_t)taken;
    samples += taken;
    count -= taken;
  }
  bool is_long = self->next.first_frame > 0;
  // A remainder of less than half a frame has no features of its own.
  while (is_last &&
         self->held_count >= (self->next.first_frame > 0 ? (settings->frame_samples + 1) / 2 : 1)) {
    RETURN_IF_FAILED(run_window(self, is_long, error));
    self->has_alternatives = !self->whisper.is_silent;
  }
  return STAPES_OK;
}

void reset_whisper_windows(WhisperWindows *self) {
  self->held_count = 0;
  self->next = self->last = (Progress){0};
  self->has_alternatives = false;
  start_whisper_recording(&self->whisper);
}

Whisper *whisper_of(WhisperWindows *self) { return &self->whisper; }

int whisper_hypothesis_count(const WhisperWindows *self) {
  return self->has_alternatives ? generation_count(self->whisper.generator) : 1;
}

SearchHypothesis whisper_hypothesis(WhisperWindows *self, int rank) {
  if (rank == 0)
    return (SearchHypothesis){self->next.token_count, NULL, 0, self->next.log_probability,
                              self->next.log_probability};
  Generation generation = generation_at(self->whisper.generator, rank);
  double total = self->last.log_probability + generation.log_probability;
  int count = take_hypothesis(self, generation, &(int32_t){0});
  return (SearchHypothesis){self->last.token_count, self->tokens, count, total, total};
}

// ---- Opening

// All buckets hold a whole window, and one row is all that is used.
static int64_t narrowest_bucket(const StapesHeader *image) {
  const StapesBucket *buckets = STAPES_TABLE(image, StapesBucket, buckets);
  int64_t chosen = 0;
  for (int64_t index = 1; index < image->buckets.count; index++)
    if (buckets[index].batch < buckets[chosen].batch) chosen = index;
  return chosen;
}

static StapesStatus prepare_windows(WhisperWindows *self, const StapesHeader *image, StapesProgram *program,
                                    int beam, StapesError *error) {
  Generator *generator = NULL;
  RETURN_IF_FAILED(generator_open(image, program, beam, &generator, error));
  Blocks *blocks = &self->blocks;
  self->whisper = open_whisper(image, generator, beam, blocks);
  Call *encode = &self->encode;
  *encode = begin_call(image, program, "decode", narrowest_bucket(image));
  self->audio = add_port(encode, blocks, "audio");
  self->sample_counts = add_port(encode, blocks, "sample_counts");
  self->frames = add_port(encode, blocks, "frames");
  bind_port(encode, "row_count", &self->row_count);
  self->segments = TAKE(blocks, TokenSegment, self->whisper.decoder->positions + 1);
  self->tokens = TAKE(blocks, SearchToken, self->whisper.decoder->positions);
  if (blocks->ran_out) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  RETURN_IF_FAILED(prepare_call(encode, error));
  if (port_size(encode, "audio", 1) == self->whisper.settings->window_samples) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_PROGRAM, "the program's bucket is not as long as its window");
}

StapesStatus open_whisper_windows(const StapesHeader *image, StapesProgram *program,
                                  const ModelDescription *description, SearchOptions options, TokenSink sink,
                                  WhisperWindows **windows, StapesError *error) {
  *windows = NULL;
  RETURN_IF_FAILED(check_search_options(image, options, error));
  Blocks blocks = {0};
  WhisperWindows *self = TAKE(&blocks, WhisperWindows, 1);
  if (self == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  *self = (WhisperWindows){blocks, description, sink, .row_count = 1};
  StapesStatus status = prepare_windows(self, image, program, options.beam > 1 ? options.beam : 1, error);
  if (status == STAPES_OK)
    *windows = self;
  else
    close_whisper_windows(self);
  return status;
}

void close_whisper_windows(WhisperWindows *self) {
  if (self == NULL) return;
  if (self->whisper.generator != NULL) generator_close(self->whisper.generator);
  free_blocks(self->blocks);
}
