#include "runtime/data/sampler.h"

#include <stdlib.h>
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

enum { ANY_WHOLE_EPOCH = -1, ROWS_AHEAD = 32 };

static bool is_in_epoch(const Dataset *dataset, int64_t epoch, int row) {
  return dataset->dealing.is_spent == NULL || epoch != dataset->dealing.partial_epoch ||
         !dataset->dealing.is_spent[row];
}

static int rows_in_bucket(const Dataset *dataset, int64_t epoch, int bucket) {
  int count = 0;
  for (int index = 0; index < dataset->utterances.count; index++)
    count += dataset->utterances.items[index].bucket == bucket && is_in_epoch(dataset, epoch, index);
  return count;
}

int64_t rows_per_batch(const Dataset *dataset, int bucket) {
  int replicas = dataset->dealing.replica_count;
  return dataset->settings->buckets[bucket].batch * (replicas > 0 ? replicas : 1);
}

static int longest_first(const void *left, const void *right) {
  const Utterance *first = *(Utterance *const *)left, *second = *(Utterance *const *)right;
  if (first->sample_count != second->sample_count) return first->sample_count > second->sample_count ? -1 : 1;
  return (first > second) - (first < second);
}

// Sorting a million rows would take longer than reading them, so it keeps only the best, with as many again
// that wait to be sorted in.
static void move_longest_rows(Dataset *dataset, int bucket, int wanted) {
  Arena *scratch = arena_create();
  StapesBucket room = dataset->settings->buckets[bucket];
  Utterance **best = NEW_ARRAY(scratch, Utterance *, 2 * (size_t)wanted);
  int count = 0, to_beat = -1;
  for (int index = 0; index < dataset->utterances.count; index++) {
    Utterance *row = &dataset->utterances.items[index];
    if (row->sample_count <= to_beat || row->bucket >= bucket || row->sample_count > room.samples ||
        row->label_count > room.tokens)
      continue;
    best[count++] = row;
    if (count < 2 * wanted) continue;
    qsort((void *)best, (size_t)count, sizeof *best, longest_first);
    count = wanted;
    to_beat = best[wanted - 1]->sample_count;
  }
  qsort((void *)best, (size_t)count, sizeof *best, longest_first);
  for (int index = 0; index < count && index < wanted; index++) best[index]->bucket = bucket;
  arena_destroy(scratch);
}

void fill_spare_places(Dataset *dataset) {
  for (int bucket = dataset->settings->bucket_count - 1; bucket > 0; bucket--) {
    int64_t size = rows_per_batch(dataset, bucket), count = dataset->utterances.count;
    int64_t spare = (size - rows_in_bucket(dataset, ANY_WHOLE_EPOCH, bucket) % size) % size;
    if (spare > 0) move_longest_rows(dataset, bucket, (int)(spare < count ? spare : count));
  }
}

static int batches_in_epoch(const Dataset *dataset, int64_t epoch) {
  int count = 0;
  for (int bucket = 0; bucket < dataset->settings->bucket_count; bucket++) {
    int64_t size = rows_per_batch(dataset, bucket);
    count += (int)((rows_in_bucket(dataset, epoch, bucket) + size - 1) / size);
  }
  return count;
}

int batches_per_epoch(const Dataset *dataset) { return batches_in_epoch(dataset, ANY_WHOLE_EPOCH); }

int64_t first_batch_of_epoch(const Dataset *dataset, int64_t epoch) {
  return (epoch + 1) * batches_per_epoch(dataset) - batches_in_epoch(dataset, epoch);
}

Sampler *sampler_create(Arena *arena, const Dataset *dataset, bool shuffle, int32_t seed) {
  Sampler *sampler = NEW(arena, Sampler);
  *sampler = (Sampler){dataset, shuffle, seed, .epoch = -1, .batch_count = batches_per_epoch(dataset)};
  sampler->order = NEW_ARRAY(arena, int, dataset->utterances.count);
  sampler->rows = NEW_ARRAY(arena, int, dataset->utterances.count);
  sampler->buckets = NEW_ARRAY(arena, BucketRows, dataset->settings->bucket_count);
  sampler->batches = NEW_ARRAY(arena, BatchRows, sampler->batch_count);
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
  for (int bucket = 0, first = 0; bucket < dataset->settings->bucket_count; bucket++) {
    sampler->buckets[bucket] =
        (BucketRows){first, first + rows_in_bucket(dataset, sampler->epoch, bucket), first};
    first = sampler->buckets[bucket].end;
  }
  BatchRows *batches = sampler->batches + sampler->batch_count - batches_in_epoch(dataset, sampler->epoch);
  for (int index = 0, batch = 0; index < dataset->utterances.count; index++) {
    if (index + ROWS_AHEAD < dataset->utterances.count)
      __builtin_prefetch(&dataset->utterances.items[sampler->order[index + ROWS_AHEAD]].bucket);
    int row = sampler->order[index], bucket = dataset->utterances.items[row].bucket;
    if (!is_in_epoch(dataset, sampler->epoch, row)) continue;
    int size = (int)rows_per_batch(dataset, bucket);
    BucketRows *part = &sampler->buckets[bucket];
    if ((part->next - part->first) % size == 0) {
      int place = shuffled_place(sampler, SHUFFLE_OF_BATCHES, batch), left = part->end - part->next;
      batches[batch++] = batches[place];
      batches[place] = (BatchRows){bucket, left < size ? left : size, &sampler->rows[part->next]};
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
