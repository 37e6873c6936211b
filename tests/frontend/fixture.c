#include "tests/frontend/fixture.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

Fixture fixture;
static char repository[PATH_MAX], *scratch, *messages;
static size_t messages_length, messages_taken;

int fixture_set_up(void **state) {
  (void)state;
  fixture = (Fixture){arena_create(), .diagnostics = {.stream = open_memstream(&messages, &messages_length)}};
  messages_taken = 0;
  scratch =
      format_string(fixture.arena, "%s/stapes-frontend-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
  if (getcwd(repository, sizeof repository) == NULL || mkdtemp(scratch) == NULL) return -1;
  fixture.shared = join_path(fixture.arena, repository, "../shared");
  return chdir(scratch);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
  (void)status, (void)type, (void)position;
  return remove(path);
}

int fixture_tear_down(void **state) {
  (void)state;
  int failed = chdir(repository) != 0 || nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0;
  fclose(fixture.diagnostics.stream);
  free(messages);
  arena_destroy(fixture.arena);
  return -failed;
}

int count_strings(const char *const *strings) {
  int count = 0;
  while (strings != NULL && strings[count] != NULL) count++;
  return count;
}

void save(const char *path, const char *text) {
  assert_true(make_folders(fixture.arena, folder_of(fixture.arena, path)));
  assert_true(write_file(fixture.arena, path, text, strlen(text)));
}

Spec *load(const char *path, const char *const *variables, const char *const *overrides) {
  ConfigSource source = {path, variables, count_strings(variables), overrides, count_strings(overrides),
                         false};
  return load_config(fixture.arena, &source, &fixture.diagnostics);
}

const char *take_messages(void) {
  fflush(fixture.diagnostics.stream);
  const char *fresh = copy_string(fixture.arena, messages + messages_taken, messages_length - messages_taken);
  messages_taken = messages_length;
  return fresh;
}

void assert_contains(const char *text, const char *part) {
  if (strstr(text, part) == NULL) fail_msg("expected \"%s\" in \"%s\"", part, text);
}

const char *shared_path(const char *path) {
  if (!path_exists(fixture.shared)) {
    if (getenv("CI") != NULL && same_string(getenv("CI"), "true")) fail_msg("CI needs ../shared");
    print_message("skipped: there is no ../shared\n");
    skip();
  }
  return join_path(fixture.arena, fixture.shared, path);
}
