// Time-synchronous beam search for a transducer (Saon et al. 2020). A frame is searched in rounds. In each,
// the open prefixes are scored together: with a blank each is done with the frame, and the best of their
// extensions are open in the next round. All the ways to one prefix are summed.
#include <math.h>
#include <string.h>

#include "runtime/search/beam.h"

// A prefix's state is the prediction network's after its last label, and then the prediction.
typedef struct {
  Search search;
  Call predict, join;
  int64_t rows, state_width, prediction_width, class_count;
  int32_t *last_tokens;
  float *states, *predictions, *frame, *log_probabilities;
  bool starts_utterance;
  Prefixes open, extended;
} TransducerBeam;

static StapesStatus open_transducer_beam(Search *search, StapesError *error) {
  TransducerBeam *self = (TransducerBeam *)search;
  Blocks *blocks = &search->blocks;
  self->predict = begin_call(search->image, search->program, "predict", 0);
  self->join = begin_call(search->image, search->program, "join", 0);
  self->rows = port_size(&self->predict, "state", 0);
  self->state_width = port_size(&self->predict, "state", 1);
  self->prediction_width = port_size(&self->predict, "predictions", 1);
  self->class_count = port_size(&self->join, "log_probabilities", 1);
  self->last_tokens = add_port(&self->predict, blocks, "last_token");
  self->states = add_port(&self->predict, blocks, "state");
  self->predictions = add_port(&self->predict, blocks, "predictions");
  bind_port(&self->predict, "next_state", self->states);
  self->frame = add_port(&self->join, blocks, "frame");
  self->log_probabilities = add_port(&self->join, blocks, "log_probabilities");
  bind_port(&self->join, "predictions", self->predictions);
  RETURN_IF_FAILED(prepare_call(&self->predict, error));
  RETURN_IF_FAILED(prepare_call(&self->join, error));
  RETURN_IF_FAILED(check_frame_width(search, port_size(&self->join, "frame", 0), error));
  RETURN_IF_FAILED(open_beam(search, self->state_width + self->prediction_width, error));
  self->open = take_prefixes(search->beam);
  self->extended = take_prefixes(search->beam);
  return STAPES_OK;
}

static void copy_floats(float *destination, const float *source, int64_t count) {
  memcpy(destination, source, sizeof(float) * (size_t)count);
}

static int64_t rows_from(const TransducerBeam *self, Prefixes prefixes, int64_t first) {
  return prefixes.count - first < self->rows ? prefixes.count - first : self->rows;
}

// Has each prefix's state read its last label.
static StapesStatus predict(TransducerBeam *self, Prefixes prefixes, StapesError *error) {
  int64_t width = self->state_width;
  for (int64_t first = 0; first < prefixes.count; first += self->rows) {
    const Prefix *items = prefixes.items + first;
    for (int64_t row = 0; row < rows_from(self, prefixes, first); row++) {
      self->last_tokens[row] = items[row].last_label;
      copy_floats(self->states + row * width, items[row].state, width);
    }
    RETURN_IF_FAILED(run_call(&self->predict, error));
    for (int64_t row = 0; row < rows_from(self, prefixes, first); row++) {
      copy_floats(items[row].state, self->states + row * width, width);
      copy_floats(items[row].state + width, self->predictions + row * self->prediction_width,
                  self->prediction_width);
    }
  }
  return STAPES_OK;
}

static Prefix *worst_of(Prefixes prefixes) {
  Prefix *worst = prefixes.items;
  for (Prefix *prefix = worst; prefix < prefixes.items + prefixes.count; prefix++)
    if (prefix->score < worst->score) worst = prefix;
  return worst;
}

// Adds the prefix, after a blank, to those that are done with the frame.
static void keep(Beam *beam, const Prefix *prefix, double blank) {
  Prefixes *kept = &beam->kept;
  double arriving = prefix->after_blank + blank, earlier = -INFINITY;
  Prefix *place = kept->items;
  while (place < kept->items + kept->count && place->key != prefix->key) place++;
  if (place < kept->items + kept->count) {
    earlier = place->after_blank;
  } else if (kept->count < beam->width) {
    kept->count++;
  } else {
    place = worst_of(*kept);
    if (prefix->score + blank <= place->score) return;
  }
  if (arriving > earlier) copy_prefix(beam, place, prefix);
  place->after_blank = log_add(earlier, arriving);
  rescore(beam, place);
}

// What an extension must exceed to have a chance among those that are done, since a blank can only lower it.
static double bar_of(const Beam *beam) {
  double best = -INFINITY;
  for (int place = 0; place < beam->kept.count; place++) best = fmax(best, beam->kept.items[place].score);
  return fmax(best - BEAM_MARGIN, beam->kept.count < beam->width ? -INFINITY : worst_of(beam->kept)->score);
}

static void offer_extensions(TransducerBeam *self, int place, const float *log_probabilities) {
  Beam *beam = self->search.beam;
  const Prefix *prefix = &self->open.items[place];
  choose_labels(beam, log_probabilities, self->class_count);
  for (const Choice *tried = beam->labels.items; tried < beam->labels.items + beam->labels.count; tried++) {
    double score = prefix->after_blank + tried->score + language_score_after(beam, prefix, tried->label);
    offer_choice(&beam->choices, (Choice){score, place, tried->label, tried->log_probability});
  }
}

static StapesStatus score_open_prefixes(TransducerBeam *self, StapesError *error) {
  Beam *beam = self->search.beam;
  beam->choices.count = 0;
  for (int64_t first = 0; first < self->open.count; first += self->rows) {
    const Prefix *items = self->open.items + first;
    for (int64_t row = 0; row < rows_from(self, self->open, first); row++)
      copy_floats(self->predictions + row * self->prediction_width, items[row].state + self->state_width,
                  self->prediction_width);
    RETURN_IF_FAILED(run_call(&self->join, error));
    for (int64_t row = 0; row < rows_from(self, self->open, first); row++) {
      const float *log_probabilities = self->log_probabilities + row * self->class_count;
      keep(beam, &items[row], floored(log_probabilities[0]));
      offer_extensions(self, (int)(first + row), log_probabilities);
    }
  }
  return STAPES_OK;
}

static void open_extensions(TransducerBeam *self, int64_t frame) {
  Beam *beam = self->search.beam;
  double bar = bar_of(beam);
  self->extended.count = 0;
  for (const Choice *choice = beam->choices.items; choice < beam->choices.items + beam->choices.count;
       choice++) {
    if (choice->score <= bar) continue;
    Prefix *made = &self->extended.items[self->extended.count++];
    copy_prefix(beam, made, &self->open.items[choice->parent]);
    extend_prefix(beam, made, choice->label, frame, choice->log_probability);
    made->after_blank += choice->log_probability;
    made->score = choice->score;
  }
  swap_prefixes(&self->open, &self->extended);
}

static StapesStatus take_frame(TransducerBeam *self, int64_t frame, StapesError *error) {
  Beam *beam = self->search.beam;
  if (self->starts_utterance) {
    for (int place = 0; place < beam->kept.count; place++)
      memset(beam->kept.items[place].state, 0, sizeof(float) * (size_t)self->state_width);
    RETURN_IF_FAILED(predict(self, beam->kept, error));
    self->starts_utterance = false;
  }
  swap_prefixes(&self->open, &beam->kept);
  beam->kept.count = 0;
  for (int tokens = 0; self->open.count > 0; tokens++) {
    RETURN_IF_FAILED(score_open_prefixes(self, error));
    if (tokens == MOST_TOKENS_PER_FRAME) break;
    open_extensions(self, frame);
    RETURN_IF_FAILED(predict(self, self->open, error));
  }
  return end_frame(beam, frame, error);
}

static StapesStatus push_transducer_beam(Search *search, const float *frames, int64_t first, int64_t count,
                                         StapesError *error) {
  TransducerBeam *self = (TransducerBeam *)search;
  int64_t width = search->options.frame_width;
  for (int64_t index = 0; index < count; index++) {
    copy_floats(self->frame, frames + index * width, width);
    RETURN_IF_FAILED(take_frame(self, first + index, error));
  }
  return STAPES_OK;
}

static void start_transducer_beam(Search *search) { ((TransducerBeam *)search)->starts_utterance = true; }

const Strategy transducer_beam = {sizeof(TransducerBeam), open_transducer_beam, push_transducer_beam,
                                  .start_utterance = start_transducer_beam};
