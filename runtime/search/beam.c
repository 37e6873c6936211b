#include "runtime/search/beam.h"

#include <math.h>
#include <string.h>

enum { PATIENCE_WITHOUT_BUCKETS = 1000 };

static int64_t most_frames_of_a_bucket(const StapesHeader *image) {
  int64_t most = 0;
  for (int64_t bucket = 0; bucket < image->buckets.count; bucket++) {
    Call decode = begin_call(image, NULL, "decode", bucket);
    if (port_size(&decode, "frames", 1) > most) most = port_size(&decode, "frames", 1);
  }
  return most > 0 ? most : PATIENCE_WITHOUT_BUCKETS;
}

Prefixes take_prefixes(Beam *beam) {
  Blocks *blocks = &beam->search->blocks;
  Prefix *items = TAKE(blocks, Prefix, beam->width);
  SearchToken *tokens = TAKE(blocks, SearchToken, beam->width * SEARCH_MOST_UNDECIDED);
  float *states = TAKE(blocks, float, beam->width * beam->state_width);
  for (int64_t index = 0; !blocks->ran_out && index < beam->width; index++)
    items[index] = (Prefix){.tokens = tokens + index * SEARCH_MOST_UNDECIDED,
                            .state = states + index * beam->state_width};
  return (Prefixes){items, 0};
}

StapesStatus open_beam(Search *search, int64_t state_width, StapesError *error) {
  SearchOptions options = search->options;
  Beam *beam = search->beam = TAKE(&search->blocks, Beam, 1);
  if (beam == NULL) return STAPES_OUT_OF_MEMORY;
  *beam =
      (Beam){search, options.beam, state_width,
             .patience = options.patience > 0 ? options.patience : most_frames_of_a_bucket(search->image)};
  beam->kept = take_prefixes(beam);
  beam->next = take_prefixes(beam);
  beam->choices = (Ranking){TAKE(&search->blocks, Choice, beam->width), 0, beam->width};
  beam->labels = (Ranking){TAKE(&search->blocks, Choice, LABELS_TRIED), 0, LABELS_TRIED};
  while (beam->slot_mask < 2 * (uint64_t)beam->width) beam->slot_mask = 2 * beam->slot_mask + 1;
  beam->slots = TAKE(&search->blocks, int32_t, beam->slot_mask + 1);
  if (search->blocks.ran_out) return STAPES_OUT_OF_MEMORY;
  if (options.without_language_model) return STAPES_OK;

  size_t length = 0;
  const char *table = stapes_find_attachment(search->image, LANGUAGE_MODEL_ATTACHMENT, &length);
  RETURN_IF_FAILED(open_language_model(table, length, &beam->language, error));
  if (options.has_alpha) beam->language.alpha = options.alpha;
  if (options.has_beta) beam->language.beta = options.beta;
  return STAPES_OK;
}

void reset_beam(Beam *beam) {
  Prefix *only = &beam->kept.items[0];
  *only = (Prefix){.after_label = -INFINITY,
                   .sentence = start_sentence(&beam->language),
                   .tokens = only->tokens,
                   .state = only->state};
  beam->kept.count = 1;
}

// ---- One prefix

double log_add(double left, double right) {
  double high = left > right ? left : right, low = left > right ? right : left;
  return low == -INFINITY ? high : high + log1p(exp(low - high));
}

// SplitMix64's step.
static uint64_t hash_after(uint64_t hash, int32_t label) {
  hash += 0x9e3779b97f4a7c15U * ((uint64_t)label + 1);
  hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9U;
  hash = (hash ^ hash >> 27) * 0x94d049bb133111ebU;
  return hash ^ hash >> 31;
}

uint64_t key_after(const Prefix *prefix, int32_t label) { return hash_after(prefix->key, label); }

void swap_prefixes(Prefixes *left, Prefixes *right) {
  Prefixes was_left = *left;
  *left = *right;
  *right = was_left;
}

void copy_prefix(const Beam *beam, Prefix *copy, const Prefix *source) {
  SearchToken *tokens = memcpy(copy->tokens, source->tokens, sizeof *tokens * (size_t)source->count);
  float *state = memcpy(copy->state, source->state, sizeof *state * (size_t)beam->state_width);
  *copy = *source;
  copy->tokens = tokens;
  copy->state = state;
}

void extend_prefix(const Beam *beam, Prefix *prefix, int32_t label, int64_t frame, float log_probability) {
  bool follows_pause = prefix->last_label == 0 && beam->search->is_after_pause;
  prefix->tokens[prefix->count++] =
      (SearchToken){frame, label, log_probability, .follows_pause = follows_pause};
  prefix->labels_hash = hash_after(prefix->labels_hash, label);
  prefix->parent_key = prefix->key;
  prefix->key = key_after(prefix, label);
  prefix->last_label = label;
  add_label(&beam->language, &prefix->sentence, label);
}

void rescore(const Beam *beam, Prefix *prefix) {
  prefix->score = total_of(prefix) + sentence_score(&beam->language, &prefix->sentence);
}

double language_score_after(const Beam *beam, const Prefix *prefix, int32_t label) {
  if (beam->language.table == NULL) return 0;
  Sentence sentence = prefix->sentence;
  add_label(&beam->language, &sentence, label);
  return sentence_score(&beam->language, &sentence);
}

void choose_labels(Beam *beam, const float *log_probabilities, int64_t class_count) {
  float peak = log_probabilities[0];
  for (int32_t label = 1; label < class_count; label++)
    if (log_probabilities[label] > peak) peak = log_probabilities[label];
  beam->labels.count = 0;
  double bar = peak - BEAM_MARGIN;
  for (int32_t label = 1; label < class_count; label++) {
    if (!(log_probabilities[label] > bar)) continue;
    offer_choice(&beam->labels, (Choice){log_probabilities[label], 0, label, log_probabilities[label]});
    bar = fmax(bar, ranking_bar(&beam->labels));
  }
  sort_ranking(&beam->labels);
}

// ---- All that are kept

// Where the key is, or else would go.
static int32_t *slot_of(const Beam *beam, uint64_t key) {
  uint64_t slot = key & beam->slot_mask;
  while (beam->slots[slot] != 0 && beam->kept.items[beam->slots[slot] - 1].key != key)
    slot = (slot + 1) & beam->slot_mask;
  return &beam->slots[slot];
}

// Of equal keys, the first is found.
void index_prefixes(Beam *beam) {
  memset(beam->slots, 0, sizeof *beam->slots * (beam->slot_mask + 1));
  for (int place = beam->kept.count - 1; place >= 0; place--)
    *slot_of(beam, beam->kept.items[place].key) = place + 1;
}

int find_prefix(const Beam *beam, uint64_t key) { return *slot_of(beam, key) - 1; }

static void exchange(Prefix *left, Prefix *right) {
  Prefix was_left = *left;
  *left = *right;
  *right = was_left;
}

// Drops those whose score is -infinity too.
static void sort_kept_by(Beam *beam, bool per_token) {
  Ranking *order = &beam->choices;
  order->count = 0;
  for (int place = 0; place < beam->kept.count; place++) {
    const Prefix *prefix = &beam->kept.items[place];
    double divisor = per_token ? fmax(1, (double)(beam->search->committed_count + prefix->count)) : 1;
    offer_choice(order, (Choice){prefix->score / divisor, .parent = place});
  }
  sort_ranking(order);
  for (int rank = 0; rank < order->count; rank++)
    exchange(&beam->next.items[rank], &beam->kept.items[order->items[rank].parent]);
  beam->next.count = order->count;
  swap_prefixes(&beam->kept, &beam->next);
}

static void sort_kept(Beam *beam) { sort_kept_by(beam, false); }

// Prefixes that differ only in where the pauses fell become one: the best of them.
static void end_utterance(Beam *beam, void (*end)(const LanguageModel *, Sentence *)) {
  for (Prefix *prefix = beam->kept.items; prefix < beam->kept.items + beam->kept.count; prefix++) {
    end(&beam->language, &prefix->sentence);
    prefix->after_blank = total_of(prefix);
    prefix->after_label = -INFINITY;
    prefix->last_label = 0;
    prefix->key = hash_after(prefix->labels_hash, 0);
    rescore(beam, prefix);
  }
  sort_kept(beam);
  index_prefixes(beam);
  for (int place = 0; place < beam->kept.count; place++)
    if (find_prefix(beam, beam->kept.items[place].key) != place) beam->kept.items[place].score = -INFINITY;
  sort_kept(beam);
}

void pause_beam(Beam *beam) { end_utterance(beam, end_word); }

void finish_beam(Beam *beam) {
  end_utterance(beam, end_sentence);
  if (stapes_find_attachment(beam->search->image, NORM_SCORE_ATTACHMENT, NULL) != NULL)
    sort_kept_by(beam, true);
}

// ---- Committing

static bool agree_on(const Prefix *left, const Prefix *right, int place) {
  return place < left->count && place < right->count &&
         left->tokens[place].label == right->tokens[place].label &&
         left->tokens[place].follows_pause == right->tokens[place].follows_pause;
}

static int count_agreed(Prefixes kept) {
  for (int count = 0;; count++)
    for (int place = kept.count - 1; place >= 0; place--)
      if (!agree_on(&kept.items[0], &kept.items[place], count)) return count;
}

static StapesStatus commit_agreed(Beam *beam, StapesError *error) {
  int count = count_agreed(beam->kept);
  if (count == 0) return STAPES_OK;
  const SearchToken *agreed = beam->kept.items[0].tokens;
  int64_t last_frame = agreed[count - 1].frame;
  StapesStatus status = commit_tokens(beam->search, agreed, count, error);
  for (Prefix *prefix = beam->kept.items; prefix < beam->kept.items + beam->kept.count; prefix++) {
    prefix->count -= count;
    memmove(prefix->tokens, prefix->tokens + count, sizeof *prefix->tokens * (size_t)prefix->count);
    // The frames that were committed are the best one's, and another may have been ahead of it.
    for (int place = 0; place < prefix->count && prefix->tokens[place].frame < last_frame; place++)
      prefix->tokens[place].frame = last_frame;
  }
  return status;
}

static bool is_overdue(const Beam *beam, const Prefix *prefix, int64_t frame) {
  return prefix->count > SEARCH_MOST_UNDECIDED - MOST_TOKENS_PER_FRAME ||
         (prefix->count > 0 && frame - prefix->tokens[0].frame >= beam->patience);
}

// Settles the oldest token of the prefixes that can wait no longer, as the best prefix has it. Returns
// whether there were any.
static bool settle_overdue(Beam *beam, int64_t frame) {
  Prefix *best = beam->kept.items, *end = best + beam->kept.count;
  bool has_overdue = false, settles_best = false;
  for (const Prefix *prefix = best; prefix < end; prefix++) {
    if (!is_overdue(beam, prefix, frame)) continue;
    has_overdue = true;
    settles_best |= agree_on(best, prefix, 0);
  }
  if (!has_overdue) return false;
  beam->kept.count = 1;
  for (Prefix *prefix = best + 1; prefix < end; prefix++)
    if (settles_best ? agree_on(best, prefix, 0) : !is_overdue(beam, prefix, frame))
      exchange(&beam->kept.items[beam->kept.count++], prefix);
  return true;
}

StapesStatus end_frame(Beam *beam, int64_t frame, StapesError *error) {
  sort_kept(beam);
  while (beam->kept.items[beam->kept.count - 1].score < beam->kept.items[0].score - BEAM_MARGIN)
    beam->kept.count--;
  StapesStatus status = commit_agreed(beam, error);
  while (status == STAPES_OK && settle_overdue(beam, frame)) status = commit_agreed(beam, error);
  return status;
}
