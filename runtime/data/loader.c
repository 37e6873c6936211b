#include "runtime/data/loader.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "runtime/core/host.h"
#include "runtime/core/thread_pool.h"
#include "runtime/data/rows.h"

enum { SLOT_COUNT = 3 };  // One in use, one ready and one being filled.

typedef struct {
  LoadedBatch batch;
  const ManifestRow *failed_row;
  AudioError error;
} Slot;

typedef struct {
  bool filled;
  AudioError error;
} RowOutcome;

struct Loader {
  Arena *arena;
  const Dataset *dataset;
  Sampler *sampler;
  Slot slots[SLOT_COUNT];  // Batch n is in slot n % SLOT_COUNT.
  pthread_t thread;
  StapesPool *pool;
  RowOutcome *outcomes;  // Of the batch being filled.
  atomic_llong decoding_nanoseconds;
  int64_t waiting_nanoseconds;

  pthread_mutex_t lock;  // Guards all that follows.
  pthread_cond_t changed;
  int64_t filled;     // The first batch that is not ready.
  int64_t delivered;  // The first batch that the caller has not had. It may still be using the one before.
  int64_t end;
};

// The most that any bucket needs of each.
typedef struct {
  int64_t rows, samples, labels;
} SlotSize;

static int64_t larger(int64_t left, int64_t right) { return left > right ? left : right; }

static SlotSize slot_size(const ProgramSettings *settings) {
  SlotSize size = {0};
  for (int index = 0; index < settings->bucket_count; index++) {
    StapesBucket bucket = settings->buckets[index];
    size = (SlotSize){larger(size.rows, bucket.batch), larger(size.samples, bucket.batch * bucket.samples),
                      larger(size.labels, bucket.batch * bucket.tokens)};
  }
  return size;
}

int64_t loader_bytes(const ProgramSettings *settings) {
  SlotSize size = slot_size(settings);
  return (3 * size.rows + size.samples + size.labels) * 4 * SLOT_COUNT;
}

// Returns false, with the cause in `error`, if the row's audio cannot be read.
static bool fill_row(const Dataset *dataset, const LoadedBatch *batch, int64_t row, Arena *scratch,
                     AudioError *error) {
  StapesBucket bucket = dataset->settings->buckets[batch->bucket];
  Utterance utterance = row < batch->row_count ? dataset->utterances.items[batch->rows[row]] : (Utterance){0};
  float *audio = batch->audio + row * bucket.samples;
  memset(audio + utterance.sample_count, 0,
         (size_t)(bucket.samples - utterance.sample_count) * sizeof(float));
  Labels labels = row < batch->row_count ? labels_of(scratch, dataset, &utterance) : (Labels){0};
  assert(labels.count == utterance.label_count);
  for (int index = 0; index < bucket.tokens; index++)
    batch->labels[row * bucket.tokens + index] = index < labels.count ? labels.items[index] : 0;
  batch->sample_counts[row] = utterance.sample_count;
  batch->label_counts[row] = utterance.label_count;
  return row >= batch->row_count ||
         decode_row_audio(utterance.row, dataset->settings->sample_rate, speed_of(dataset, &utterance), audio,
                          utterance.sample_count, error);
}

static int64_t thread_nanoseconds(void) {
  struct timespec used = {0};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

static void fill_rows(void *const *arguments, int64_t begin, int64_t end, void *unused) {
  (void)unused;
  Arena *scratch = arena_create();
  Loader *loader = arguments[0];
  int64_t start = thread_nanoseconds();
  for (int64_t row = begin; row < end; row++) {
    RowOutcome *outcome = &loader->outcomes[row];
    outcome->filled = fill_row(loader->dataset, arguments[1], row, scratch, &outcome->error);
  }
  arena_destroy(scratch);
  loader->decoding_nanoseconds += thread_nanoseconds() - start;
}

static void fill_slot(Loader *loader, BatchRows rows, Slot *slot) {
  const Dataset *dataset = loader->dataset;
  LoadedBatch *batch = &slot->batch;
  batch->bucket = rows.bucket;
  // Equal shares, so that a short batch spares all replicas alike.
  int64_t replica = dataset->dealing.replica, replicas = larger(1, dataset->dealing.replica_count);
  batch->first_row = (int32_t)((rows.count * replica + replicas - 1) / replicas);
  batch->row_count = (int32_t)((rows.count * (replica + 1) + replicas - 1) / replicas) - batch->first_row;
  batch->rows = batch->all_rows + batch->first_row;
  batch->all_row_count = rows.count;
  batch->audio_seconds = 0;
  slot->failed_row = NULL;
  memcpy(batch->all_rows, rows.rows, (size_t)rows.count * sizeof(int));
  stapes_pool_launch(loader->pool, fill_rows, (void *[]){loader, batch},
                     dataset->settings->buckets[rows.bucket].batch);
  for (int row = 0; row < rows.count; row++)
    batch->audio_seconds +=
        (double)dataset->utterances.items[rows.rows[row]].sample_count / dataset->settings->sample_rate;
  for (int row = 0; row < batch->row_count && slot->failed_row == NULL; row++) {
    if (loader->outcomes[row].filled) continue;
    slot->failed_row = dataset->utterances.items[batch->rows[row]].row;
    slot->error = loader->outcomes[row].error;
  }
}

static void *load_batches(void *argument) {
  Loader *loader = argument;
  stapes_enter_kernel_mode();  // As the pool's threads are, so that it changes no bit which one has a row.
  pthread_mutex_lock(&loader->lock);
  while (loader->filled < loader->end) {
    int64_t index = loader->filled;
    if (index >= loader->delivered - 1 + SLOT_COUNT) {
      pthread_cond_wait(&loader->changed, &loader->lock);
      continue;
    }
    pthread_mutex_unlock(&loader->lock);
    fill_slot(loader, sampler_batch(loader->sampler, index), &loader->slots[index % SLOT_COUNT]);
    pthread_mutex_lock(&loader->lock);
    loader->filled++;
    pthread_cond_signal(&loader->changed);
  }
  pthread_mutex_unlock(&loader->lock);
  return NULL;
}

Loader *loader_start(const Dataset *dataset, bool shuffle, int32_t seed, int64_t first, int64_t end,
                     int threads, Diagnostics *diagnostics) {
  Arena *arena = arena_create();
  Loader *loader = NEW(arena, Loader);
  *loader = (Loader){.arena = arena,
                     .dataset = dataset,
                     .sampler = sampler_create(arena, dataset, shuffle, seed),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .filled = first,
                     .delivered = first,
                     .end = end};
  SlotSize size = slot_size(dataset->settings);
  for (int index = 0; index < SLOT_COUNT; index++)
    loader->slots[index].batch =
        (LoadedBatch){.all_rows = NEW_ARRAY(arena, int, size.rows *larger(1, dataset->dealing.replica_count)),
                      .audio = NEW_ARRAY(arena, float, size.samples),
                      .sample_counts = NEW_ARRAY(arena, int32_t, size.rows),
                      .labels = NEW_ARRAY(arena, int32_t, size.labels),
                      .label_counts = NEW_ARRAY(arena, int32_t, size.rows)};
  loader->outcomes = NEW_ARRAY(arena, RowOutcome, size.rows);
  StapesError error;
  if (stapes_pool_create(threads < size.rows ? threads : (int)size.rows, 0, &loader->pool, &error) ==
      STAPES_OK) {
    int cause = pthread_create(&loader->thread, NULL, load_batches, loader);
    if (cause == 0) return loader;
    stapes_fail(&error, STAPES_UNAVAILABLE, "cannot start the thread that decodes audio: %s",
                strerror(cause));
  }
  report_error(diagnostics, NOWHERE, "%s", error.message);
  stapes_pool_destroy(loader->pool);
  arena_destroy(arena);
  return NULL;
}

void loader_stop(Loader *loader) {
  if (loader == NULL) return;
  pthread_mutex_lock(&loader->lock);
  loader->end = 0;
  pthread_cond_signal(&loader->changed);
  pthread_mutex_unlock(&loader->lock);
  pthread_join(loader->thread, NULL);
  stapes_pool_destroy(loader->pool);
  arena_destroy(loader->arena);
}

InputCost loader_cost(const Loader *loader) {
  return (InputCost){(double)loader->decoding_nanoseconds / 1e9, (double)loader->waiting_nanoseconds / 1e9};
}

// With the lock held.
static void wait_for_batch(Loader *loader) {
  int64_t start = stapes_nanoseconds();
  while (loader->filled == loader->delivered) pthread_cond_wait(&loader->changed, &loader->lock);
  loader->waiting_nanoseconds += stapes_nanoseconds() - start;
}

const LoadedBatch *loader_peek(Loader *loader) {
  pthread_mutex_lock(&loader->lock);
  bool has_more = loader->delivered < loader->end;
  if (has_more) wait_for_batch(loader);
  const Slot *slot = &loader->slots[loader->delivered % SLOT_COUNT];
  pthread_mutex_unlock(&loader->lock);
  return has_more && slot->failed_row == NULL ? &slot->batch : NULL;
}

const LoadedBatch *loader_next(Loader *loader, Diagnostics *diagnostics) {
  pthread_mutex_lock(&loader->lock);
  assert(loader->delivered < loader->end);
  wait_for_batch(loader);
  const Slot *slot = &loader->slots[loader->delivered++ % SLOT_COUNT];
  pthread_cond_signal(&loader->changed);
  pthread_mutex_unlock(&loader->lock);
  if (slot->failed_row == NULL) return &slot->batch;
  Arena *scratch = arena_create();
  report_error(diagnostics, slot->failed_row->location, "%s",
               describe_audio_error(scratch, slot->failed_row, &slot->error));
  arena_destroy(scratch);
  return NULL;
}
