// Where in the endless stream of batches each step lies.
//
// A run may resume with other buckets or on another number of replicas, and so with other batches. The rows
// that its epoch has yet to see are then dealt anew, so that none is lost or seen twice.
#pragma once

#include <jansson.h>

#include "runtime/data/sampler.h"

typedef struct {
  Dataset data;  // As it is dealt to this run's replicas.
  int used_bucket_count;
  int64_t batches_per_epoch, batches_per_step;
  int64_t offset;  // The index that step 0 would have begun with.
  json_t *record;  // For the checkpoint. The owner frees it.
} Course;

// The course shares the data set's utterances, and moves some of them to later buckets.
Course start_course(const Dataset *data, const Replicas *replicas);

// Goes on after `step` of the run whose `record` this is. False if that is damaged.
bool resume_course(Arena *arena, Course *course, const Dataset *data, int32_t seed, json_t *record,
                   int64_t step);

// The index of the first batch after `step` steps.
static inline int64_t batch_after(const Course *course, int64_t step) {
  return course->offset + step * course->batches_per_step;
}
