// Replays corpus/ through the fuzz targets: the files in TARGET/good must be accepted, those in TARGET/bad
// refused, and seeded mutations of both must break no promise.
#include <glob.h>
#include <string.h>

#include "base/files.h"
#include "tests/fuzz/targets.h"
#include "tests/runtime/support.h"

enum { MUTATIONS = 100, LONGEST_PIECE = 16, MOST_MUTATED_BYTES = 4096 };

static size_t below(uint64_t *state, size_t limit) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (size_t)(*state >> 33) % limit;
}

// Replaces a piece by another piece of the file, or by one byte.
static Text mutate(const char *bytes, size_t length, uint64_t *state) {
  size_t start = below(state, length), end = start + below(state, LONGEST_PIECE);
  size_t source = below(state, length), count = below(state, LONGEST_PIECE);
  Text mutant = text_create(test_arena);
  text_append(&mutant, bytes, start);
  if (below(state, 2) == 0) {
    text_append(&mutant, &(char){(char)below(state, 256)}, 1);
    end = start + 1;
  } else {
    text_append(&mutant, bytes + source, source + count < length ? count : length - source);
  }
  if (end < length) text_append(&mutant, bytes + end, length - end);
  return mutant;
}

static void replay_folder(const FuzzTarget *target, const char *verdict) {
  glob_t files = {0};
  const char *folder = format_string(test_arena, CORPUS "/%s/%s", target->name, verdict);
  assert_int_equal(glob(join_path(test_arena, folder, "*"), 0, NULL, &files), 0);
  for (size_t index = 0; index < files.gl_pathc; index++) {
    size_t length = 0;
    const char *bytes = read_file(test_arena, files.gl_pathv[index], &length);
    bool is_accepted = run_fuzz_target(target, bytes, length, test_diagnostics.stream);
    const char *messages = take_messages();
    if (is_accepted != same_string(verdict, "good"))
      fail_msg("%s was %s\n%s", files.gl_pathv[index], is_accepted ? "accepted" : "refused", messages);
    // Those that run into a limit are slow.
    bool mutates = length > 0 && length <= MOST_MUTATED_BYTES && !strstr(files.gl_pathv[index], "/limit-");
    uint64_t state = length;
    for (int turn = 0; mutates && turn < MUTATIONS; turn++) {
      Text mutant = mutate(bytes, length, &state);
      run_fuzz_target(target, mutant.bytes, mutant.length, NULL);
    }
  }
  globfree(&files);
}

static void replay(void **state) {
  replay_folder(*state, "good");
  replay_folder(*state, "bad");
}

int main(void) {
  struct CMUnitTest tests[fuzz_target_count];
  for (int index = 0; index < fuzz_target_count; index++)
    tests[index] = (struct CMUnitTest){fuzz_targets[index].name, replay, enter_scratch, leave_scratch,
                                       (void *)&fuzz_targets[index]};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
