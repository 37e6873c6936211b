// Decoding and scoring of a whole data set, with the recognizer's search.
#pragma once

#include <stdatomic.h>

#include "runtime/recognizer/recognizer.h"
#include "runtime/text/error_rate.h"

typedef struct {
  Labels tokens;  // The vocabulary's ids, without blanks.
  const char *text;
  const char *greedy_text;  // evaluate_dataset need not set it.
  const char *reference;    // The normalized transcript. It and the loss are only set by evaluate_dataset.
  float loss;
} Hypothesis;

typedef struct {
  Hypothesis *hypotheses;  // One for each utterance, in the data set's order.
  ErrorCounts errors;
  double loss;  // The mean per utterance.
} DatasetScore;

// NULL after an error.
Hypothesis *transcribe_dataset(Recognizer *recognizer, Arena *arena, const Dataset *dataset);

// Also fails, with no message, once `*stop` is not 0. `stop` may be NULL.
bool evaluate_dataset(Recognizer *recognizer, Arena *arena, const Dataset *dataset, const atomic_int *stop,
                      DatasetScore *score);

void print_dataset_score(FILE *stream, const Dataset *dataset, const DatasetScore *score, bool as_json);
