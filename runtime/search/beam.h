// What the beam searches share: their hypotheses, and the committing of what those agree on.
#pragma once

#include "runtime/search/language_model.h"
#include "runtime/search/ranking.h"
#include "runtime/search/strategy.h"

enum {
  // A hypothesis is extended by its likeliest labels alone, and no more than this many times in a frame.
  LABELS_TRIED = 40,
  MOST_TOKENS_PER_FRAME = 10,
  // In nats. A label this much less likely than its frame's best is not tried, and a hypothesis this far
  // behind
  // the best is dropped.
  BEAM_MARGIN = 30,
};

// A hypothesis: some labels, with the probability of all their alignments so far.
typedef struct {
  // Hashes of the labels. A key also tells how many came after the last pause: equal keys have equal futures.
  uint64_t labels_hash, key, parent_key;
  double after_blank, after_label;  // Log-probabilities, by what the last frame gave.
  double score;                     // Their sum's, with the language model's part.
  Sentence sentence;
  int32_t last_label;  // 0 at the start of an utterance.
  int count;
  // Each prefix has memory of its own for these.
  SearchToken *tokens;  // Those not yet committed, as its likeliest alignment has them.
  float *state;         // A transducer's.
} Prefix;

typedef struct {
  Prefix *items;
  int count;
} Prefixes;

struct Beam {
  Search *search;
  int width;
  int64_t state_width, patience;
  LanguageModel language;
  Prefixes kept;  // Between frames: best first, and never empty.
  Prefixes next;  // Room for as many.
  Ranking choices, labels;
  int32_t *slots;  // A hash table of places in `kept`, each plus 1.
  uint64_t slot_mask;
};

// Sets the search's beam.
STAPES_MUST_USE StapesStatus open_beam(Search *search, int64_t state_width, StapesError *error);
Prefixes take_prefixes(Beam *beam);
void reset_beam(Beam *beam);
void pause_beam(Beam *beam);
void finish_beam(Beam *beam);

double log_add(double left, double right);
static inline double total_of(const Prefix *prefix) {
  return log_add(prefix->after_blank, prefix->after_label);
}
// A model that has diverged gives NaN, and no hypothesis would survive that.
static inline double floored(float log_probability) {
  return log_probability > -1e9F ? log_probability : -1e9;
}

void swap_prefixes(Prefixes *left, Prefixes *right);
void copy_prefix(const Beam *beam, Prefix *copy, const Prefix *source);
// Leaves the probabilities and the score to the caller.
void extend_prefix(const Beam *beam, Prefix *prefix, int32_t label, int64_t frame, float log_probability);
void rescore(const Beam *beam, Prefix *prefix);
// The language model's part of the score that the prefix would have after `label`.
double language_score_after(const Beam *beam, const Prefix *prefix, int32_t label);
uint64_t key_after(const Prefix *prefix, int32_t label);

// Fills `labels`, best first.
void choose_labels(Beam *beam, const float *log_probabilities, int64_t class_count);

// The place of a key in `kept`, as that was when it was last indexed; or -1.
void index_prefixes(Beam *beam);
int find_prefix(const Beam *beam, uint64_t key);

// Sorts and prunes `kept`, and commits what is settled.
STAPES_MUST_USE StapesStatus end_frame(Beam *beam, int64_t frame, StapesError *error);
