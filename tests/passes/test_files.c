// Runs each tests/passes/*/*.test. After a comment that says why it exists, such a file has
//
//   --- bucket NAME=SIZE ...   for each bucket, if any
//   --- budget BYTES           for the recompute pass
//   --- for WORD ...           tf32, bf16 or gpu
//   --- pass NAME ...          followed by IR text
//
// and one of "--- expect" with the text after the passes, "--- unchanged", or "--- error" with the message.
#include <glob.h>
#include <stdlib.h>

#include "base/files.h"
#include "ir/text_form.h"
#include "ir/verify.h"
#include "tests/support/sketch.h"
#include "tests/support/suite.h"

typedef struct {
  char *header;  // What follows the keyword on its line.
  char *body;
  int line;  // The body's first.
} Section;

// The next section with that keyword from `*rest` on, which then points to its body. Its header is NULL if
// there is none.
static Section next_section(Arena *arena, const char *file, const char **rest, const char *keyword) {
  const char *marker = format_string(arena, "\n--- %s", keyword), *start = strstr(*rest, marker);
  if (start == NULL) return (Section){0};
  start += strlen(marker);
  *rest = start + strcspn(start, "\n");
  const char *end = strstr(*rest, "\n--- ");
  Section section = {copy_string(arena, start, (size_t)(*rest - start)), NULL, 1};
  section.body = copy_string(arena, *rest + 1, end != NULL ? (size_t)(end - *rest) : strlen(*rest + 1));
  for (const char *at = file; at <= *rest; at++) section.line += *at == '\n';
  return section;
}

static PassOptions read_buckets(Arena *arena, const char *file) {
  LIST(BucketSizes) buckets = {0};
  const char *rest = file;
  for (char *header, *place; (header = next_section(arena, file, &rest, "bucket").header) != NULL;) {
    LIST(SizeBinding) bindings = {0};
    for (char *name = strtok_r(header, " =", &place); name != NULL; name = strtok_r(NULL, " =", &place))
      APPEND(arena, bindings, (SizeBinding){name, strtoll(strtok_r(NULL, " ", &place), NULL, 10)});
    APPEND(arena, buckets, (BucketSizes){bindings.items, bindings.count});
  }
  rest = file;
  const char *budget = next_section(arena, file, &rest, "budget").header;
  rest = file;
  const char *target = next_section(arena, file, &rest, "for").header;
  if (target == NULL) target = "";
  return (PassOptions){.precision = strstr(target, "bf16")   ? PRECISION_BF16
                                    : strstr(target, "tf32") ? PRECISION_TF32
                                                             : PRECISION_F32,
                       .is_for_gpu = strstr(target, "gpu") != NULL,
                       .buckets = buckets.items,
                       .bucket_count = buckets.count,
                       .panel_width = 16,
                       .memory_budget = budget != NULL ? strtoll(budget, NULL, 10) : 0};
}

static void expect_text(const char *actual, const char *expected) {
  if (same_string(actual, expected)) return;
  size_t same = 0;
  for (size_t at = 0; actual[at] == expected[at]; at++)
    if (actual[at] == '\n') same = at + 1;
  (void)fprintf(stderr, "--- got\n%s--- first difference\n-%.*s\n+%.*s\n", actual,
                (int)strcspn(expected + same, "\n"), expected + same, (int)strcspn(actual + same, "\n"),
                actual + same);
  fail();
}

static void run_file(void **state) {
  Sketch *sketch = sketch_create(0);
  Arena *arena = sketch->arena;
  const char *file = read_file(arena, *state, NULL), *rest = file;
  assert_true(starts_with(file, "// ") && ends_with(file, "\n"));
  Section input = next_section(arena, file, &rest, "pass");
  if (input.header == NULL) fail_sketch(sketch, "the file names no pass");
  Module *module = parse_module(arena, &sketch->diagnostics, (Location){"test", input.line}, input.body,
                                strlen(input.body));
  const char *before = module != NULL ? module_text(arena, module) : NULL;
  PassOptions options = read_buckets(arena, file);
  char *place = NULL;
  for (char *name = strtok_r(input.header, " ", &place); name != NULL; name = strtok_r(NULL, " ", &place)) {
    assert_non_null(find_pass(name));
    if (module != NULL && verify_module(module)) find_pass(name)(module, &options);
  }
  bool succeeded = module != NULL && verify_module(module);

  Section error = next_section(arena, file, &rest, "error");
  expect_text(sketch->messages, error.header != NULL ? error.body : "");
  assert_int_equal(succeeded, error.header == NULL);
  if (succeeded) {
    const char *expected = next_section(arena, file, &rest, "unchanged").header != NULL
                               ? before
                               : next_section(arena, file, &rest, "expect").body;
    assert_non_null(expected);
    expect_text(module_text(arena, copy_module(sketch, module)), expected);
  }
  sketch_destroy(sketch);
}

static void every_pass_has_a_folder_of_cases(void **state) {
  (void)state;
  Arena *arena = arena_create();
  int count = 0;
  const char *const *names = pass_names(arena, &count);
  for (int index = 0; index < count; index++)
    if (!path_exists(join_path(arena, "tests/passes", names[index])))
      fail_msg("the pass %s has no case", names[index]);
  arena_destroy(arena);
}

int main(int argument_count, char **arguments) {
  Suite suite = suite_create();
  ADD_TEST(&suite, every_pass_has_a_folder_of_cases);
  glob_t files = {0};
  glob("tests/passes/*/*.test", 0, NULL, &files);
  for (size_t index = 0; index < files.gl_pathc; index++)
    add_test(&suite, files.gl_pathv[index], run_file, files.gl_pathv[index]);
  int status = run_suite(&suite, argument_count, arguments);
  globfree(&files);
  return status;
}
