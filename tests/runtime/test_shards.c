// TFRecord shards: every way of packing them, damage, and reading their records in any order.
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/files.h"
#include "runtime/data/crc32c.h"
#include "runtime/data/rows.h"
#include "tests/runtime/support.h"

enum { RATE = 16000, RECORDS = 12, GZIP = MAX_WBITS + 16, ZLIB = MAX_WBITS };

static Text text_of(const char *string) { return (Text){test_arena, (char *)string, strlen(string), 0}; }

static Text field(int number, Text first, Text second) {
  Text text = text_create(test_arena);
  text_append(&text, &(uint8_t){(uint8_t)(number << 3 | 2)}, 1);
  size_t length = first.length + second.length;
  do text_append(&text, &(uint8_t){(uint8_t)(length % 128 + (length >= 128 ? 128 : 0))}, 1);
  while ((length /= 128) > 0);
  text_append(&text, first.bytes, first.length);
  text_append(&text, second.bytes, second.length);
  return text;
}

static Text feature(const char *name, Text value) {
  Text none = text_of("");
  return field(1, field(1, text_of(name), none), field(2, field(1, field(1, value, none), none), none));
}

static void append_record(Text *shard, Text record) {
  uint64_t length = record.length;
  text_append(shard, &length, sizeof length);
  text_append(shard, &(uint32_t){masked_crc32c(&length, sizeof length)}, 4);
  text_append(shard, record.bytes, record.length);
  text_append(shard, &(uint32_t){masked_crc32c(record.bytes, record.length)}, 4);
}

static int frames_of(int record) { return 1000 + 17000 * record; }

// Noise that comes again after a while, so that deflate refers far back.
static float sample_of(int record, int frame) {
  uint32_t hash = (uint32_t)(frame % 3 == 0 ? frame / 50 : frame % 5001 + record) * 2654435761U;
  return (float)((frame % 7 == 0 ? hash * (uint32_t)frame : hash) >> 20) / 32768;
}

// Over 2 MB, which takes several places to index.
static Text make_shard(int records) {
  Text shard = text_create(test_arena);
  for (int record = 0; record < records; record++) {
    float *samples = NEW_ARRAY(test_arena, float, frames_of(record));
    for (int frame = 0; frame < frames_of(record); frame++) samples[frame] = sample_of(record, frame);
    put_audio("audio", (record == 1 ? SF_FORMAT_FLAC : SF_FORMAT_WAV) | SF_FORMAT_PCM_16, RATE, 1, samples,
              frames_of(record));
    Text audio = {0}, names = feature("path", text_of(format_string(test_arena, "%d.flac", record)));
    audio.bytes = read_file(test_arena, "audio", &audio.length);
    Text transcript = feature("transcript", text_of("say it"));
    text_append(&names, transcript.bytes, transcript.length);
    Text sound = feature("audio", audio);
    append_record(&shard, record % 2 == 0 ? field(1, names, sound) : field(1, sound, names));
  }
  return shard;
}

static void append_packed(Text *packed, const char *bytes, size_t length, int wrapping) {
  z_stream stream = {.next_in = (Bytef *)bytes, .avail_in = (uInt)length};
  assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, wrapping, 8, Z_DEFAULT_STRATEGY), Z_OK);
  stream.avail_out = (uInt)deflateBound(&stream, length);
  Bytef *output = stream.next_out = arena_allocate(test_arena, stream.avail_out);
  assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
  text_append(packed, output, stream.total_out);
  deflateEnd(&stream);
}

static Text packed_as(Text shard, int wrapping) {
  Text packed = text_create(test_arena);
  append_packed(&packed, shard.bytes, shard.length, wrapping);
  return packed;
}

static Manifest rows_of(const char *path, Text file) {
  assert_true(write_file(test_arena, path, file.bytes, file.length));
  Manifest rows = {0};
  assert_true(read_rows(test_arena, &path, 1, (ShardOptions){RATE, true}, 1, &rows, &test_diagnostics));
  return rows;
}

static void the_checksum_is_castagnolis(void **state) {
  (void)state;
  uint32_t published = 0xe3069283;
  assert_int_equal(masked_crc32c("123456789", 9),
                   (uint32_t)((published >> 15 | published << 17) + 0xa282ead8));
}

static void any_packing_reads_in_any_order(void **state) {
  (void)state;
  Text shard = make_shard(RECORDS), joined = text_create(test_arena);
  size_t cut = shard.length / 2;  // Within a record.
  append_packed(&joined, shard.bytes, cut, GZIP);
  append_packed(&joined, "", 0, GZIP);
  append_packed(&joined, shard.bytes + cut, shard.length - cut, GZIP);
  Text files[] = {shard, packed_as(shard, GZIP), packed_as(shard, ZLIB), joined};
  float *samples = NEW_ARRAY(test_arena, float, frames_of(RECORDS));
  for (int file = 0; file < COUNT_OF(files); file++) {
    Manifest rows = rows_of(file < 2 ? "unnamed" : "a.tfrecord", files[file]);
    assert_int_equal(rows.count, RECORDS);
    for (int turn = 0; turn < RECORDS; turn++) {
      int record = (7 * turn + 11) % RECORDS;
      const ManifestRow *row = &rows.items[record];
      assert_null(row->problem);
      assert_string_equal(row->path, format_string(test_arena, "%d.flac", record));
      assert_string_equal(row->transcript, "say it");
      AudioError error;
      int64_t count = 0;
      assert_true(measure_row_audio(row, RATE, false, &count, NULL, &error) && count == frames_of(record));
      assert_true(decode_row_audio(row, RATE, 1, samples, count, &error));
      int wrong = 0;
      for (int frame = 0; frame < count; frame++) wrong += samples[frame] != sample_of(record, frame);
      assert_int_equal(wrong, 0);
    }
  }
}

static const char *problems_of(Text file) {
  Manifest rows = rows_of("a.tfrecord", file);
  Text text = text_create(test_arena);
  for (int index = 0; index < rows.count; index++)
    text_print(&text, "%s|", rows.items[index].problem != NULL ? rows.items[index].problem : "ok");
  return text.bytes;
}

static Text flipped(Text file, size_t position) {
  file.bytes = arena_copy(test_arena, file.bytes, file.length);
  file.bytes[position] ^= 1;
  return file;
}

static Text shortened(Text file, size_t bytes) {
  file.length -= bytes;
  return file;
}

static void damage_names_its_record(void **state) {
  (void)state;
  Text shard = make_shard(3), packed = packed_as(shard, GZIP), other = text_create(test_arena);
  size_t second = make_shard(1).length;
  assert_string_equal(problems_of(flipped(shard, second + 100)),
                      "ok|record 2 is damaged: its bytes fail their checksum|ok|");
  assert_string_equal(
      problems_of(flipped(shard, second + 2)),
      "ok|record 2 is damaged: its length fails its checksum; the rest of the shard cannot be read|");
  assert_contains(problems_of(shortened(shard, 1)), "ok|ok|record 3 is cut off");
  assert_contains(problems_of(shortened(packed, 1000)), "ok|ok|record 3 is cut off");
  assert_contains(problems_of(shortened(packed, 3)), "ok|ok|ok|record 4 is cut off");
  assert_contains(problems_of(flipped(packed, packed.length - 6)), "zlib says 'incorrect data check'");
  assert_contains(problems_of(packed_as(text_of(HEADER), GZIP)), "the file is not a TFRecord shard");
  Text huge = text_create(test_arena);
  uint64_t length = (uint64_t)1 << 31;
  text_append(&huge, &length, sizeof length);
  text_append(&huge, &(uint32_t){masked_crc32c(&length, sizeof length)}, 4);
  assert_contains(problems_of(huge), "record 1 is beyond the limit of 2 GiB");
  Text names = feature("path", text_of("a")), transcript = feature("transcript", text_of(""));
  text_append(&names, transcript.bytes, transcript.length);
  append_record(&other, field(1, names, text_of("")));
  append_record(&other, field(1, names, feature("audio", text_of("no sound"))));
  assert_contains(problems_of(other), "record 1 has no feature 'audio'");
  assert_contains(problems_of(other), "|record 2 has audio ('a') that cannot be read as audio");

  Manifest rows = rows_of("a.tfrecord", shard);
  problems_of(flipped(shard, 1000));
  AudioError error;
  assert_false(decode_row_audio(rows.items, RATE, 1, (float[1000]){0}, frames_of(0), &error));
  assert_contains(error.cause, "has changed since it was checked");
}

static void patterns_count_upwards_and_allow_empty_shards(void **state) {
  (void)state;
  Text empty = packed_as(text_of(""), GZIP);
  rows_of("train_10.tfrecord", make_shard(1));
  rows_of("train_2.tfrecord", make_shard(2));
  assert_true(write_file(test_arena, "train_3.tfrecord", empty.bytes, empty.length));
  const char *paths[] = {"train*.tfrecord", "eval*.tfrecord", "train_3.tfrecord"};
  Manifest rows = {0};
  assert_true(read_rows(test_arena, paths, 1, (ShardOptions){0}, 2, &rows, &test_diagnostics));
  assert_int_equal(rows.count, 3);
  assert_string_equal(rows.items[2].location.file, "train_10.tfrecord");
  assert_contains(take_messages(), "train_3.tfrecord: warning: the shard has no records");
  assert_false(read_rows(test_arena, paths + 1, 1, (ShardOptions){0}, 2, &rows, &test_diagnostics));
  assert_contains(take_messages(), "no file matches this pattern");
  assert_false(read_rows(test_arena, paths + 2, 1, (ShardOptions){0}, 2, &rows, &test_diagnostics));
  assert_contains(take_messages(), "the data has no rows");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCRATCH_TEST(the_checksum_is_castagnolis), SCRATCH_TEST(any_packing_reads_in_any_order),
      SCRATCH_TEST(damage_names_its_record), SCRATCH_TEST(patterns_count_upwards_and_allow_empty_shards)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
