// Keeps the best few of many choices.
#pragma once

#include <stdint.h>

typedef struct {
  double score;
  int32_t parent, label;
  float log_probability;  // The label's own.
} Choice;

// Until it is sorted, a heap with the worst on top.
typedef struct {
  Choice *items;
  int count, capacity;
} Ranking;

// What a score must exceed to be kept.
double ranking_bar(const Ranking *ranking);
void offer_choice(Ranking *ranking, Choice choice);
// Best first. Set `count` to 0 before the next offer.
void sort_ranking(Ranking *ranking);
