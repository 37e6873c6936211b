// The record has `rows`, those of a whole batch in each bucket, `batches_per_step` and `offset`. After a
// change within an epoch it also has that `epoch`, and `earlier`: the `rows` and number of `batches` of each
// part of it that went before. Dealing those again tells which rows are spent.
#include "runtime/training/course.h"

static const char record_form[] = "{s:o, s:I, s:I, s:I, s:o}", part_form[] = "{s:o, s:I}";

static Dataset deal(Arena *arena, const Dataset *data, const ProgramSettings *settings, Dealing dealing) {
  Dataset dealt = *data;
  dealt.settings = settings;
  dealt.dealing = dealing;
  dealt.utterances.items =
      arena_copy(arena, data->utterances.items, sizeof(Utterance) * (size_t)data->utterances.count);
  dealt.utterances.capacity = dealt.utterances.count;
  fill_spare_places(&dealt);
  return dealt;
}

static void write_record(Course *course, json_t *earlier) {
  json_t *rows = json_array();
  for (int bucket = 0; bucket < course->used_bucket_count; bucket++)
    json_array_append_new(rows, json_integer(rows_per_batch(&course->data, bucket)));
  json_decref(course->record);
  course->record = json_pack(record_form, "rows", rows, "batches_per_step",
                             (json_int_t)course->batches_per_step, "offset", (json_int_t)course->offset,
                             "epoch", (json_int_t)course->data.dealing.partial_epoch, "earlier", earlier);
}

Course start_course(Arena *arena, const Dataset *data, const Replicas *replicas) {
  Dealing dealing = {.replica = replica_index(replicas), .replica_count = replica_count(replicas)};
  Course course = {deal(arena, data, data->settings, dealing),
                   .batches_per_step = data->settings->accumulation_steps};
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

static bool deal_as_before(const Replay *replay, const json_t *rows, Dataset *dealt) {
  ProgramSettings *settings = arena_copy(replay->arena, replay->data->settings, sizeof *settings);
  StapesBucket *buckets =
      arena_copy(replay->arena, settings->buckets, sizeof *buckets * (size_t)settings->bucket_count);
  settings->buckets = buckets;
  for (int bucket = 0; bucket < settings->bucket_count && (size_t)bucket < json_array_size(rows); bucket++) {
    buckets[bucket].batch = json_integer_value(json_array_get(rows, (size_t)bucket));
    if (buckets[bucket].batch < 1 || buckets[bucket].batch > INT32_MAX) return false;
  }
  *dealt = deal(replay->arena, replay->data, settings,
                (Dealing){.partial_epoch = replay->epoch, .is_spent = replay->is_spent});
  return true;
}

static bool spend_part(Replay *replay, json_t *part) {
  json_t *rows = NULL;
  json_int_t count = 0;
  Dataset dealt;
  if (json_unpack(part, part_form, "rows", &rows, "batches", &count) != 0 ||
      !deal_as_before(replay, rows, &dealt))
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
static bool change_batches(Replay *replay, Course *course, json_t *rows, json_t *earlier, int64_t *next) {
  Dataset before;
  if (!deal_as_before(replay, rows, &before)) return false;
  int64_t epoch = *next / batches_per_epoch(&before), taken = *next - first_batch_of_epoch(&before, epoch);
  if (epoch != replay->epoch) {
    json_array_clear(earlier);
    replay->epoch = epoch;
    replay->is_spent = NULL;
  }
  if (taken != 0) {
    json_array_append_new(earlier,
                          json_pack(part_form, "rows", json_incref(rows), "batches", (json_int_t)taken));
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
  if (!json_equal(rows, json_object_get(course->record, "rows")) &&
      !change_batches(&replay, course, rows, earlier, &next))
    return false;
  course->offset = next - step * course->batches_per_step;
  write_record(course, json_incref(earlier));
  return true;
}
