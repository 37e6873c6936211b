#include "runtime/inference/transcriber.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/status.h"
#include "runtime/inference/frame_source.h"
#include "runtime/inference/stream_source.h"
#include "runtime/inference/whisper_windows.h"
#include "runtime/search/generator.h"

enum { DEFAULT_MAX_TOKENS = 100000 };

static const StapesTranscript NOTHING = {.text = ""};

struct Transcriber {
  const ModelDescription *description;
  int64_t window_samples;
  Encoder *encoder;
  FrameSource *windows, *stream;  // The second may be NULL.
  Search *search;
  WhisperWindows *whisper;  // Or NULL. It stands in for those four.
  Speller *speller;

  // The recordings that are queued. The first of them may be in a batch that is already encoded, as the last
  // `encoded_count` of its spans.
  const StapesRecording *queue;
  size_t queued_count;
  FrameSpan *spans;
  int span_count, encoded_count;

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

static StapesStatus take_spans(void *context, const FrameSpan *spans, int count, StapesError *error) {
  Search *search = ((Transcriber *)context)->search;
  RETURN_IF_FAILED(search_begin_batch(search, spans, count, error));
  for (int index = 0; index < count; index++) RETURN_IF_FAILED(search_push_span(search, index, error));
  return STAPES_OK;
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
  FrameSink sink = {take_spans, transcriber};
  RETURN_IF_FAILED(encoder_open(image, program, &transcriber->encoder, error));
  RETURN_IF_FAILED(open_window_source(transcriber->encoder, timing, find_generator_settings(image) == NULL,
                                      sink, &transcriber->windows, error));
  if (has_stream_source(image))
    RETURN_IF_FAILED(open_stream_source(image, program, timing, sink, &transcriber->stream, error));
  EncoderSizes sizes = encoder_sizes(transcriber->encoder);
  transcriber->spans = calloc((size_t)sizes.rows, sizeof(FrameSpan));
  if (transcriber->spans == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  search.frame_width = sizes.frame_width;
  search.limits = (SpanLimits){sizes.rows, transcriber->windows->most_frames};
  if (transcriber->stream != NULL && transcriber->stream->most_frames > search.limits.frames)
    search.limits.frames = transcriber->stream->most_frames;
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
  encoder_close(transcriber->encoder);
  close_whisper_windows(transcriber->whisper);
  free(transcriber->spans);
  speller_destroy(transcriber->speller);
  free(transcriber->tokens);
  free(transcriber);
}

static void begin_recording(Transcriber *transcriber, int64_t sample_count) {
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

void transcriber_start(Transcriber *transcriber, int64_t sample_count) {
  transcriber->queued_count = 0;
  transcriber->encoded_count = 0;
  begin_recording(transcriber, sample_count);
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

static void begin_piece(Transcriber *transcriber, size_t sample_count, bool is_last) {
  transcriber->sample_count += (int64_t)sample_count;
  transcriber->earlier_count += transcriber->token_count;
  transcriber->token_count = 0;
  transcriber->before = transcriber->after;
  transcriber->has_ended = is_last;
}

static StapesStatus end_piece(Transcriber *transcriber, StapesTranscript *transcript, StapesError *error) {
  SearchHypothesis best = {.score = hypothesis_at(transcriber, 0).score};
  return spell(transcriber, transcriber->token_count, best, transcript, &transcriber->after, error);
}

static StapesStatus advance(Transcriber *transcriber, const float *samples, size_t count, bool is_last,
                            StapesTranscript *transcript, StapesError *error) {
  RETURN_IF_FAILED(check_samples(transcriber, samples, count, error));
  begin_piece(transcriber, count, is_last);
  RETURN_IF_FAILED(search_samples(transcriber, samples, (int64_t)count, is_last, error));
  return end_piece(transcriber, transcript, error);
}

StapesStatus transcriber_feed(Transcriber *transcriber, const float *samples, size_t count, bool is_last,
                              StapesTranscript *transcript, StapesError *error) {
  *transcript = NOTHING;
  if (transcriber->has_ended || transcriber->queued_count > 0) transcriber_start(transcriber, -1);
  StapesStatus status = advance(transcriber, samples, count, is_last, transcript, error);
  if (status != STAPES_OK) transcriber_start(transcriber, -1);
  return status;
}

// ---- Whole recordings, in batches

int transcriber_batch_size(const Transcriber *transcriber, const StapesRecording *recordings, size_t count) {
  if (transcriber->encoder == NULL) return 0;
  int size = 0;
  for (size_t longest = 0; (size_t)size < count; size++) {
    if (recordings[size].count > longest) longest = recordings[size].count;
    if (recordings[size].count == 0 || longest > (size_t)transcriber->window_samples ||
        !encoder_holds(transcriber->encoder, size + 1, (int64_t)longest))
      break;
  }
  return size;
}

void transcriber_queue(Transcriber *transcriber, const StapesRecording *recordings, size_t count) {
  transcriber_start(transcriber, -1);
  transcriber->queue = recordings;
  transcriber->queued_count = count;
}

// The batch ends before a recording with bad samples, which then fails alone.
static StapesStatus encode_batch(Transcriber *transcriber, const StapesRecording *recordings, size_t count,
                                 StapesError *error) {
  int size = transcriber_batch_size(transcriber, recordings, count), rows = 0;
  for (; rows < size; rows++) {
    StapesRecording recording = recordings[rows];
    if (check_samples(transcriber, recording.samples, recording.count, NULL) != STAPES_OK) break;
    encoder_add(transcriber->encoder, recording.samples, (int64_t)recording.count);
  }
  if (rows == 0) return STAPES_OK;
  RETURN_IF_FAILED(encoder_run(transcriber->encoder, error));
  for (int row = 0; row < rows; row++) {
    FrameSpan *span = &transcriber->spans[row];
    *span = (FrameSpan){.ending = SPAN_ENDS_RECORDING};
    span->frames = encoder_frames(transcriber->encoder, row, &span->count);
  }
  RETURN_IF_FAILED(search_begin_batch(transcriber->search, transcriber->spans, rows, error));
  transcriber->span_count = transcriber->encoded_count = rows;
  return STAPES_OK;
}

static StapesStatus transcribe_first(Transcriber *transcriber, const StapesRecording *recordings,
                                     size_t count, StapesTranscript *transcript, StapesError *error) {
  begin_recording(transcriber, (int64_t)recordings->count);
  if (transcriber->encoded_count == 0) RETURN_IF_FAILED(encode_batch(transcriber, recordings, count, error));
  if (transcriber->encoded_count == 0)
    return advance(transcriber, recordings->samples, recordings->count, true, transcript, error);
  begin_piece(transcriber, recordings->count, true);
  int row = transcriber->span_count - transcriber->encoded_count--;
  RETURN_IF_FAILED(search_push_span(transcriber->search, row, error));
  RETURN_IF_FAILED(search_finish(transcriber->search, error));
  return end_piece(transcriber, transcript, error);
}

StapesStatus transcriber_next(Transcriber *transcriber, StapesTranscript *transcript, StapesError *error) {
  *transcript = NOTHING;
  StapesStatus status = transcriber->queued_count == 0
                            ? stapes_fail(error, STAPES_INVALID_ARGUMENT, "no recording is left in the queue")
                            : transcribe_first(transcriber, transcriber->queue++, transcriber->queued_count--,
                                               transcript, error);
  if (status != STAPES_OK) begin_recording(transcriber, -1);
  return status;
}

// ---- What the last call found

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
