#include "runtime/inference/transcriber.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/status.h"
#include "runtime/inference/frame_source.h"
#include "runtime/inference/stream_source.h"
#include "runtime/inference/whisper_windows.h"

enum { DEFAULT_MAX_TOKENS = 100000 };

static const StapesTranscript NOTHING = {.text = ""};

struct Transcriber {
  const ModelDescription *description;
  int64_t window_samples;
  FrameSource *windows, *stream;  // The second may be NULL.
  Search *search;
  WhisperWindows *whisper;  // Or NULL. It stands in for those three.
  Speller *speller;

  // Of the recording in hand.
  FrameSource *source;
  int64_t sample_count;
  bool has_ended;

  // Of the last call: the tokens that it committed, how many came before, and the spelling around them.
  SearchToken *tokens;
  int32_t token_count, max_tokens;
  int64_t earlier_count;
  SpellingState before, after;
};

static int64_t longest_bucket(const StapesHeader *image) {
  return STAPES_TABLE(image, StapesBucket, buckets)[image->buckets.count - 1].samples;
}

StapesModelInfo describe_model(const StapesHeader *image, const ModelDescription *description) {
  bool streams = has_stream_source(image);
  double rate = description->sample_rate;
  return (StapesModelInfo){
      .api_version = STAPES_API_VERSION,
      .sample_rate = description->sample_rate,
      .vocabulary_size = description->label_count,
      .streams = streams,
      .chunk_seconds = streams ? (double)stream_chunk_samples(image) / rate : 0,
      .look_ahead_seconds = streams ? (double)stream_look_ahead_samples(image) / rate : 0,
      .window_seconds = (double)longest_bucket(image) / rate};
}

static StapesStatus too_many_tokens(const Transcriber *transcriber, StapesError *error) {
  return stapes_fail(error, STAPES_OUT_OF_MEMORY,
                     "one call gave more than %" PRId32
                     " tokens; raise the option max_tokens, or feed the audio in pieces",
                     transcriber->max_tokens);
}

static StapesStatus take_tokens(void *context, const SearchToken *tokens, int count, StapesError *error) {
  Transcriber *transcriber = context;
  if (count > transcriber->max_tokens - transcriber->token_count) return too_many_tokens(transcriber, error);
  if (count > 0)
    memcpy(transcriber->tokens + transcriber->token_count, tokens, sizeof *tokens * (size_t)count);
  transcriber->token_count += count;
  return STAPES_OK;
}

static StapesStatus take_frames(void *context, const float *frames, int64_t first, int64_t count,
                                StapesError *error) {
  return search_push(((Transcriber *)context)->search, frames, first, count, error);
}

static StapesStatus take_pause(void *context, StapesError *error) {
  return search_pause(((Transcriber *)context)->search, error);
}

static StapesStatus open_search(Transcriber *transcriber, const StapesHeader *image, StapesProgram *program,
                                StapesRecognizerOptions options, StapesError *error) {
  const ModelDescription *description = transcriber->description;
  SearchOptions search = {.beam = options.beam,
                          .has_alpha = options.has_alpha,
                          .has_beta = options.has_beta,
                          .alpha = options.alpha,
                          .beta = options.beta};
  TokenSink tokens = {take_tokens, transcriber};
  if (find_whisper_settings(image) != NULL)
    return open_whisper_windows(image, program, description, search, tokens, &transcriber->whisper, error);
  FrameTiming timing = {description->sample_rate, description->frame_samples};
  FrameSink sink = {take_frames, take_pause, transcriber};
  RETURN_IF_FAILED(open_window_source(image, program, timing, sink, &transcriber->windows, error));
  if (has_stream_source(image))
    RETURN_IF_FAILED(open_stream_source(image, program, timing, sink, &transcriber->stream, error));
  search.frame_width = transcriber->windows->frame_width;
  return search_open(image, program, search, tokens, &transcriber->search, error);
}

static StapesStatus open_parts(Transcriber *transcriber, const StapesHeader *image, StapesProgram *program,
                               StapesRecognizerOptions options, StapesError *error) {
  RETURN_IF_FAILED(open_search(transcriber, image, program, options, error));
  transcriber->max_tokens = options.max_tokens > 0 ? options.max_tokens : DEFAULT_MAX_TOKENS;
  transcriber->tokens = malloc(sizeof(SearchToken) * (size_t)transcriber->max_tokens);
  transcriber->speller = speller_create(transcriber->description, transcriber->max_tokens);
  if (transcriber->tokens != NULL && transcriber->speller != NULL) return STAPES_OK;
  return stapes_fail(error, STAPES_OUT_OF_MEMORY, "no memory for %" PRId32 " tokens",
                     transcriber->max_tokens);
}

StapesStatus transcriber_open(const StapesHeader *image, StapesProgram *program,
                              const ModelDescription *description, StapesRecognizerOptions options,
                              Transcriber **transcriber, StapesError *error) {
  *transcriber = NULL;
  if (options.beam == 0) options.beam = description->beam;
  if (options.max_tokens < 0) return stapes_fail(error, STAPES_INVALID_ARGUMENT, "max_tokens is negative");
  Transcriber *opened = malloc(sizeof *opened);
  if (opened == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  *opened = (Transcriber){.description = description, .window_samples = longest_bucket(image)};
  StapesStatus status = open_parts(opened, image, program, options, error);
  if (status != STAPES_OK) {
    transcriber_close(opened);
    return status;
  }
  transcriber_start(opened, -1);
  *transcriber = opened;
  return STAPES_OK;
}

void transcriber_close(Transcriber *transcriber) {
  if (transcriber == NULL) return;
  if (transcriber->search != NULL) search_close(transcriber->search);
  if (transcriber->stream != NULL) transcriber->stream->methods->close(transcriber->stream);
  if (transcriber->windows != NULL) transcriber->windows->methods->close(transcriber->windows);
  close_whisper_windows(transcriber->whisper);
  speller_destroy(transcriber->speller);
  free(transcriber->tokens);
  free(transcriber);
}

void transcriber_start(Transcriber *transcriber, int64_t sample_count) {
  bool fits = sample_count >= 0 && sample_count <= transcriber->window_samples;
  if (transcriber->whisper != NULL) {
    reset_whisper_windows(transcriber->whisper);
  } else {
    transcriber->source = fits || transcriber->stream == NULL ? transcriber->windows : transcriber->stream;
    transcriber->source->methods->reset(transcriber->source);
    search_reset(transcriber->search);
  }
  transcriber->sample_count = transcriber->earlier_count = transcriber->token_count = 0;
  transcriber->has_ended = false;
  transcriber->before = transcriber->after = (SpellingState){0};
  speller_begin(transcriber->speller, &transcriber->before, 0);
}

static SearchHypothesis hypothesis_at(const Transcriber *transcriber, int rank) {
  return transcriber->whisper != NULL ? whisper_hypothesis(transcriber->whisper, rank)
                                      : search_hypothesis(transcriber->search, rank);
}

// The first `count` of the last call's tokens, and then the hypothesis's own.
static StapesStatus spell(Transcriber *transcriber, int64_t count, SearchHypothesis hypothesis,
                          StapesTranscript *transcript, SpellingState *after, StapesError *error) {
  Speller *speller = transcriber->speller;
  speller_begin(speller, &transcriber->before,
                (double)transcriber->sample_count / transcriber->description->sample_rate);
  void (*add)(Speller *, const SearchToken *, int64_t) =
      transcriber->whisper != NULL ? speller_add_segments : speller_add;
  add(speller, transcriber->tokens, count);
  add(speller, hypothesis.tokens, hypothesis.count);
  if (transcriber->has_ended) speller_end_word(speller);
  if (!speller_end(speller, transcript, after)) return too_many_tokens(transcriber, error);
  transcript->score = hypothesis.score;
  return STAPES_OK;
}

static StapesStatus check_samples(const Transcriber *transcriber, const float *samples, size_t count,
                                  StapesError *error) {
  if (samples == NULL && count > 0)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the samples are NULL");
  for (size_t index = 0; index < count; index++)
    if (!isfinite(samples[index]))
      return stapes_fail(error, STAPES_INVALID_ARGUMENT, "sample %" PRId64 " of the recording is not finite",
                         transcriber->sample_count + (int64_t)index);
  return STAPES_OK;
}

static StapesStatus search_samples(Transcriber *transcriber, const float *samples, int64_t count,
                                   bool is_last, StapesError *error) {
  if (transcriber->whisper != NULL)
    return feed_whisper_windows(transcriber->whisper, samples, count, is_last, error);
  FrameSource *source = transcriber->source;
  if (count > 0) RETURN_IF_FAILED(source->methods->push(source, samples, count, error));
  if (is_last) RETURN_IF_FAILED(source->methods->finish(source, error));
  return is_last ? search_finish(transcriber->search, error) : STAPES_OK;
}

static StapesStatus advance(Transcriber *transcriber, const float *samples, size_t count, bool is_last,
                            StapesTranscript *transcript, StapesError *error) {
  RETURN_IF_FAILED(check_samples(transcriber, samples, count, error));
  transcriber->sample_count += (int64_t)count;
  transcriber->earlier_count += transcriber->token_count;
  transcriber->token_count = 0;
  transcriber->before = transcriber->after;
  transcriber->has_ended = is_last;
  RETURN_IF_FAILED(search_samples(transcriber, samples, (int64_t)count, is_last, error));
  SearchHypothesis best = {.score = hypothesis_at(transcriber, 0).score};
  return spell(transcriber, transcriber->token_count, best, transcript, &transcriber->after, error);
}

StapesStatus transcriber_feed(Transcriber *transcriber, const float *samples, size_t count, bool is_last,
                              StapesTranscript *transcript, StapesError *error) {
  *transcript = NOTHING;
  if (transcriber->has_ended) transcriber_start(transcriber, -1);
  StapesStatus status = advance(transcriber, samples, count, is_last, transcript, error);
  if (status != STAPES_OK) transcriber_start(transcriber, -1);
  return status;
}

int32_t transcriber_hypothesis_count(const Transcriber *transcriber) {
  return transcriber->whisper != NULL ? whisper_hypothesis_count(transcriber->whisper)
                                      : search_hypothesis_count(transcriber->search);
}

StapesStatus transcriber_hypothesis(Transcriber *transcriber, int32_t rank, StapesTranscript *transcript,
                                    StapesError *error) {
  *transcript = NOTHING;
  int32_t count = transcriber_hypothesis_count(transcriber);
  if (rank < 0 || rank >= count)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "there is no hypothesis %" PRId32 " among %" PRId32,
                       rank, count);
  SearchHypothesis hypothesis = hypothesis_at(transcriber, rank);
  return spell(transcriber, hypothesis.shared_count - transcriber->earlier_count, hypothesis, transcript,
               NULL, error);
}

StapesStatus transcriber_prompt(Transcriber *transcriber, StapesPrompt prompt, StapesError *error) {
  transcriber_start(transcriber, -1);
  return choose_whisper_prompt(transcriber->whisper != NULL ? whisper_of(transcriber->whisper) : NULL,
                               (WhisperChoices){prompt.language, prompt.task, prompt.timestamps}, error);
}

const char *transcriber_language(const Transcriber *transcriber) {
  return transcriber->whisper != NULL ? whisper_language(whisper_of(transcriber->whisper)) : NULL;
}

Segments transcriber_segments(const Transcriber *transcriber) {
  return speller_segments(transcriber->speller);
}
