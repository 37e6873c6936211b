#include "runtime/search/search.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/search/beam.h"
#include "runtime/search/generator.h"

static StapesStatus check_ranges(SearchOptions options, StapesError *error) {
  if (options.beam < 0 || options.beam > SEARCH_WIDEST_BEAM)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "cannot search with a beam of %d; the limit is %d",
                       options.beam, SEARCH_WIDEST_BEAM);
  if (options.has_alpha && !(isfinite(options.alpha) && options.alpha >= 0))
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "alpha must be 0 or more, not %g", options.alpha);
  if (options.has_beta && !isfinite(options.beta))
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "beta must be finite, not %g", options.beta);
  return STAPES_OK;
}

static StapesStatus check_weights_are_used(const StapesHeader *image, SearchOptions options,
                                           StapesError *error) {
  const char *reason = !search_has_language_model(image) ? "the program was compiled without one"
                       : options.beam < 2                ? "a greedy search uses none"
                       : options.without_language_model  ? "it is turned off"
                                                         : NULL;
  if (reason == NULL || !(options.has_alpha || options.has_beta)) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "alpha and beta weigh a language model, and %s", reason);
}

StapesStatus check_search_options(const StapesHeader *image, SearchOptions options, StapesError *error) {
  RETURN_IF_FAILED(check_ranges(options, error));
  return check_weights_are_used(image, options, error);
}

StapesStatus search_open(const StapesHeader *image, StapesProgram *program, SearchOptions options,
                         TokenSink sink, Search **search, StapesError *error) {
  *search = NULL;
  RETURN_IF_FAILED(check_search_options(image, options, error));
  if (options.frame_width < 1 || options.patience < 0)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "cannot search frames of width %" PRId64 " with a patience of %" PRId64,
                       options.frame_width, options.patience);
  static const Strategy *const strategies[2][2] = {{&ctc_greedy, &ctc_beam},
                                                   {&transducer_greedy, &transducer_beam}};
  bool is_transducer = stapes_find_entry(image, "join", 0) != NULL;
  const Strategy *strategy = find_generator_settings(image) != NULL
                                 ? &attention_search
                                 : strategies[is_transducer][options.beam > 1];
  Blocks blocks = {0};
  Search *opened = take_block(&blocks, 1, strategy->bytes);
  if (opened == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  *opened = (Search){strategy, image, program, options, sink, .blocks = blocks};
  StapesStatus status = strategy->open == NULL ? STAPES_OK : strategy->open(opened, error);
  if (opened->blocks.ran_out)
    status = stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory for a beam of %d", options.beam);
  if (status != STAPES_OK) {
    search_close(opened);
    return status;
  }
  search_reset(opened);
  *search = opened;
  return STAPES_OK;
}

void search_close(Search *search) {
  if (search == NULL) return;
  if (search->strategy->close != NULL) search->strategy->close(search);
  free_blocks(search->blocks);
}

void search_reset(Search *search) {
  search->is_finished = search->is_after_pause = false;
  search->committed_count = 0;
  search->log_probability = 0;
  if (search->beam != NULL) reset_beam(search->beam);
  search->strategy->start_utterance(search);
}

static StapesStatus check_unfinished(const Search *search, StapesError *error) {
  if (!search->is_finished) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the recording has ended; reset the search first");
}

// After a failure within a frame or an utterance, there is nothing sound to go on from.
static StapesStatus end_if_failed(Search *search, StapesStatus status) {
  if (status == STAPES_OK) return status;
  search_reset(search);
  search->is_finished = true;
  return status;
}

static StapesStatus end_utterance(Search *search, StapesError *error) {
  const Strategy *strategy = search->strategy;
  return strategy->end_utterance == NULL ? STAPES_OK
                                         : end_if_failed(search, strategy->end_utterance(search, error));
}

StapesStatus search_begin_batch(Search *search, const FrameSpan *spans, int count, StapesError *error) {
  RETURN_IF_FAILED(check_unfinished(search, error));
  const Strategy *strategy = search->strategy;
  search->spans = spans;
  search->span_count = count;
  return strategy->search_spans == NULL ? STAPES_OK
                                        : end_if_failed(search, strategy->search_spans(search, error));
}

static StapesStatus search_span(Search *search, int index, StapesError *error) {
  const Strategy *strategy = search->strategy;
  if (strategy->commit_span != NULL) return strategy->commit_span(search, index, error);
  const FrameSpan *span = &search->spans[index];
  RETURN_IF_FAILED(strategy->push(search, span->frames, span->first, span->count, error));
  for (int64_t extra = span->count; extra < span_length(span); extra++)
    RETURN_IF_FAILED(strategy->push(search, span->frames + extra * search->options.frame_width,
                                    frame_number(span, extra), 1, error));
  return STAPES_OK;
}

StapesStatus search_push_span(Search *search, int index, StapesError *error) {
  RETURN_IF_FAILED(check_unfinished(search, error));
  RETURN_IF_FAILED(end_if_failed(search, search_span(search, index, error)));
  return search->spans[index].ending == SPAN_ENDS_AT_PAUSE ? search_pause(search, error) : STAPES_OK;
}

StapesStatus search_push(Search *search, const float *frames, int64_t first, int64_t count,
                         StapesError *error) {
  FrameSpan span = {frames, first, count, .ending = SPAN_GOES_ON};
  StapesStatus status = search_begin_batch(search, &span, 1, error);
  if (status == STAPES_OK) status = search_push_span(search, 0, error);
  search->spans = NULL;
  return status;
}

StapesStatus search_pause(Search *search, StapesError *error) {
  RETURN_IF_FAILED(check_unfinished(search, error));
  RETURN_IF_FAILED(end_utterance(search, error));
  search->is_after_pause = true;
  if (search->beam != NULL) pause_beam(search->beam);
  search->strategy->start_utterance(search);
  return STAPES_OK;
}

StapesStatus search_finish(Search *search, StapesError *error) {
  RETURN_IF_FAILED(check_unfinished(search, error));
  search->is_finished = true;
  if (search->beam == NULL) return end_utterance(search, error);
  finish_beam(search->beam);
  const Prefix *best = &search->beam->kept.items[0];
  return best->count == 0 ? STAPES_OK
                          : search->sink.take(search->sink.context, best->tokens, best->count, error);
}

int search_hypothesis_count(const Search *search) {
  int count = search->beam == NULL ? 1 : search->beam->kept.count;
  if (search->strategy->hypotheses != NULL) search->strategy->hypotheses(search, &count);
  return count;
}

SearchHypothesis search_hypothesis(const Search *search, int rank) {
  if (search->strategy->hypotheses != NULL) return search->strategy->hypotheses(search, &(int){0})[rank];
  if (search->beam == NULL)
    return (SearchHypothesis){search->committed_count, NULL, 0, search->log_probability,
                              search->log_probability};
  const Prefix *prefix = &search->beam->kept.items[rank];
  return (SearchHypothesis){search->committed_count, prefix->tokens, prefix->count, total_of(prefix),
                            prefix->score};
}

bool search_has_language_model(const StapesHeader *image) {
  return stapes_find_attachment(image, LANGUAGE_MODEL_ATTACHMENT, NULL) != NULL;
}
