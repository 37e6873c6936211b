#include "runtime/data/sampler.h"

#include <xxhash.h>

typedef struct {
  int first, end;  // The bucket's part of `rows`.
  int next;        // The first place not yet filled.
} BucketRows;

struct Sampler {
  const Dataset *dataset;
  bool shuffle;
  int32_t seed;
  int64_t epoch;  // What the arrays hold.
  int *order, *rows;
  BucketRows *buckets;
  BatchRows *batches;
  int batch_count;
};

static int rows_in_bucket(const Dataset *dataset, int bucket) {
  int count = 0;
  for (int index = 0; index < dataset->utterances.count; index++)
    count += dataset->utterances.items[index].bucket == bucket;
  return count;
}

static Utterance *longest_earlier_row(const Dataset *dataset, int bucket) {
  StapesBucket room = dataset->settings->buckets[bucket];
  Utterance *longest = NULL;
  for (int index = 0; index < dataset->utterances.count; index++) {
    Utterance *row = &dataset->utterances.items[index];
    if (row->bucket < bucket && row->sample_count <= room.samples && row->labels.count <= room.tokens &&
        (longest == NULL || row->sample_count > longest->sample_count))
      longest = row;
  }
  return longest;
}

void fill_spare_places(Dataset *dataset) {
  for (int bucket = dataset->settings->bucket_count - 1; bucket > 0; bucket--) {
    int64_t size = dataset->settings->buckets[bucket].batch;
    for (int count = rows_in_bucket(dataset, bucket); count % size != 0; count++) {
      Utterance *row = longest_earlier_row(dataset, bucket);
      if (row == NULL) break;
      row->bucket = bucket;
    }
  }
}

int batches_per_epoch(const Dataset *dataset) {
  int count = 0;
  for (int bucket = 0; bucket < dataset->settings->bucket_count; bucket++) {
    int64_t size = dataset->settings->buckets[bucket].batch;
    count += (int)((rows_in_bucket(dataset, bucket) + size - 1) / size);
  }
  return count;
}

Sampler *sampler_create(Arena *arena, const Dataset *dataset, bool shuffle, int32_t seed) {
  Sampler *sampler = NEW(arena, Sampler);
  *sampler = (Sampler){dataset, shuffle, seed, .epoch = -1, .batch_count = batches_per_epoch(dataset)};
  sampler->order = NEW_ARRAY(arena, int, dataset->utterances.count);
  sampler->rows = NEW_ARRAY(arena, int, dataset->utterances.count);
  sampler->buckets = NEW_ARRAY(arena, BucketRows, dataset->settings->bucket_count);
  sampler->batches = NEW_ARRAY(arena, BatchRows, sampler->batch_count);
  for (int bucket = 0, first = 0; bucket < dataset->settings->bucket_count; bucket++) {
    sampler->buckets[bucket] = (BucketRows){.first = first, .end = first + rows_in_bucket(dataset, bucket)};
    first = sampler->buckets[bucket].end;
  }
  return sampler;
}

typedef enum { SHUFFLE_OF_ROWS, SHUFFLE_OF_BATCHES } Shuffle;

// Where item `index` goes in an inside-out Fisher-Yates shuffle: a place in [0, index].
static int shuffled_place(const Sampler *sampler, Shuffle shuffle, int index) {
  if (!sampler->shuffle) return index;
  int64_t key[] = {sampler->seed, sampler->epoch, shuffle, index};
  return (int)(XXH3_64bits(key, sizeof key) % (uint64_t)(index + 1));
}

static void deal_epoch(Sampler *sampler) {
  const Dataset *dataset = sampler->dataset;
  for (int index = 0; index < dataset->utterances.count; index++) {
    int place = shuffled_place(sampler, SHUFFLE_OF_ROWS, index);
    sampler->order[index] = sampler->order[place];
    sampler->order[place] = index;
  }
  for (int bucket = 0; bucket < dataset->settings->bucket_count; bucket++)
    sampler->buckets[bucket].next = sampler->buckets[bucket].first;
  for (int index = 0, batch = 0; index < dataset->utterances.count; index++) {
    int row = sampler->order[index], bucket = dataset->utterances.items[row].bucket;
    int size = (int)dataset->settings->buckets[bucket].batch;
    BucketRows *part = &sampler->buckets[bucket];
    if ((part->next - part->first) % size == 0) {
      int place = shuffled_place(sampler, SHUFFLE_OF_BATCHES, batch), left = part->end - part->next;
      sampler->batches[batch++] = sampler->batches[place];
      sampler->batches[place] = (BatchRows){bucket, left < size ? left : size, &sampler->rows[part->next]};
    }
    sampler->rows[part->next++] = row;
  }
}

BatchRows sampler_batch(Sampler *sampler, int64_t index) {
  if (sampler->epoch != index / sampler->batch_count) {
    sampler->epoch = index / sampler->batch_count;
    deal_epoch(sampler);
  }
  return sampler->batches[index % sampler->batch_count];
}
