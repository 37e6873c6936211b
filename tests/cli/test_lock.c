// A lock's text, what counts as damage to it, and how two are compared.
#include <stdlib.h>

#include "base/layer_names.h"
#include "cli/check/compare.h"
#include "tests/support/suite.h"

static const char SAMPLE[] =
    "stapes lock 1\n"
    "[settings]\narch x86-64-v3\nbatches 2\nbuckets 1x6\nprecision f32\ntarget cpu\n"
    "[program]\nparameters 30\npeak_bytes 900\nstate_bytes 360\n"
    "[variables]\nblock_{1..3}.norm 5 5\n"
    "[all buckets]\n(init) 0 120 0 1 0\n"
    "[bucket 1x6]\n(step) 1000 800 500 13 0\nblock_{1..3}.norm 0 200 100 3 0\nloss 1000 200 100 4 0\n"
    "[fingerprint]\n(loss) 12.5\nblock_1.norm 2 1 -0.25\n"
    "[end]\n";

static Arena *arena;
static const char *messages;  // Of the last parse.

static const char *edited(const char *text, const char *old, const char *new) {
  const char *place = strstr(text, old);
  assert_non_null(place);
  return format_string(arena, "%.*s%s%s", (int)(place - text), text, new, place + strlen(old));
}

static const Lock *parse(const char *text) {
  char *said = NULL;
  size_t length = 0;
  Diagnostics diagnostics = {.stream = open_memstream(&said, &length)};
  const Lock *lock = parse_lock(arena, &diagnostics, "a.lock", text, false);
  fclose(diagnostics.stream);
  messages = copy_string(arena, said, length);
  free(said);
  assert_int_equal(diagnostics.error_count, lock == NULL);
  return lock;
}

static const char *printed(const Lock *lock) {
  Text text = text_create(arena);
  print_lock(&text, lock);
  return text.bytes;
}

static void layers_are_named_without_their_containers(void **state) {
  (void)state;
  const char *rest = NULL;
  assert_string_equal(layer_of(arena, "encoder/blocks/block_3/layers/mhsa/layers/attention/query", &rest),
                      "encoder.block_3.mhsa");
  assert_string_equal(rest, "attention.query");
  assert_string_equal(layer_of(arena, "encoder/positions", NULL), "encoder.positions");
  assert_string_equal(layer_of(arena, "layers/prediction/rnns/lstm/cell", NULL), "prediction.lstm");
  assert_string_equal(layer_family(arena, "encoder.block_12.conv_2"), "encoder.block.conv");
  assert_true(is_within_layer("encoder.block_1.ffm1", "encoder.block_1"));
  assert_false(is_within_layer("encoder.block_10.ffm1", "encoder.block_1"));
}

static void equal_layers_share_a_line_and_the_text_parses_back(void **state) {
  (void)state;
  const Lock *lock =
      parse(edited(SAMPLE, "[variables]\n", "[variables]\nblock_10.norm 5 5\nblock_4.norm 6 6\n"));
  assert_string_equal(find_row(find_section(lock, VARIABLES_SECTION), "block_2.norm")->text, "5 5");
  const char *text = printed(lock);
  assert_contains(text, format_string(arena, "\n%-58s 5 5\n%-58s 6 6\n%-58s 5 5\n", "block_{1..3}.norm",
                                      "block_4.norm", "block_10.norm"));
  assert_string_equal(printed(parse(text)), text);
}

static void damage_is_named_with_its_line(void **state) {
  (void)state;
  static const char *const cases[][3] = {
      {"lock 1", "lock 2", "a.lock:1: error: the lock is from a newer stapes"},
      {"stapes lock", "model:", "a.lock:1: error: this is not a lock"},
      {"[settings]\n", "", ":2: error: the lock is damaged: [settings] must come first"},
      {"precision f32\n", "", ":2: error: the lock is damaged: [settings] lacks precision"},
      {"batches 2", "batches", ":4: error: the lock is damaged: batches has no value"},
      {"900", "9e2", ":10: error: the lock is damaged: '9e2' is not a whole number"},
      {"12.5", "nan", "'nan' is not a number"},
      {"12.5", "12,5", "'12,5' is not a number"},
      {"4 0\n", "4\n", ":19: error: the lock is damaged: loss has the wrong count of numbers"},
      {"loss 1000 200 100 4 0\n", "", ":16: error: the lock is damaged: the column 'flops' of [bucket 1x6]"},
      {"100 4", "100 5", "the column 'launches'"},
      {"loss 1000", "block_2.norm 1000", "block_2.norm comes twice"},
      {"{1..3}", "{3..1}", "has no range"},
      {"{1..3}", "{1..999999999}", "has no range"},
      {"[bucket 1x6]", "[bucket 2x6]", "[bucket 1x6] is missing"},
      {"[program]", "[programme]", "there is no section [programme]"},
      {"[all buckets]", "[program]", "[program] comes twice"},
      {"[end]\n", "[end]\nmore 1\n", "something follows [end]"},
      {"[end]", "=======", "merge conflict"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    assert_null(parse(edited(SAMPLE, cases[index][0], cases[index][1])));
    assert_contains(messages, cases[index][2]);
  }
}

static void sections_and_rows_have_limits(void **state) {
  (void)state;
  Text sections = text_create(arena), rows = text_create(arena);
  for (int index = 0; index < 1000; index++) text_print(&sections, "[bucket %dx1]\n", index);
  for (int index = 0; index < 105; index++) text_print(&rows, "%d_{0..9999} 1\n", index);
  assert_null(parse(edited(SAMPLE, "[end]\n", sections.bytes)));
  assert_contains(messages, "it has more than 1000 sections");
  assert_null(parse(format_string(arena, "stapes lock 1\n[settings]\n%s", rows.bytes)));
  assert_contains(messages, "it has more than 1048576 rows");
}

static void a_lock_that_is_cut_anywhere_is_refused(void **state) {
  (void)state;
  for (size_t length = 0; length + 1 < strlen(SAMPLE); length++)
    assert_null(parse(copy_string(arena, SAMPLE, length)));
}

// As in "regression step launches;".
static const char *verdicts_between(const char *locked, const char *text) {
  static const char *const names[] = {"regression", "improvement", "note"};
  Findings findings = {.arena = arena};
  compare_structure(&findings, &(CheckFlags){0}, parse(locked), parse(text));
  Text list = text_create(arena);
  for (int index = 0; index < findings.list.count; index++) {
    Finding finding = findings.list.items[index];
    text_print(&list, "%s %s %s;", names[finding.verdict], finding.subject, finding.quantity);
  }
  return list.bytes;
}

static const char *verdicts_on(const char *text) { return verdicts_between(SAMPLE, text); }

// The sample, with two more layers that move these many bytes.
static const char *with_layers_moving(int large, int tiny) {
  return edited(SAMPLE, "(step) 1000 800 500 13 0\n",
                format_string(arena, "(step) 1000 %d 500 13 0\nlarge 0 %d 0 0 0\ntiny 0 %d 0 0 0\n",
                              800 + large + tiny, large, tiny));
}

static void a_few_bytes_in_a_large_step_fail_nothing(void **state) {
  (void)state;
  const char *locked = with_layers_moving(999100, 100);
  assert_string_equal(verdicts_between(locked, with_layers_moving(999100, 299)), "");
  assert_string_equal(verdicts_between(locked, with_layers_moving(999100, 301)), "regression tiny moved;");
  assert_string_equal(verdicts_between(locked, with_layers_moving(998104, 1100)), "note tiny moved;");
}

static void a_layer_may_take_over_work_if_the_step_costs_no_more(void **state) {
  (void)state;
  const char *more = edited(SAMPLE, "100 4 0", "100 7 0");
  assert_string_equal(verdicts_on(edited(more, "500 13", "500 16")),
                      "regression step launches;regression loss launches;");
  assert_string_equal(verdicts_on(edited(more, "100 3 0", "100 2 0")),
                      "improvement block_1.norm launches;improvement block_2.norm launches;"
                      "improvement block_3.norm launches;note loss launches;");
}

static void small_changes_and_new_entry_points_pass(void **state) {
  (void)state;
  assert_string_equal(verdicts_on(edited(SAMPLE, "900", "918")), "");
  assert_string_equal(verdicts_on(edited(SAMPLE, "900", "919")), "regression program memory;");
  assert_string_equal(verdicts_on(edited(SAMPLE, "(init)", "(join) 9 9 9 9 0\n(init)")), "note join entry;");
}

int main(int count, char **words) {
  Suite suite = suite_create();
  arena = suite.arena;
  ADD_TEST(&suite, layers_are_named_without_their_containers);
  ADD_TEST(&suite, equal_layers_share_a_line_and_the_text_parses_back);
  ADD_TEST(&suite, damage_is_named_with_its_line);
  ADD_TEST(&suite, sections_and_rows_have_limits);
  ADD_TEST(&suite, a_lock_that_is_cut_anywhere_is_refused);
  ADD_TEST(&suite, a_layer_may_take_over_work_if_the_step_costs_no_more);
  ADD_TEST(&suite, a_few_bytes_in_a_large_step_fail_nothing);
  ADD_TEST(&suite, small_changes_and_new_entry_points_pass);
  return run_suite(&suite, count, words);
}
