// CTC prefix beam search (Hannun et al. 2014). In each frame a prefix stays as it is, by a blank or by its
// last label again, or gains a label. All the ways to one prefix are summed.
#include <math.h>

#include "runtime/search/beam.h"

// What becomes of a prefix that stays in the beam.
typedef struct {
  double after_blank, after_label;
  int heir_of;  // The shorter prefix from which its likeliest way comes in this frame, or -1.
} Stay;

typedef struct {
  Search search;
  Stay *stays;
} CtcBeam;

static StapesStatus open_ctc_beam(Search *search, StapesError *error) {
  ((CtcBeam *)search)->stays = TAKE(&search->blocks, Stay, search->options.beam);
  return open_beam(search, 0, error);
}

// Of the alignments after which `label` is a new token: the same label again needs a blank between.
static double ready_for(const Prefix *prefix, int32_t label) {
  return label == prefix->last_label ? prefix->after_blank : total_of(prefix);
}

static Stay stay_of(const Beam *beam, const Prefix *prefix, const float *frame) {
  Stay stay = {total_of(prefix) + floored(frame[0]), -INFINITY, -1};
  int32_t label = prefix->last_label;
  if (label == 0) return stay;
  stay.after_label = prefix->after_label + floored(frame[label]);
  int parent = find_prefix(beam, prefix->parent_key);
  if (parent < 0) return stay;
  double arriving = ready_for(&beam->kept.items[parent], label) + floored(frame[label]);
  if (arriving > log_add(stay.after_blank, stay.after_label)) stay.heir_of = parent;
  stay.after_label = log_add(stay.after_label, arriving);
  return stay;
}

static void offer_extensions(Beam *beam, int place) {
  const Prefix *prefix = &beam->kept.items[place];
  double total = total_of(prefix);
  for (const Choice *tried = beam->labels.items; tried < beam->labels.items + beam->labels.count; tried++) {
    if (beam->language.table == NULL && total + tried->score <= ranking_bar(&beam->choices)) break;
    double score = (tried->label == prefix->last_label ? prefix->after_blank : total) + tried->score +
                   language_score_after(beam, prefix, tried->label);
    if (score > ranking_bar(&beam->choices) && find_prefix(beam, key_after(prefix, tried->label)) < 0)
      offer_choice(&beam->choices, (Choice){score, place, tried->label, tried->log_probability});
  }
}

static void make_choice(const CtcBeam *ctc, Choice choice, const float *frame, int64_t number, Prefix *made) {
  const Beam *beam = ctc->search.beam;
  const Prefix *parent = &beam->kept.items[choice.parent];
  int32_t label = choice.label;
  Stay stay = ctc->stays[choice.parent];
  if (label != 0) {
    stay = (Stay){-INFINITY, ready_for(parent, label) + frame[label], -1};
  } else if (stay.heir_of >= 0) {
    label = parent->last_label;
    parent = &beam->kept.items[stay.heir_of];
  }
  copy_prefix(beam, made, parent);
  if (label != 0) extend_prefix(beam, made, label, number, frame[label]);
  made->after_blank = stay.after_blank;
  made->after_label = stay.after_label;
  made->score = choice.score;
}

static void take_frame(CtcBeam *ctc, const float *frame, int64_t number) {
  Beam *beam = ctc->search.beam;
  index_prefixes(beam);
  beam->choices.count = 0;
  for (int place = 0; place < beam->kept.count; place++) {
    const Prefix *prefix = &beam->kept.items[place];
    Stay stay = ctc->stays[place] = stay_of(beam, prefix, frame);
    double score =
        log_add(stay.after_blank, stay.after_label) + sentence_score(&beam->language, &prefix->sentence);
    offer_choice(&beam->choices, (Choice){score, .parent = place});
  }
  choose_labels(beam, frame, ctc->search.options.frame_width);
  for (int place = 0; place < beam->kept.count; place++) offer_extensions(beam, place);
  beam->next.count = beam->choices.count;
  for (int place = 0; place < beam->next.count; place++)
    make_choice(ctc, beam->choices.items[place], frame, number, &beam->next.items[place]);
  swap_prefixes(&beam->kept, &beam->next);
}

static StapesStatus push_ctc_beam(Search *search, const float *frames, int64_t first, int64_t count,
                                  StapesError *error) {
  for (int64_t index = 0; index < count; index++) {
    take_frame((CtcBeam *)search, frames + index * search->options.frame_width, first + index);
    RETURN_IF_FAILED(end_frame(search->beam, first + index, error));
  }
  return STAPES_OK;
}

// The beam has done all that it takes.
static void start_ctc_beam(Search *search) { (void)search; }

const Strategy ctc_beam = {sizeof(CtcBeam), open_ctc_beam, push_ctc_beam, .start_utterance = start_ctc_beam};
