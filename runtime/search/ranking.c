#include "runtime/search/ranking.h"

#include <math.h>

double ranking_bar(const Ranking *ranking) {
  return ranking->count < ranking->capacity ? -INFINITY : ranking->items[0].score;
}

// Puts the choice in the top's place, and lets it sink.
static void replace_worst(Choice *heap, int count, Choice choice) {
  int place = 0;
  for (int child = 1; child < count; child = 2 * place + 1) {
    if (child + 1 < count && heap[child + 1].score < heap[child].score) child++;
    if (heap[child].score >= choice.score) break;
    heap[place] = heap[child];
    place = child;
  }
  heap[place] = choice;
}

void offer_choice(Ranking *ranking, Choice choice) {
  if (!(choice.score > ranking_bar(ranking))) return;
  Choice *heap = ranking->items;
  if (ranking->count == ranking->capacity) {
    replace_worst(heap, ranking->count, choice);
    return;
  }
  int place = ranking->count++;
  for (; place > 0 && heap[(place - 1) / 2].score > choice.score; place = (place - 1) / 2)
    heap[place] = heap[(place - 1) / 2];
  heap[place] = choice;
}

void sort_ranking(Ranking *ranking) {
  for (int count = ranking->count - 1; count > 0; count--) {
    Choice worst = ranking->items[0];
    replace_worst(ranking->items, count, ranking->items[count]);
    ranking->items[count] = worst;
  }
}
