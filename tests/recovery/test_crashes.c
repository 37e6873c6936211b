// A run with every callback is killed, or finds its disk full, at each of the calls that change its folder.
// Run again, it must leave just what an unbroken run does.
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "runtime/checkpoints/integrity.h"
#include "runtime/main/process.h"
#include "tests/recovery/toy_run.h"

#define TRAIN "train --data m.tsv --eval m.tsv --steps 9 --threads 1 --checkpoint-seconds %s --out %s"

static enum { NO_FAULT, KILL, FULL_DISK, FAILED_SYNC } fault;
static int call_count, first_faulty_call;

// Removing a file needs no room.
static bool meets_fault(bool needs_room) {
  if (++call_count < first_faulty_call || fault == NO_FAULT || fault == FAILED_SYNC) return false;
  if (fault == KILL) raise(SIGKILL);
  errno = ENOSPC;
  return needs_room;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker gives these names.
#define WRAP(type, name, needs_room, parameters, arguments) \
  type __real_##name parameters;                            \
  type __wrap_##name parameters { return meets_fault(needs_room) ? -1 : __real_##name arguments; }
WRAP(int, ftruncate, false, (int file, off_t length), (file, length))
WRAP(int, rename, true, (const char *from, const char *to), (from, to))
WRAP(int, unlink, false, (const char *path), (path))
WRAP(int, unlinkat, false, (int folder, const char *path, int flags), (folder, path, flags))

// Each half of the bytes is a call.
ssize_t __real_write(int file, const void *bytes, size_t length);
ssize_t __wrap_write(int file, const void *bytes, size_t length) {
  return meets_fault(true) ? -1 : __real_write(file, bytes, length > 100 ? length / 2 : length);
}

int __wrap_fsync(int file) {
  (void)file;
  if (fault == FAILED_SYNC) errno = ENOSPC;
  return fault == FAILED_SYNC || meets_fault(true) ? -1 : 0;
}

static atomic_int added_seconds;

double __real_seconds_now(void);
double __wrap_seconds_now(void) { return __real_seconds_now() + added_seconds; }
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

static void use_every_callback(void) {
  use_toy((ToyOptions){
      .more_settings =
          "'callbacks': {'AverageCheckpoints': [{'count': 1}], "
          "'EarlyStopping': [{'monitor': 'val_loss', 'min_delta': 0, 'patience': 9, 'restore_best_weights': "
          "true}], "
          "'ModelCheckpoint': [{'is_in_run_folder': true, 'path': 'c/{epoch}', 'keep_checkpoints': 1}], "
          "'TensorBoard': [{'is_in_run_folder': true, 'path': 'board', 'update_freq': 1}]}"});
}

// Without the first, which gives the version, and without their times.
static void print_events(Text *text, const char *bytes, size_t length) {
  enum { HEAD = 12, TIME = 9, TAIL = 4 };
  uint64_t count = 0;
  for (size_t place = 0; place < length; place += HEAD + count + TAIL) {
    memcpy(&count, bytes + place, sizeof count);
    assert_true(place + HEAD + count + TAIL <= length);
    for (size_t index = TIME; place > 0 && index < count; index++)
      text_print(text, "%02x%s", (uint8_t)bytes[place + HEAD + index], index + 1 == count ? "\n" : "");
  }
}

static void print_file(Text *text, const char *path) {
  size_t length = 0;
  char *bytes = read_file(test_arena, path, &length);
  if (strstr(path, "tfevents") != NULL) {
    print_events(text, bytes, length);
    return;
  }
  text_print(text, "%s\n", strchr(path, '/'));
  for (char *line; ends_with(path, ".jsonl") && (line = strsep(&bytes, "\n")) != NULL;) {
    const char *time = strstr(line, "\"step_seconds\"");
    text_print(text, "%.*s\n", time != NULL ? (int)(time - line) : (int)strlen(line), line);
  }
  if (!ends_with(path, ".jsonl")) {
    TensorChecksums sums = {0};
    add_to_checksums(&sums, "", bytes, length);
    text_print(text, "%016" PRIx64 "\n", sums.weights);
  }
}

static glob_t files_in(const char *folder, const char *pattern) {
  glob_t found = {0};
  glob(format_string(test_arena, "%s/{,*/,*/*/}%s", folder, pattern), GLOB_BRACE | GLOB_MARK, NULL, &found);
  return found;
}

static const char *contents_of(const char *folder) {
  Text text = text_create(test_arena);
  glob_t found = files_in(folder, "*");
  for (size_t index = 0; index < found.gl_pathc; index++)
    if (!ends_with(found.gl_pathv[index], "/")) print_file(&text, found.gl_pathv[index]);
  globfree(&found);
  return text.bytes;
}

static void assert_all_load(const char *folder) {
  glob_t found = files_in(folder, "*.safetensors");
  for (size_t index = 0; index < found.gl_pathc; index++) {
    SafetensorsFile *file = safetensors_open(test_arena, found.gl_pathv[index], &test_diagnostics);
    assert_true(file != NULL && is_sealed(file) && check_integrity(file, "", true, &test_diagnostics));
    safetensors_close(file);
  }
  globfree(&found);
}

// Returns how many calls it made.
static int run_unbroken(const char **contents) {
  use_every_callback();
  call_count = 0;
  assert_int_equal(run_toy(TRAIN, "0", "whole"), 0);
  *contents = contents_of("whole");
  assert_contains(*contents, "/averaging/step-8.safetensors");
  return call_count;
}

static void assert_recovers(const char *folder, const char *whole) {
  assert_all_load(folder);
  assert_int_equal(run_toy(TRAIN, "99", folder), 0);
  assert_string_equal(contents_of(folder), whole);
}

static void kill_at(int call, const char *seconds, const char *folder) {
  pid_t child = fork();
  if (child == 0) {
    fault = KILL;
    call_count = 0;
    first_faulty_call = call;
    _exit(run_toy(TRAIN, seconds, folder));
  }
  int status = 0;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void a_kill_at_any_call_loses_nothing(void **state) {
  (void)state;
  const char *whole = NULL;
  for (int call = 1, count = run_unbroken(&whole); call <= count; call++) {
    const char *folder = format_string(test_arena, "k%d", call);
    kill_at(call, "0", folder);
    assert_recovers(folder, whole);
  }
}

// The callbacks' files and the logs are then epochs ahead of the checkpoint.
static void a_kill_long_after_the_checkpoint_loses_nothing(void **state) {
  (void)state;
  const char *whole = NULL;
  run_unbroken(&whole);
  for (int call = 10; call <= 30; call += 5) {
    const char *folder = format_string(test_arena, "k%d", call);
    kill_at(25, "0", folder);
    kill_at(call, "99", folder);
    assert_recovers(folder, whole);
  }
}

static void assert_lines_are_whole(const char *folder) {
  const char *log = read_file(test_arena, join_path(test_arena, folder, "metrics.jsonl"), NULL);
  assert_true(log == NULL || log[0] == '\0' || ends_with(log, "}\n"));
}

static void a_disk_that_fills_at_any_call_loses_nothing(void **state) {
  (void)state;
  const char *whole = NULL;
  // The last call only makes a rename durable, which not every file system can.
  for (int call = 1, count = run_unbroken(&whole); call < count; call++) {
    const char *folder = format_string(test_arena, "f%d", call);
    fault = FULL_DISK;
    call_count = 0;
    first_faulty_call = call;
    int status = run_toy(TRAIN, "0", folder);
    fault = NO_FAULT;
    assert_int_equal(status, 1);
    assert_contains(toy_messages, "No space left on device");
    assert_lines_are_whole(folder);
    assert_recovers(folder, whole);
  }
}

// NFS may tell only then that it has no room, and a rename would still work.
static void a_failed_sync_keeps_the_old_file(void **state) {
  (void)state;
  put_text("w", "old");
  fault = FAILED_SYNC;
  bool written = write_safetensors("w", &(SafetensorsTable){0}, &test_diagnostics);
  fault = NO_FAULT;
  assert_false(written);
  assert_contains(take_messages(), "No space left on device");
  assert_string_equal(read_file(test_arena, "w", NULL), "old");
}

// This also reaches what stdio writes, which the linker cannot wrap.
static void a_file_that_cannot_grow_loses_nothing(void **state) {
  (void)state;
  const char *whole = NULL;
  run_unbroken(&whole);
  struct rlimit usual;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
  for (rlim_t bytes = 0; bytes < 1400; bytes += 70) {
    const char *folder = format_string(test_arena, "s%d", (int)bytes);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max});
    int status = run_toy(TRAIN, "0", folder);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(status, 1);
    assert_contains(toy_messages, "cannot write the file: File too large");
    assert_lines_are_whole(folder);
    assert_recovers(folder, whole);
  }
}

static void a_log_keeps_its_history_after_an_editor(void **state) {
  (void)state;
  assert_int_equal(run_toy("train --data m.tsv --out a --steps 2"), 0);
  put_text("a/metrics.jsonl", "\xef\xbb\xbf{\"step\":1}\r\n\r\n{\"step\": 2}");
  assert_int_equal(run_toy("train --data m.tsv --out a --steps 3"), 0);
  assert_contains(read_file(test_arena, "a/metrics.jsonl", NULL), ":1}\r\n\r\n{\"step\": 2}\n{\"step\": 3, ");
}

static int stop_number;

// As when Ctrl-C has ended the reader of the messages too.
static float stop_in_step_3(int step) {
  if (step == 2) {
    raise(stop_number);
    raise(SIGPIPE);
  }
  return 1;
}

static void each_stopping_signal_saves_first(void **state) {
  (void)state;
  toy_hook = stop_in_step_3;
  const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
  for (int index = 0; index < COUNT_OF(numbers); index++) {
    signal(stop_number = numbers[index], SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    assert_says(EXIT_BY_SIGNAL + stop_number, "saved step 3", "train --data m.tsv --out %d", index);
  }
}

static float overflow_from_step_3(int step) {
  if (step == 4 && stop_number != 0) raise(stop_number);
  return step < 2 ? 1 : NAN;
}

static void a_stop_does_not_restart_the_count_of_skipped_updates(void **state) {
  (void)state;
  toy_hook = overflow_from_step_3;
  stop_number = SIGTERM;
  assert_says(EXIT_BY_SIGNAL + SIGTERM, "saved step 5", "train --data m.tsv --out a --steps 20");
  assert_says(1, "not finite in the last 5 steps", "train --data m.tsv --out a --steps 20");
  assert_null(strstr(toy_messages, "step 8:"));
}

static void checkpoints_by_time_end_at_the_last_good_step(void **state) {
  (void)state;
  toy_hook = overflow_from_step_3;
  stop_number = 0;
  assert_says(1, "nothing is saved", "train --data m.tsv --out a --steps 20");
  assert_says(1, "last checkpoint is kept", "train --data m.tsv --out a --steps 20 --checkpoint-seconds 0");
  assert_says(0, "at step 2", "train --data m.tsv --out a --steps 2");
}

static float take_25_seconds_and_overflow_from_step_5(int step) {
  added_seconds += 25;
  return step < 4 ? 1 : NAN;
}

static void a_checkpoint_is_due_after_a_minute(void **state) {
  (void)state;
  toy_hook = take_25_seconds_and_overflow_from_step_5;
  assert_says(1, "last checkpoint is kept", "train --data m.tsv --out a --steps 20");
  assert_says(0, "at step 3", "train --data m.tsv --out a --steps 3");
}

// A run on another machine sees only the file's lock.
static void the_lock_file_keeps_out_a_second_run(void **state) {
  (void)state;
  assert_int_equal(run_toy("train --data m.tsv --out a --steps 1"), 0);
  int lock = open("a/.lock", O_RDWR | O_CLOEXEC);
  assert_int_equal(flock(lock, LOCK_EX | LOCK_NB), 0);
  assert_says(1, "another run is training into this folder", "train --data m.tsv --out a --clean");
  close(lock);
  assert_says(0, "at step 1", "train --data m.tsv --out a");
}

static void a_clean_run_keeps_the_weights_that_it_starts_from(void **state) {
  (void)state;
  assert_int_equal(run_toy("train --data m.tsv --out a --steps 1"), 0);
  fault = FULL_DISK;
  first_faulty_call = 0;
  int status = run_toy("train --data m.tsv --out a --steps 1 --clean --weights a/last.safetensors");
  fault = NO_FAULT;
  assert_int_equal(status, 1);
  assert_true(path_exists("a/last.safetensors"));
}

int main(void) {
  const struct CMUnitTest tests[] = {TOY_TEST(a_kill_at_any_call_loses_nothing),
                                     TOY_TEST(a_clean_run_keeps_the_weights_that_it_starts_from),
                                     TOY_TEST(a_kill_long_after_the_checkpoint_loses_nothing),
                                     TOY_TEST(a_disk_that_fills_at_any_call_loses_nothing),
                                     TOY_TEST(a_failed_sync_keeps_the_old_file),
                                     TOY_TEST(a_file_that_cannot_grow_loses_nothing),
                                     TOY_TEST(a_log_keeps_its_history_after_an_editor),
                                     TOY_TEST(each_stopping_signal_saves_first),
                                     TOY_TEST(a_stop_does_not_restart_the_count_of_skipped_updates),
                                     TOY_TEST(checkpoints_by_time_end_at_the_last_good_step),
                                     TOY_TEST(a_checkpoint_is_due_after_a_minute),
                                     TOY_TEST(the_lock_file_keeps_out_a_second_run)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
