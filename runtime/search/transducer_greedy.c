// A transducer's greedy search. Its loop is an entry point, which takes some frames of each of its rows in a
// run. Each row works through one utterance of the spans, and then takes the next that no row has had.
#include <inttypes.h>
#include <string.h>

#include "runtime/search/strategy.h"

typedef struct {
  const FrameSpan *span;  // NULL in a row that has nothing to do.
  int64_t done;           // Of its frames.
} Place;

typedef struct {
  Call call;
  int64_t rows, run_frames, rounds;
  Place *places;
  float *frames, *state, *log_probabilities;
  int32_t *frame_counts, *last_tokens, *tokens, *token_frames;
} Loop;

// What the loop found in a span.
typedef struct {
  SearchToken *tokens;
  int64_t count;
  double log_probability;
} Findings;

typedef struct {
  Search search;
  Loop batched, single;  // The second may have no rows.
  int64_t state_width, tokens_per_frame;

  const FrameSpan *unclaimed;  // The first span of the next utterance.
  Findings *findings;          // For each span.
  SearchToken *tokens;

  // The history after the last span, from which the next spans go on unless an utterance has started since.
  float *state;
  int32_t last_token;
  bool has_history;
} TransducerGreedy;

static StapesStatus open_loop(Search *search, const char *name, Loop *loop, StapesError *error) {
  Call *call = &loop->call;
  Blocks *blocks = &search->blocks;
  *call = begin_call(search->image, search->program, name, 0);
  loop->rows = port_size(call, "frames", 0);
  loop->run_frames = port_size(call, "frames", 1);
  loop->rounds = port_size(call, "tokens", 1);
  loop->places = TAKE(blocks, Place, loop->rows);
  loop->frames = add_port(call, blocks, "frames");
  loop->state = add_port(call, blocks, "state");
  loop->tokens = add_port(call, blocks, "tokens");
  loop->token_frames = add_port(call, blocks, "token_frames");
  loop->log_probabilities = add_port(call, blocks, "log_probabilities");
  loop->frame_counts = add_port(call, blocks, "frame_counts");
  loop->last_tokens = add_port(call, blocks, "last_token");
  bind_port(call, "next_state", loop->state);
  RETURN_IF_FAILED(prepare_call(call, error));
  return check_frame_width(search, port_size(call, "frames", 2), error);
}

static StapesStatus open_transducer(Search *search, StapesError *error) {
  TransducerGreedy *self = (TransducerGreedy *)search;
  RETURN_IF_FAILED(open_loop(search, "greedy", &self->batched, error));
  if (stapes_find_entry(search->image, "greedy_single", 0) != NULL)
    RETURN_IF_FAILED(open_loop(search, "greedy_single", &self->single, error));
  SpanLimits limits = search->options.limits;
  self->state_width = port_size(&self->batched.call, "state", 1);
  self->tokens_per_frame = self->batched.rounds / self->batched.run_frames;
  self->findings = TAKE(&search->blocks, Findings, limits.spans);
  self->tokens = TAKE(&search->blocks, SearchToken, limits.frames * self->tokens_per_frame);
  self->state = TAKE(&search->blocks, float, self->state_width);
  return STAPES_OK;
}

// ---- Dealing utterances to rows

static const FrameSpan *last_span(const TransducerGreedy *self) {
  return self->search.spans + self->search.span_count - 1;
}

static bool ends_utterance(const TransducerGreedy *self, const FrameSpan *span) {
  return span->ending != SPAN_GOES_ON || span == last_span(self);
}

static const FrameSpan *next_utterance(const TransducerGreedy *self, const FrameSpan *span) {
  while (!ends_utterance(self, span)) span++;
  return span + 1;
}

// NULL if all are taken.
static const FrameSpan *claim_utterance(TransducerGreedy *self, Loop *loop, int64_t row) {
  const FrameSpan *span = self->unclaimed;
  if (span > last_span(self)) return NULL;
  self->unclaimed = next_utterance(self, span);
  bool goes_on = span == self->search.spans && self->has_history;
  loop->last_tokens[row] = goes_on ? self->last_token : 0;
  for (int64_t index = 0; index < self->state_width; index++)
    loop->state[row * self->state_width + index] = goes_on ? self->state[index] : 0;
  return span;
}

static void keep_history(TransducerGreedy *self, const Loop *loop, int64_t row) {
  self->last_token = loop->last_tokens[row];
  memcpy(self->state, loop->state + row * self->state_width, sizeof(float) * (size_t)self->state_width);
}

// Gives the row its next frames, and counts them.
static int64_t fill_row(TransducerGreedy *self, Loop *loop, int64_t row) {
  Place *place = &loop->places[row];
  if (place->span == NULL) *place = (Place){.span = claim_utterance(self, loop, row)};
  while (place->span != NULL && place->done == span_length(place->span)) {
    if (place->span == last_span(self)) keep_history(self, loop, row);
    *place = (Place){.span = ends_utterance(self, place->span) ? claim_utterance(self, loop, row)
                                                               : place->span + 1};
  }
  int64_t width = self->search.options.frame_width;
  int64_t count = place->span == NULL ? 0 : span_length(place->span) - place->done;
  if (count > loop->run_frames) count = loop->run_frames;
  if (count > 0)
    memcpy(loop->frames + row * loop->run_frames * width, place->span->frames + place->done * width,
           sizeof(float) * (size_t)(count * width));
  loop->frame_counts[row] = (int32_t)count;
  return count;
}

static void read_row(TransducerGreedy *self, Loop *loop, int64_t row) {
  Place *place = &loop->places[row];
  if (place->span == NULL) return;
  Findings *found = &self->findings[place->span - self->search.spans];
  // A row that ends before the others goes on past its frames, where its rounds mean nothing.
  for (int64_t round = row * loop->rounds;
       round < (row + 1) * loop->rounds && loop->token_frames[round] < loop->frame_counts[row]; round++) {
    found->log_probability += loop->log_probabilities[round];
    if (loop->tokens[round] == 0) continue;
    loop->last_tokens[row] = loop->tokens[round];
    found->tokens[found->count++] =
        (SearchToken){frame_number(place->span, place->done + loop->token_frames[round]), loop->tokens[round],
                      .log_probability = loop->log_probabilities[round]};
  }
  place->done += loop->frame_counts[row];
}

// ---- The search

static StapesStatus share_out_findings(TransducerGreedy *self, StapesError *error) {
  const Search *search = &self->search;
  int64_t frames = 0;
  for (int index = 0; index < search->span_count; index++) frames += span_length(&search->spans[index]);
  if (search->span_count > search->options.limits.spans || frames > search->options.limits.frames)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "the search was not opened for %d spans with %" PRId64 " frames", search->span_count,
                       frames);
  SearchToken *room = self->tokens;
  for (int index = 0; index < search->span_count; index++) {
    self->findings[index] = (Findings){.tokens = room};
    room += span_length(&search->spans[index]) * self->tokens_per_frame;
  }
  return STAPES_OK;
}

static StapesStatus search_spans(Search *search, StapesError *error) {
  TransducerGreedy *self = (TransducerGreedy *)search;
  RETURN_IF_FAILED(share_out_findings(self, error));
  bool is_alone = next_utterance(self, search->spans) > last_span(self);
  Loop *loop = is_alone && self->single.rows > 0 ? &self->single : &self->batched;
  memset(loop->places, 0, sizeof(Place) * (size_t)loop->rows);
  self->unclaimed = search->spans;
  for (;;) {
    int64_t frames = 0;
    for (int64_t row = 0; row < loop->rows; row++) frames += fill_row(self, loop, row);
    if (frames == 0) return STAPES_OK;
    RETURN_IF_FAILED(run_call(&loop->call, error));
    for (int64_t row = 0; row < loop->rows; row++) read_row(self, loop, row);
  }
}

static StapesStatus commit_span(Search *search, int index, StapesError *error) {
  TransducerGreedy *self = (TransducerGreedy *)search;
  Findings found = self->findings[index];
  self->has_history = true;
  search->log_probability += found.log_probability;
  for (int64_t token = 0; token < found.count; token++)
    RETURN_IF_FAILED(commit_greedily(search, found.tokens[token], error));
  return STAPES_OK;
}

static void start_transducer(Search *search) { ((TransducerGreedy *)search)->has_history = false; }

const Strategy transducer_greedy = {sizeof(TransducerGreedy), open_transducer,
                                    .start_utterance = start_transducer, .search_spans = search_spans,
                                    .commit_span = commit_span};
