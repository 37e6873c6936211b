#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/checkpoints/safetensors.h"
#include "tests/runtime/support.h"

static const float matrix[] = {1, 2, 3, 4, 5, 6};
static const int32_t counter = 7;

static SafetensorsTable sample_table(void) {
  SafetensorsTable table = {0};
  APPEND(test_arena, table.tensors, (StoredTensor){"a/\"b\"", "F32", 2, {2, 3}, .data = matrix});
  APPEND(test_arena, table.tensors, (StoredTensor){"none", "F32", 1, {0}, .data = NULL});
  APPEND(test_arena, table.tensors, (StoredTensor){"count", "I32", .data = &counter});
  APPEND(test_arena, table.metadata, (StoredMetadata){"step", "3"});
  return table;
}

static void files_have_the_published_layout(void **state) {
  (void)state;
  SafetensorsTable table = sample_table();
  assert_true(write_safetensors("file", &table, &test_diagnostics));
  size_t length = 0;
  const char *bytes = read_file(test_arena, "file", &length);
  uint64_t table_bytes = *(const uint64_t *)bytes;
  assert_int_equal(table_bytes % 8, 0);
  assert_int_equal(length, 8 + table_bytes + sizeof matrix + sizeof counter);
  assert_memory_equal(bytes + 8 + table_bytes, matrix, sizeof matrix);
  assert_contains(bytes + 8,
                  "{\"__metadata__\":{\"step\":\"3\"},"
                  "\"a/\\\"b\\\"\":{\"dtype\":\"F32\",\"shape\":[2,3],\"data_offsets\":[0,24]},"
                  "\"none\":{\"dtype\":\"F32\",\"shape\":[0],\"data_offsets\":[24,24]},"
                  "\"count\":{\"dtype\":\"I32\",\"shape\":[],\"data_offsets\":[24,28]}}");

  SafetensorsFile *file = safetensors_open(test_arena, "file", &test_diagnostics);
  assert_string_equal(safetensors_metadata(file, "step"), "3");
  assert_null(safetensors_find(file, "absent"));
  assert_int_equal(safetensors_find(file, "a/\"b\"")->sizes[1], 3);
  int32_t value = 0;
  assert_true(safetensors_read(file, safetensors_find(file, "count"), &value, &test_diagnostics));
  assert_int_equal(value, counter);
  safetensors_close(file);
}

static const void *fail_midway(void *context, int index) { return index == 0 ? context : NULL; }

static void a_failed_write_leaves_the_old_file(void **state) {
  (void)state;
  put_text("file", "old");
  SafetensorsTable table = sample_table();
  assert_false(write_safetensors_from("file", &table, fail_midway, (void *)matrix, &test_diagnostics));
  assert_string_equal(read_file(test_arena, "file", NULL), "old");
  assert_false(path_exists("file.partial"));
  assert_false(write_safetensors("absent/file", &table, &test_diagnostics));
  assert_contains(take_messages(), "absent/file: error: cannot write the file: No such file");
}

static void a_file_cut_anywhere_is_refused(void **state) {
  (void)state;
  SafetensorsTable table = sample_table();
  size_t length = 0;
  assert_true(write_safetensors("file", &table, &test_diagnostics) && read_file(test_arena, "file", &length));
  while (length-- > 0) {
    assert_int_equal(truncate("file", (off_t)length), 0);
    assert_null(safetensors_open(test_arena, "file", &test_diagnostics));
    assert_contains(take_messages(), "cut off");
  }
}

static void bad_tables_are_refused(void **state) {
  (void)state;
  const char *cases[][2] = {
      {"[]", "not a safetensors file"},
      {"{\"x\": {\"dtype\": \"F32\", \"shape\": [1]}}", "'x' has no valid"},
      {"{\"x\": {\"dtype\": \"F32\", \"shape\": [2], \"data_offsets\": [0, 4]}}", "'x' has a size"},
      {"{\"x\": {\"dtype\": \"F32\", \"shape\": [-1, -1], \"data_offsets\": [0, 4]}}", "'x' has a size"},
      {"{\"x\": {\"dtype\": \"F32\", \"shape\": [4611686018427387905], \"data_offsets\": [0, 4]}}",
       "'x' has a size"},
      {"{\"x\": {\"dtype\": \"F32\", \"shape\": [1], \"data_offsets\": [-4, 0]}}", "'x' has a size"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    Text file = text_create(test_arena);
    text_append(&file, &(uint64_t){strlen(cases[index][0])}, 8);
    text_print(&file, "%sdata", cases[index][0]);
    assert_true(write_file(test_arena, "file", file.bytes, file.length));
    assert_null(safetensors_open(test_arena, "file", &test_diagnostics));
    assert_contains(take_messages(), cases[index][1]);
  }
  assert_true(write_file(test_arena, "file", &(uint64_t){100000001}, 8));
  assert_null(safetensors_open(test_arena, "file", &test_diagnostics));
  assert_contains(take_messages(), "its table is above 100 MB");
  put_text("model.h5", "\x89HDF\r\n\x1a\n");
  assert_null(safetensors_open(test_arena, "model.h5", &test_diagnostics));
  assert_contains(take_messages(), "stapes import");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SCRATCH_TEST(files_have_the_published_layout), SCRATCH_TEST(a_failed_write_leaves_the_old_file),
      SCRATCH_TEST(a_file_cut_anywhere_is_refused), SCRATCH_TEST(bad_tables_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
