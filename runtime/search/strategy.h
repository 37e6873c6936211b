// What the searches share, and what each provides.
#pragma once

#include "runtime/search/calls.h"
#include "runtime/search/search.h"

typedef struct Beam Beam;

typedef struct {
  size_t bytes;  // Of its own struct, whose first member is the Search.
  // Takes memory from the search's blocks, whose caller checks them.
  StapesStatus (*open)(Search *search, StapesError *error);
  // NULL if it has `search_spans`.
  StapesStatus (*push)(Search *search, const float *frames, int64_t first, int64_t count, StapesError *error);
  // The next frame is an utterance's first.
  void (*start_utterance)(Search *search);
  // The rest may be NULL. For a search that waits for an utterance's last frame, and keeps its own n-best
  // list.
  StapesStatus (*end_utterance)(Search *search, StapesError *error);
  const SearchHypothesis *(*hypotheses)(const Search *search, int *count);
  void (*close)(Search *search);
  // For a search that takes all the spans of a batch at once, and then gives what it found in each.
  StapesStatus (*search_spans)(Search *search, StapesError *error);
  StapesStatus (*commit_span)(Search *search, int index, StapesError *error);
} Strategy;

struct Search {
  const Strategy *strategy;
  const StapesHeader *image;
  StapesProgram *program;
  SearchOptions options;
  TokenSink sink;
  Blocks blocks;
  Beam *beam;              // NULL in a greedy search, and in an attention decoder's.
  const FrameSpan *spans;  // The batch in hand.
  int span_count;
  bool is_finished;
  int64_t committed_count;
  // Of a greedy search.
  bool is_after_pause;
  double log_probability;
};

extern const Strategy ctc_greedy, transducer_greedy, ctc_beam, transducer_beam, attention_search;

static inline StapesStatus commit_tokens(Search *search, const SearchToken *tokens, int count,
                                         StapesError *error) {
  search->committed_count += count;
  return count == 0 ? STAPES_OK : search->sink.take(search->sink.context, tokens, count, error);
}

// A greedy search commits each token at the frame that emits it.
static inline StapesStatus commit_greedily(Search *search, SearchToken token, StapesError *error) {
  token.follows_pause = search->is_after_pause;
  search->is_after_pause = false;
  return commit_tokens(search, &token, 1, error);
}

static inline StapesStatus check_frame_width(const Search *search, int64_t width, StapesError *error) {
  if (width == search->options.frame_width) return STAPES_OK;
  return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the program's frames have %d elements, not %d",
                     (int)width, (int)search->options.frame_width);
}
