// From frames to tokens, a piece at a time and in constant memory: greedily, or with a beam and a language
// model. docs/decoding.md describes the searches. Needs libc, libm and runtime/core alone.
//
// A frame is a row of f32: a CTC model's log-probabilities, a transducer's encoder output after the
// joint's projection, or the encoder output that an attention decoder attends to. How the frames are cut into
// pieces changes no result.
#pragma once

#include "runtime/search/spans.h"
#include "runtime/search/whisper_settings.h"

enum {
  SEARCH_WIDEST_BEAM = 4096,
  SEARCH_MOST_UNDECIDED = 256,  // Tokens that a hypothesis may hold beyond those that are committed.
};

// If a program has this attachment, a beam ranks a finished recording's hypotheses by their score per token.
#define NORM_SCORE_ATTACHMENT "norm_score"

typedef struct {
  int64_t frame;          // Where it was emitted. Never before that of the token ahead of it.
  int32_t label;          // Never 0, the blank, in a model that has one.
  float log_probability;  // The acoustic model's, at that frame.
  bool follows_pause;     // It starts a word, even if it is spelled without a space.
  int32_t frame_count;    // How long it lasts, in one of Whisper's segments.
} SearchToken;

// Takes committed tokens, which never change, in order. If it fails, so does the call that reached it.
typedef struct {
  StapesStatus (*take)(void *context, const SearchToken *tokens, int count, StapesError *error);
  void *context;
} TokenSink;

typedef struct {
  int64_t frame_width;
  int beam;  // 0 and 1 are greedy, which commits each token at its own frame and uses no language model.
  // How many frames a beam may disagree about a token, before those that differ from the best are dropped. 0
  // is as many as the longest bucket gives.
  int64_t patience;
  // A beam uses the program's language model, if it has one, and by default with the config's weights.
  bool without_language_model, has_alpha, has_beta;
  float alpha, beta;
  WhisperChoices whisper;
  SpanLimits limits;  // Only a transducer's greedy search needs them.
} SearchOptions;

// What search_open asks of the beam and the language model's weights.
STAPES_MUST_USE StapesStatus check_search_options(const StapesHeader *image, SearchOptions options,
                                                  StapesError *error);

typedef struct Search Search;

// Takes all the memory that the search will need. A transducer's search runs entry points of `program`, which
// may serve others between the calls below. The search is ready for a recording's first frame.
STAPES_MUST_USE StapesStatus search_open(const StapesHeader *image, StapesProgram *program,
                                         SearchOptions options, TokenSink sink, Search **search,
                                         StapesError *error);
void search_close(Search *search);

// A failure of any of the next five ends the recording.

// Takes a batch of one span or more, which may be of several recordings. A transducer's greedy search runs
// their utterances side by side here, but commits nothing yet. The spans must last until each is pushed.
STAPES_MUST_USE StapesStatus search_begin_batch(Search *search, const FrameSpan *spans, int count,
                                                StapesError *error);
// Searches one of them, each in its turn, and pauses if it says so. After a recording's last span, the caller
// finishes and resets the search, which keeps the batch.
STAPES_MUST_USE StapesStatus search_push_span(Search *search, int index, StapesError *error);
// Both for one span that goes on.
STAPES_MUST_USE StapesStatus search_push(Search *search, const float *frames, int64_t first, int64_t count,
                                         StapesError *error);

// The frames that follow were encoded as a new utterance: the word in hand ends, and a transducer forgets its
// labels.
STAPES_MUST_USE StapesStatus search_pause(Search *search, StapesError *error);

// Ends the recording, and commits the rest of the best hypothesis.
STAPES_MUST_USE StapesStatus search_finish(Search *search, StapesError *error);

// Readies the search for another recording, at any time.
void search_reset(Search *search);

// Its tokens are the first `shared_count` that the sink got, and then `tokens`.
typedef struct {
  int64_t shared_count;
  const SearchToken *tokens;  // Valid until the search's next push, pause, finish or reset.
  int count;
  double log_probability;  // The acoustic model's, summed over the alignments that the search kept.
  double score;            // With the language model's part. Hypotheses are ranked by it, or by it per token.
} SearchHypothesis;

// The n-best list after search_finish, and before it the guesses so far. Rank 0 is the best, and always
// exists. In the list, labels differ, though their texts may not.
int search_hypothesis_count(const Search *search);
SearchHypothesis search_hypothesis(const Search *search, int rank);

bool search_has_language_model(const StapesHeader *image);
