#include "tests/runtime/support.h"

#include <ftw.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

Arena *test_arena;
Diagnostics test_diagnostics;
static char *folder, *messages;
static size_t message_bytes, taken_bytes;

int enter_scratch(void **state) {
  (void)state;
  test_arena = arena_create();
  test_diagnostics = (Diagnostics){.stream = open_memstream(&messages, &message_bytes)};
  taken_bytes = 0;
  folder = format_string(test_arena, "%s/stapes-test-XXXXXX", P_tmpdir);
  return mkdtemp(folder) == NULL ? -1 : chdir(folder);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

int leave_scratch(void **state) {
  (void)state;
  int failed = chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  fclose(test_diagnostics.stream);
  free(messages);
  arena_destroy(test_arena);
  return failed;
}

const char *take_messages(void) {
  fflush(test_diagnostics.stream);
  const char *fresh = copy_string(test_arena, messages + taken_bytes, message_bytes - taken_bytes);
  taken_bytes = message_bytes;
  return fresh;
}

void check_contains(const char *text, const char *part, const char *file, int line) {
  if (text != NULL && strstr(text, part) != NULL) return;
  print_error("\"%s\" is not in:\n%s\n", part, text != NULL ? text : "NULL");
  _fail(file, line);
}

void put_text(const char *path, const char *text) {
  assert_true(make_folders(test_arena, folder_of(test_arena, path)));
  assert_true(write_file(test_arena, path, text, strlen(text)));
}

void put_audio(const char *path, int format, int sample_rate, int channels, const float *samples,
               int frames) {
  SF_INFO info = {.samplerate = sample_rate, .channels = channels, .format = format};
  SNDFILE *file = sf_open(path, SFM_WRITE, &info);
  assert_non_null(file);
  sf_command(file, SFC_SET_CLIPPING, NULL, SF_TRUE);  // Scales by 32768 and not by 32767.
  assert_int_equal(sf_writef_float(file, samples, frames), frames);
  assert_int_equal(sf_close(file), 0);
}
