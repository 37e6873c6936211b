#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "codegen/cache.h"
#include "codegen/content_name.h"
#include "tests/support/suite.h"

enum { ENTRY_BYTES = 1000 };

static void test_trimming_keeps_what_was_used_last(void **state) {
  (void)state;
  Arena *arena = arena_create();
  char folder[] = "/tmp/stapes-cache-XXXXXX", bytes[ENTRY_BYTES] = {0};
  assert_non_null(mkdtemp(folder));
  const char *keys[] = {"a", "b", "c"}, *paths[COUNT_OF(keys)], *foreign = join_path(arena, folder, "notes");
  assert_true(write_file(arena, foreign, bytes, sizeof bytes));
  for (int index = 0; index < COUNT_OF(keys); index++) {
    assert_true(write_cached(arena, folder, keys[index], bytes, sizeof bytes));
    paths[index] = join_path(arena, folder, content_name(arena, keys[index]));
    struct timespec times[] = {{.tv_sec = index}, {.tv_sec = index}};
    assert_int_equal(utimensat(AT_FDCWD, paths[index], times, 0), 0);
  }
  mark_as_used(arena, folder, "a");
  trim_cache(arena, folder, 5 * ENTRY_BYTES / 2);
  assert_true(path_exists(paths[0]) && !path_exists(paths[1]) && path_exists(paths[2]));
  trim_cache(arena, folder, 0);
  assert_int_equal(unlink(paths[0]), 0);
  assert_int_equal(unlink(foreign), 0);
  assert_int_equal(rmdir(folder), 0);
  arena_destroy(arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_trimming_keeps_what_was_used_last)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
