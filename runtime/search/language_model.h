// Scores labels, as they come, by the words that they spell: alpha * ln P(words) + beta * (their number).
#pragma once

#include "runtime/core/status.h"
#include "runtime/search/language_table.h"

typedef struct {
  const LanguageTable *table;  // If it is NULL, every score is 0.
  double alpha, beta;
} LanguageModel;

typedef struct {
  // The n-grams that the last word, the last two and so on are, or NO_WORD.
  int32_t contexts[HIGHEST_ORDER - 1];
  int32_t letter;  // Where the word in hand has got to, or NO_WORD if no word starts that way.
  int64_t length;  // Its bytes so far.
  double score;    // Of the words that have ended, and beta for the one in hand.
} Sentence;

// With the table's own weights. `bytes` may be NULL.
STAPES_MUST_USE StapesStatus open_language_model(const void *bytes, size_t length, LanguageModel *model,
                                                 StapesError *error);

Sentence start_sentence(const LanguageModel *model);
void add_label(const LanguageModel *model, Sentence *sentence, int32_t label);
void end_word(const LanguageModel *model, Sentence *sentence);
void end_sentence(const LanguageModel *model, Sentence *sentence);

// With a guess for the word in hand, so that hypotheses within a word and between words can be compared.
double sentence_score(const LanguageModel *model, const Sentence *sentence);
