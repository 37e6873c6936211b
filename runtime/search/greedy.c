// The greedy searches. Each commits a token at the frame that emits it.
#include <string.h>

#include "runtime/search/strategy.h"

static StapesStatus emit(Search *search, int32_t label, int64_t frame, float log_probability,
                         StapesError *error) {
  SearchToken token = {frame, label, log_probability, .follows_pause = search->is_after_pause};
  search->is_after_pause = false;
  return commit_tokens(search, &token, 1, error);
}

// ---- CTC: each frame's best label, unless it is the blank or the frame before had it too.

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
      RETURN_IF_FAILED(emit(search, best, first + index, peak, error));
    greedy->previous = best;
  }
  return STAPES_OK;
}

static void start_ctc(Search *search) { ((CtcGreedy *)search)->previous = 0; }

const Strategy ctc_greedy = {sizeof(CtcGreedy), NULL, push_ctc, .start_utterance = start_ctc};

// ---- A transducer: the loop is the entry point `greedy`, which takes some frames a run. Only its first row
// is used, and any others have no frames.

typedef struct {
  Search search;
  Call call;
  int64_t most_frames, rounds;
  size_t state_bytes;
  float *frames, *state, *log_probabilities;
  int32_t *frame_count, *last_token, *tokens, *token_frames;
} TransducerGreedy;

static StapesStatus open_transducer(Search *search, StapesError *error) {
  TransducerGreedy *greedy = (TransducerGreedy *)search;
  Call *call = &greedy->call;
  *call = begin_call(search->image, search->program, "greedy", 0);
  greedy->most_frames = port_size(call, "frames", 1);
  greedy->rounds = port_size(call, "tokens", 1);
  greedy->state_bytes = sizeof(float) * (size_t)port_size(call, "state", 1);
  greedy->frames = add_port(call, &search->blocks, "frames");
  greedy->state = add_port(call, &search->blocks, "state");
  greedy->tokens = add_port(call, &search->blocks, "tokens");
  greedy->token_frames = add_port(call, &search->blocks, "token_frames");
  greedy->log_probabilities = add_port(call, &search->blocks, "log_probabilities");
  greedy->frame_count = add_port(call, &search->blocks, "frame_counts");
  greedy->last_token = add_port(call, &search->blocks, "last_token");
  bind_port(call, "next_state", greedy->state);
  RETURN_IF_FAILED(prepare_call(call, error));
  return check_frame_width(search, port_size(call, "frames", 2), error);
}

static StapesStatus push_transducer(Search *search, const float *frames, int64_t first, int64_t count,
                                    StapesError *error) {
  TransducerGreedy *greedy = (TransducerGreedy *)search;
  int64_t width = search->options.frame_width;
  for (int64_t done = 0; done < count; done += *greedy->frame_count) {
    *greedy->frame_count = (int32_t)(count - done < greedy->most_frames ? count - done : greedy->most_frames);
    memcpy(greedy->frames, frames + done * width, sizeof(float) * (size_t)(*greedy->frame_count * width));
    RETURN_IF_FAILED(run_call(&greedy->call, error));
    for (int64_t round = 0; round < greedy->rounds; round++) {
      search->log_probability += greedy->log_probabilities[round];
      if (greedy->tokens[round] == 0) continue;
      *greedy->last_token = greedy->tokens[round];
      RETURN_IF_FAILED(emit(search, *greedy->last_token, first + done + greedy->token_frames[round],
                            greedy->log_probabilities[round], error));
    }
  }
  return STAPES_OK;
}

static void start_transducer(Search *search) {
  TransducerGreedy *greedy = (TransducerGreedy *)search;
  *greedy->last_token = 0;
  memset(greedy->state, 0, greedy->state_bytes);
}

const Strategy transducer_greedy = {sizeof(TransducerGreedy), open_transducer, push_transducer,
                                    .start_utterance = start_transducer};
