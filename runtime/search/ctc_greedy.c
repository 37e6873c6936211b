// CTC's greedy search: each frame's best label, unless it is the blank or the frame before had it too.
#include "runtime/search/strategy.h"

typedef struct {
  Search search;
  int32_t previous;
} CtcGreedy;

static StapesStatus push_ctc(Search *search, const float *frames, int64_t first, int64_t count,
                             StapesError *error) {
  CtcGreedy *greedy = (CtcGreedy *)search;
  int64_t width = search->options.frame_width;
  for (int64_t index = 0; index < count; index++, frames += width) {
    int32_t best = 0;
    float peak = frames[0];
    for (int32_t label = 1; label < width; label++)
      if (frames[label] > peak) peak = frames[best = label];
    search->log_probability += peak;
    if (best != 0 && best != greedy->previous)
      RETURN_IF_FAILED(
          commit_greedily(search, (SearchToken){first + index, best, .log_probability = peak}, error));
    greedy->previous = best;
  }
  return STAPES_OK;
}

static void start_ctc(Search *search) { ((CtcGreedy *)search)->previous = 0; }

const Strategy ctc_greedy = {sizeof(CtcGreedy), NULL, push_ctc, .start_utterance = start_ctc};
