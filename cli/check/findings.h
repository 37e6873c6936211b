// What a check has found.
#pragma once

#include "base/text.h"

// In the order in which they are reported.
typedef enum {
  TOPIC_BUDGETS,
  TOPIC_SETTINGS,
  TOPIC_VARIABLES,
  TOPIC_TOTALS,
  TOPIC_LAYERS,
  TOPIC_NUMBERS,
  TOPIC_COUNT
} Topic;

// Only a regression fails a check.
typedef enum { REGRESSION, IMPROVEMENT, NOTE, VERDICT_COUNT } Verdict;

typedef struct {
  Topic topic;
  Verdict verdict;
  const char *subject;   // A layer, an entry point, "step" or "program".
  const char *bucket;    // Or NULL.
  const char *quantity;  // Such as "launches".
  double before, after;  // NaN where it is no number. A budget's `before` is its limit.
  const char *change;    // As in "launches 9 -> 14 (+56%)".
  double weight;         // Within a topic, the heaviest are reported first.
} Finding;

typedef struct {
  Arena *arena;
  LIST(Finding) list;
} Findings;

void add_finding(Findings *findings, Finding finding);
int count_findings(const Findings *findings, Verdict verdict);

// All that one subject has under a topic and verdict, in the bucket where it weighs most.
typedef struct {
  const char *subject, *changes;
  const char *buckets;  // As in "bucket 8x60 and 2 more", or empty.
  double weight;
} Digest;

typedef LIST(Digest) DigestList;

// The heaviest first.
DigestList digest_findings(const Findings *findings, Topic topic, Verdict verdict);
