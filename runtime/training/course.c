// The record has `buckets`, the samples and tokens of each; `rows`, those of a whole batch in each;
// `batches_per_step` and `offset`. After a change within an epoch it also has that `epoch`, and `earlier`:
// the `buckets`, `rows` and number of `batches` of each part of it that went before. Dealing those again
// tells which rows are spent. Without `buckets`, they are the program's.
#include "runtime/training/course.h"

static const char record_form[] = "{s:o, s:I, s:I, s:I, s:o}";

static Dataset copy_for(Arena *arena, const Dataset *data, const ProgramSettings *settings, Dealing dealing) {
  Dataset copy = *data;
  copy.settings = settings;
  copy.dealing = dealing;
  copy.utterances.items =
      arena_copy(arena, data->utterances.items, sizeof(Utterance) * (size_t)data->utterances.count);
  copy.utterances.capacity = copy.utterances.count;
  return copy;
}

static void write_record(Course *course, json_t *earlier) {
  json_t *rows = json_array(), *buckets = json_array();
  for (int index = 0; index < course->used_bucket_count; index++) {
    StapesBucket bucket = course->data.settings->buckets[index];
    json_array_append_new(rows, json_integer(rows_per_batch(&course->data, index)));
    json_array_append_new(buckets, json_pack("[II]", (json_int_t)bucket.samples, (json_int_t)bucket.tokens));
  }
  json_decref(course->record);
  course->record = json_pack(record_form, "rows", rows, "batches_per_step",
                             (json_int_t)course->batches_per_step, "offset", (json_int_t)course->offset,
                             "epoch", (json_int_t)course->data.dealing.partial_epoch, "earlier", earlier);
  json_object_set_new(course->record, "buckets", buckets);
}

Course start_course(const Dataset *data, const Replicas *replicas) {
  Dealing dealing = {.replica = replica_index(replicas), .replica_count = replica_count(replicas)};
  Course course = {*data, .batches_per_step = data->settings->accumulation_steps};
  course.data.dealing = dealing;
  fill_spare_places(&course.data);
  course.batches_per_epoch = batches_per_epoch(&course.data);
  for (int index = 0; index < data->utterances.count; index++)
    if (data->utterances.items[index].bucket >= course.used_bucket_count)
      course.used_bucket_count = data->utterances.items[index].bucket + 1;
  write_record(&course, json_array());
  return course;
}

// The epoch in which the batches changed.
typedef struct {
  Arena *arena;
  const Dataset *data;
  int32_t seed;
  int64_t epoch;
  bool *is_spent;  // NULL while no row is.
} Replay;

// `form` is a record or one of its parts. NULL if it is damaged.
static ProgramSettings *settings_as_before(const Replay *replay, const json_t *form) {
  const json_t *rows = json_object_get(form, "rows"), *shapes = json_object_get(form, "buckets");
  const ProgramSettings *now = replay->data->settings;
  ProgramSettings *settings = arena_copy(replay->arena, now, sizeof *now);
  settings->bucket_count = (int)json_array_size(rows);
  if (shapes == NULL && settings->bucket_count > now->bucket_count) return NULL;
  StapesBucket *buckets = NEW_ARRAY(replay->arena, StapesBucket, settings->bucket_count);
  settings->buckets = buckets;
  for (size_t index = 0; index < json_array_size(rows); index++) {
    const json_t *shape = json_array_get(shapes, index);
    buckets[index] = shapes == NULL ? now->buckets[index]
                                    : (StapesBucket){.samples = json_integer_value(json_array_get(shape, 0)),
                                                     .tokens = json_integer_value(json_array_get(shape, 1))};
    buckets[index].batch = json_integer_value(json_array_get(rows, index));
    if (buckets[index].batch < 1 || buckets[index].batch > INT32_MAX) return NULL;
  }
  return settings;
}

static bool move_to_first_bucket(const ProgramSettings *settings, Utterance *row) {
  for (row->bucket = 0; row->bucket < settings->bucket_count; row->bucket++) {
    StapesBucket room = settings->buckets[row->bucket];
    if (row->sample_count <= room.samples && row->label_count <= room.tokens) return true;
  }
  return false;
}

static bool deal_as_before(const Replay *replay, const json_t *form, Dataset *dealt) {
  const ProgramSettings *settings = settings_as_before(replay, form);
  if (settings == NULL) return false;
  *dealt = copy_for(replay->arena, replay->data, settings,
                    (Dealing){.partial_epoch = replay->epoch, .is_spent = replay->is_spent});
  for (int index = 0; index < dealt->utterances.count; index++)
    if (!move_to_first_bucket(settings, &dealt->utterances.items[index])) return false;
  fill_spare_places(dealt);
  return true;
}

static bool spend_part(Replay *replay, json_t *part) {
  json_int_t count = 0;
  Dataset dealt;
  if (json_unpack(part, "{s:I}", "batches", &count) != 0 || !deal_as_before(replay, part, &dealt))
    return false;
  int64_t first = first_batch_of_epoch(&dealt, replay->epoch);
  if (count < 0 || count >= (replay->epoch + 1) * batches_per_epoch(&dealt) - first) return false;
  if (replay->is_spent == NULL) replay->is_spent = NEW_ARRAY(replay->arena, bool, dealt.utterances.count);
  // The sampler deals the whole epoch at its first call, before any more rows are marked.
  Sampler *sampler = sampler_create(replay->arena, &dealt, dealt.settings->shuffle, replay->seed);
  for (int64_t index = first; index < first + count; index++) {
    BatchRows batch = sampler_batch(sampler, index);
    for (int row = 0; row < batch.count; row++) replay->is_spent[batch.rows[row]] = true;
  }
  return true;
}

// Adds to `earlier` what the run took of the epoch that has the batch `*next`, and makes that the new
// stream's.
static bool change_batches(Replay *replay, Course *course, json_t *record, json_t *earlier, int64_t *next) {
  Dataset before;
  if (!deal_as_before(replay, record, &before)) return false;
  int64_t epoch = *next / batches_per_epoch(&before), taken = *next - first_batch_of_epoch(&before, epoch);
  if (epoch != replay->epoch) {
    json_array_clear(earlier);
    replay->epoch = epoch;
    replay->is_spent = NULL;
  }
  if (taken != 0) {
    json_array_append_new(earlier,
                          json_pack("{s:O*, s:O, s:I}", "buckets", json_object_get(record, "buckets"), "rows",
                                    json_object_get(record, "rows"), "batches", (json_int_t)taken));
    if (!spend_part(replay, json_array_get(earlier, json_array_size(earlier) - 1))) return false;
  }
  course->data.dealing.partial_epoch = epoch;
  course->data.dealing.is_spent = replay->is_spent;
  *next = first_batch_of_epoch(&course->data, epoch);
  return true;
}

bool resume_course(Arena *arena, Course *course, const Dataset *data, int32_t seed, json_t *record,
                   int64_t step) {
  json_t *rows = NULL, *earlier = NULL;
  json_int_t batches_per_step = 0, offset = 0, epoch = 0;
  if (json_unpack(record, record_form, "rows", &rows, "batches_per_step", &batches_per_step, "offset",
                  &offset, "epoch", &epoch, "earlier", &earlier) != 0 ||
      !json_is_array(earlier) || epoch < 0)
    return false;
  Replay replay = {arena, data, seed, epoch, NULL};
  for (size_t index = 0; index < json_array_size(earlier); index++)
    if (!spend_part(&replay, json_array_get(earlier, index))) return false;
  course->data.dealing.partial_epoch = epoch;
  course->data.dealing.is_spent = replay.is_spent;
  int64_t next = offset + step * batches_per_step;
  if (next < 0) return false;
  const json_t *buckets = json_object_get(record, "buckets");
  bool is_same = json_equal(rows, json_object_get(course->record, "rows")) &&
                 (buckets == NULL || json_equal(buckets, json_object_get(course->record, "buckets")));
  if (!is_same && !change_batches(&replay, course, record, earlier, &next)) return false;
  course->offset = next - step * course->batches_per_step;
  write_record(course, json_incref(earlier));
  return true;
}
