// The search of an attention decoder, which needs an utterance's frames whole. It holds them until a pause or
// the recording's end, and only then generates their tokens.
#include <string.h>

#include "runtime/search/strategy.h"
#include "runtime/search/whisper.h"

typedef struct {
  Search search;
  Generator *generator;
  Whisper whisper;  // Zeros for any other model.
  float *frames;
  int64_t frame_count, first_frame, end_frame;

  // The last utterance's hypotheses, each with room for the most tokens.
  SearchHypothesis *hypotheses;
  SearchToken *tokens;
  int hypothesis_count, most_tokens;
} AttentionSearch;

static StapesStatus open_attention(Search *search, StapesError *error) {
  AttentionSearch *self = (AttentionSearch *)search;
  int beam = search->options.beam > 1 ? search->options.beam : 1;
  RETURN_IF_FAILED(generator_open(search->image, search->program, beam, &self->generator, error));
  GeneratorSizes sizes = generator_sizes(self->generator);
  self->most_tokens = find_generator_settings(search->image)->positions;
  self->frames = TAKE(&search->blocks, float, sizes.frames *sizes.frame_width);
  self->hypotheses = TAKE(&search->blocks, SearchHypothesis, beam);
  self->tokens = TAKE(&search->blocks, SearchToken, beam * self->most_tokens);
  if (find_whisper_settings(search->image) != NULL) {
    self->whisper = open_whisper(search->image, self->generator, beam, &search->blocks);
    RETURN_IF_FAILED(choose_whisper_prompt(&self->whisper, search->options.whisper, error));
  }
  return check_frame_width(search, sizes.frame_width, error);
}

static void close_attention(Search *search) { generator_close(((AttentionSearch *)search)->generator); }

// Leaves the results in the generator.
static StapesStatus generate_utterance(AttentionSearch *self, StapesError *error) {
  if (self->whisper.settings != NULL)
    return search_whisper_window(&self->whisper, self->frames, self->frame_count, false, error);
  RETURN_IF_FAILED(generator_attend(self->generator, self->frames, self->frame_count, error));
  GenerationRequest request = {&find_generator_settings(self->search.image)->start_token, 1,
                               .beam = self->search.options.beam};
  return generator_search(self->generator, request, error);
}

// The decoder aligns nothing, so the tokens are spread evenly over the utterance's frames.
static SearchHypothesis hypothesis_of(AttentionSearch *self, int rank, SearchHypothesis earlier) {
  Generation generation = generation_at(self->generator, rank);
  SearchToken *tokens = self->tokens + (int64_t)rank * self->most_tokens;
  for (int index = 0; index < generation.count; index++)
    tokens[index] =
        (SearchToken){self->first_frame + (self->end_frame - self->first_frame) * index / generation.count,
                      generation.tokens[index], generation.log_probabilities[index],
                      .follows_pause = index == 0 && self->search.is_after_pause};
  return (SearchHypothesis){self->search.committed_count, tokens, generation.count,
                            earlier.log_probability + generation.log_probability,
                            earlier.score + generation.score};
}

static StapesStatus end_attention_utterance(Search *search, StapesError *error) {
  AttentionSearch *self = (AttentionSearch *)search;
  if (self->frame_count == 0) return STAPES_OK;
  RETURN_IF_FAILED(generate_utterance(self, error));
  SearchHypothesis earlier = self->hypotheses[0];
  self->frame_count = 0;
  if (self->whisper.is_silent) return STAPES_OK;
  self->hypothesis_count = generation_count(self->generator);
  for (int rank = 0; rank < self->hypothesis_count; rank++)
    self->hypotheses[rank] = hypothesis_of(self, rank, earlier);
  SearchHypothesis best = self->hypotheses[0];
  search->is_after_pause = true;
  RETURN_IF_FAILED(commit_tokens(search, best.tokens, best.count, error));
  if (search->is_finished) return STAPES_OK;
  // Only the last utterance is left open to an n-best list.
  self->hypotheses[0] =
      (SearchHypothesis){search->committed_count, NULL, 0, best.log_probability, best.score};
  self->hypothesis_count = 1;
  return STAPES_OK;
}

static StapesStatus push_attention(Search *search, const float *frames, int64_t first, int64_t count,
                                   StapesError *error) {
  AttentionSearch *self = (AttentionSearch *)search;
  GeneratorSizes sizes = generator_sizes(self->generator);
  for (int64_t index = 0; index < count; index++, frames += sizes.frame_width) {
    if (self->frame_count == sizes.frames) RETURN_IF_FAILED(end_attention_utterance(search, error));
    if (self->frame_count == 0) self->first_frame = first + index;
    self->end_frame = first + index + 1;
    memcpy(self->frames + self->frame_count++ * sizes.frame_width, frames,
           sizeof(float) * (size_t)sizes.frame_width);
  }
  return STAPES_OK;
}

static void start_attention(Search *search) {
  AttentionSearch *self = (AttentionSearch *)search;
  self->frame_count = 0;
  if (search->is_after_pause) return;
  start_whisper_recording(&self->whisper);
  self->hypotheses[0] = (SearchHypothesis){0};
  self->hypothesis_count = 1;
}

static const SearchHypothesis *attention_hypotheses(const Search *search, int *count) {
  *count = ((const AttentionSearch *)search)->hypothesis_count;
  return ((const AttentionSearch *)search)->hypotheses;
}

const Strategy attention_search = {sizeof(AttentionSearch), open_attention,          push_attention,
                                   start_attention,         end_attention_utterance, attention_hypotheses,
                                   .close = close_attention};
