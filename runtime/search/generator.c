#include "runtime/search/generator.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "runtime/search/decoder_steps.h"
#include "runtime/search/ranking.h"

typedef struct {
  int32_t *tokens;
  float *log_probabilities;
  int32_t *places;  // Of the prompt's tokens and then its own.
  int count;
  bool has_ended;
  double log_probability, score;
} Sequence;

typedef struct {
  Sequence *items;
  int count;
} Sequences;

struct Generator {
  Blocks blocks;
  DecoderSteps steps;
  int widest_beam;
  float *first_scores;  // The prompt's prediction, for the rules to change.
  Choice *choices;

  // Of the search in hand. The finished ones are in order, and have room for one more than the beam.
  GenerationRequest request;
  Sequences running, next, finished;
  Ranking ranking;
};

// ---- Opening

static Sequences take_sequences(Generator *generator, int count) {
  Blocks *blocks = &generator->blocks;
  int positions = generator->steps.settings.positions;
  Sequence *items = TAKE(blocks, Sequence, count);
  for (int index = 0; !blocks->ran_out && index < count; index++) {
    items[index].tokens = TAKE(blocks, int32_t, positions);
    items[index].log_probabilities = TAKE(blocks, float, positions);
    items[index].places = TAKE(blocks, int32_t, positions);
  }
  return (Sequences){items, 0};
}

static StapesStatus take_memory(Generator *generator, StapesError *error) {
  int beam = generator->widest_beam;
  if (beam > generator->steps.settings.widest_beam)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT,
                       "the decoder's cache holds a beam of %" PRId32
                       " at most; compile with --set decoder_config.beam_width=%d",
                       generator->steps.settings.widest_beam, beam);
  generator->first_scores = TAKE(&generator->blocks, float, generator->steps.sizes.vocabulary_size);
  generator->choices = TAKE(&generator->blocks, Choice, 2 * beam);
  generator->running = take_sequences(generator, beam);
  generator->next = take_sequences(generator, beam);
  generator->finished = take_sequences(generator, beam + 1);
  generator->finished.count = 1;
  return generator->blocks.ran_out
             ? stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory for a beam of %d", beam)
             : STAPES_OK;
}

StapesStatus generator_open(const StapesHeader *image, StapesProgram *program, int beam,
                            Generator **generator, StapesError *error) {
  *generator = NULL;
  Blocks blocks = {0};
  Generator *opened = TAKE(&blocks, Generator, 1);
  if (opened == NULL) return stapes_fail(error, STAPES_OUT_OF_MEMORY, "out of memory");
  *opened = (Generator){blocks, .widest_beam = beam > 1 ? beam : 1};
  StapesStatus status = open_decoder_steps(&opened->steps, image, program, &opened->blocks, error);
  if (status == STAPES_OK) status = take_memory(opened, error);
  if (status == STAPES_OK)
    *generator = opened;
  else
    generator_close(opened);
  return status;
}

void generator_close(Generator *generator) {
  if (generator != NULL) free_blocks(generator->blocks);
}

GeneratorSizes generator_sizes(const Generator *generator) { return generator->steps.sizes; }

StapesStatus generator_attend(Generator *generator, const float *frames, int64_t count, StapesError *error) {
  return attend_to_frames(&generator->steps, frames, count, error);
}

StapesStatus generator_predict(Generator *generator, const int32_t *prefix, int count,
                               const float **log_probabilities, StapesError *error) {
  *log_probabilities = generator->steps.prediction;
  return read_prefix(&generator->steps, prefix, count, error);
}

// ---- The search. A greedy one is a beam of one that stops at its first finished sequence.

static void offer_tokens(Generator *generator, int parent, float *scores) {
  const Sequence *sequence = &generator->running.items[parent];
  GenerationRequest request = generator->request;
  if (request.rules != NULL) request.rules(request.context, sequence->tokens, sequence->count, scores);
  double bar = ranking_bar(&generator->ranking) - sequence->log_probability;
  for (int32_t token = 0, count = generator->steps.sizes.vocabulary_size; token < count; token++) {
    if (!(scores[token] > bar)) continue;
    offer_choice(&generator->ranking,
                 (Choice){sequence->log_probability + scores[token], parent, token, scores[token]});
    bar = ranking_bar(&generator->ranking) - sequence->log_probability;
  }
}

// Reads each running sequence's last token, and ranks what may follow.
static StapesStatus offer_continuations(Generator *generator, StapesError *error) {
  DecoderSteps *steps = &generator->steps;
  Sequences running = generator->running;
  int position = generator->request.prompt_count + running.items->count - 1;
  for (int first = 0, end = 0; first < running.count; first = end) {
    DecoderStep *step = step_for(steps, running.count - first, position + 1);
    for (; end < running.count && end - first < step->rows; end++) {
      Sequence *sequence = &running.items[end];
      sequence->places[position] = place_in_lane(steps, end, position);
      add_step_row(step, sequence->tokens[sequence->count - 1], position, sequence->places);
    }
    RETURN_IF_FAILED(run_step(step, error));
    for (int parent = first; parent < end; parent++)
      offer_tokens(generator, parent,
                   step->log_probabilities + (int64_t)(parent - first) * steps->sizes.vocabulary_size);
  }
  return STAPES_OK;
}

static double penalized(const Generator *generator, double log_probability, int length) {
  return log_probability / pow(length, generator->steps.settings.length_penalty);
}

static void extend(const Generator *generator, Choice choice, Sequence *child) {
  const Sequence *parent = &generator->running.items[choice.parent];
  size_t count = (size_t)parent->count;
  memcpy(child->tokens, parent->tokens, sizeof(int32_t) * count);
  memcpy(child->log_probabilities, parent->log_probabilities, sizeof(float) * count);
  memcpy(child->places, parent->places, sizeof(int32_t) * (count + (size_t)generator->request.prompt_count));
  child->tokens[count] = choice.label;
  child->log_probabilities[count] = choice.log_probability;
  child->has_ended = choice.label == generator->steps.settings.end_token;
  child->count = parent->count + !child->has_ended;
  child->log_probability = choice.score;
  child->score = penalized(generator, choice.score, parent->count + 1);
}

static void swap_sequences(Sequence *left, Sequence *right) {
  Sequence held = *left;
  *left = *right;
  *right = held;
}

static void add_finished(Generator *generator, Choice choice) {
  Sequences *finished = &generator->finished;
  Sequence *added = &finished->items[finished->count];
  extend(generator, choice, added);
  for (; added > finished->items && added->score > added[-1].score; added--) swap_sequences(added, added - 1);
  if (finished->count < generator->request.beam) finished->count++;
}

// Twice the beam's choices leave enough that go on, however many of them end. Only one that would have been
// in the beam may end.
static void take_choices(Generator *generator, bool is_last_step) {
  int beam = generator->request.beam;
  Sequences next = {generator->next.items, 0};
  sort_ranking(&generator->ranking);
  for (int rank = 0; rank < generator->ranking.count; rank++) {
    Choice choice = generator->ranking.items[rank];
    bool ends = is_last_step || choice.label == generator->steps.settings.end_token;
    if (ends && rank < beam) add_finished(generator, choice);
    if (!ends && next.count < beam) extend(generator, choice, &next.items[next.count++]);
  }
  // If the rules allow no token, the best sequence stops where it is.
  if (generator->ranking.count == 0 && generator->finished.count == 0)
    swap_sequences(&generator->finished.items[generator->finished.count++], generator->running.items);
  generator->next = generator->running;
  generator->running = next;
  generator->ranking.count = 0;
}

static bool may_improve(const Generator *generator) {
  const GeneratorSettings *settings = &generator->steps.settings;
  int beam = generator->request.beam;
  if (generator->running.count == 0) return false;
  if (generator->finished.count < beam) return true;
  if (beam == 1 || settings->early_stopping == STOP_AT_ONCE) return false;
  const Sequence *best = generator->running.items;
  bool gains_by_length =
      settings->early_stopping == STOP_IF_UNABLE_TO_IMPROVE && settings->length_penalty > 0;
  return penalized(generator, best->log_probability,
                   gains_by_length ? generator->request.most_tokens : best->count) >
         generator->finished.items[beam - 1].score;
}

static void start_search(Generator *generator, GenerationRequest request) {
  const DecoderSteps *steps = &generator->steps;
  int room = steps->settings.positions - request.prompt_count + 1;  // The last token is never read.
  if (request.most_tokens <= 0 || request.most_tokens > room) request.most_tokens = room;
  if (request.beam < 1) request.beam = 1;
  generator->request = request;
  generator->ranking = (Ranking){generator->choices, .capacity = request.beam > 1 ? 2 * request.beam : 1};
  generator->finished.count = 0;
  generator->running.count = 1;
  Sequence *empty = generator->running.items;
  *empty = (Sequence){empty->tokens, empty->log_probabilities, .places = empty->places};
  memcpy(empty->places, steps->prefix_places, sizeof(int32_t) * (size_t)request.prompt_count);
  memcpy(generator->first_scores, steps->prediction, sizeof(float) * (size_t)steps->sizes.vocabulary_size);
}

StapesStatus generator_search(Generator *generator, GenerationRequest request, StapesError *error) {
  if (request.beam > generator->widest_beam)
    return stapes_fail(error, STAPES_INVALID_ARGUMENT, "the search was opened for a beam of %d, not %d",
                       generator->widest_beam, request.beam);
  RETURN_IF_FAILED(read_prefix(&generator->steps, request.prompt, request.prompt_count, error));
  start_search(generator, request);
  offer_tokens(generator, 0, generator->first_scores);
  for (int length = 1;; length++) {
    take_choices(generator, length == generator->request.most_tokens);
    if (!may_improve(generator)) return STAPES_OK;
    RETURN_IF_FAILED(offer_continuations(generator, error));
  }
}

int generation_count(const Generator *generator) { return generator->finished.count; }

Generation generation_at(const Generator *generator, int rank) {
  const Sequence *sequence = &generator->finished.items[rank];
  return (Generation){sequence->tokens,    sequence->log_probabilities, sequence->count,
                      sequence->has_ended, sequence->log_probability,   sequence->score};
}
