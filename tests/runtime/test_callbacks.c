// The config's callbacks, through the command line of a toy program. An epoch has four steps.
#include <glob.h>
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/files.h"
#include "runtime/callbacks/file_names.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/main/commands.h"
#include "tests/runtime/toy_program.h"

#define SAVER(options) "'ModelCheckpoint': [{'is_in_run_folder': true, " options "}]"
#define STOPPER(options) "'EarlyStopping': [{'monitor': 'val_loss', " options "}]"

static ToyProgram toy;
static const char *messages;

// With ' for ".
static void configure(const char *settings) {
  char *text = format_string(test_arena, "%s", settings);
  for (char *quote = strchr(text, '\''); quote != NULL; quote = strchr(quote, '\'')) *quote = '"';
  toy = toy_program((ToyOptions){.more_settings = text});
}

static void use_callbacks(const char *callbacks) {
  configure(format_string(test_arena, "'callbacks': {%s}", callbacks));
}

static int train(const char *options) {
  CommandResult result =
      run_command_line(toy.image, toy.kernels, format_string(test_arena, "train --data m.tsv %s", options));
  messages = result.messages;
  return result.status;
}

static int enter_corpus(void **state) {
  if (enter_scratch(state) != 0) return -1;
  put_toy_speech("short.wav", "o_ne");
  put_toy_speech("long.wav", "far__too__long");
  Text manifest = text_create(test_arena);
  text_print(&manifest, HEADER);
  for (int row = 0; row < 10; row++)
    text_print(&manifest, row < 6 ? "short.wav\t1\tone\n" : "long.wav\t1\tfar\n");
  put_text("m.tsv", manifest.bytes);
  toy_hook = NULL;
  return 0;
}

static const char *listing(const char *pattern) {
  Text text = text_create(test_arena);
  glob_t found = {0};
  glob(pattern, 0, NULL, &found);
  for (size_t index = 0; index < found.gl_pathc; index++)
    text_print(&text, "%s ", strrchr(found.gl_pathv[index], '/') + 1);
  globfree(&found);
  return text.bytes;
}

static float stored_value(const char *path, const char *name) {
  SafetensorsFile *file = safetensors_open(test_arena, path, &test_diagnostics);
  assert_non_null(file);
  const StoredTensor *tensor = safetensors_find(file, name);
  float value = NAN;
  assert_true(tensor == NULL || safetensors_read(file, tensor, &value, &test_diagnostics));
  safetensors_close(file);
  return value;
}

static float weight_in(const char *path) { return stored_value(path, "dense/vars/0"); }

static void assert_same_file(const char *left, const char *right) {
  size_t left_length = 0, right_length = 0;
  const char *left_bytes = read_file(test_arena, left, &left_length);
  const char *right_bytes = read_file(test_arena, right, &right_length);
  assert_true(left_length > 0 && left_length == right_length);
  assert_memory_equal(left_bytes, right_bytes, left_length);
}

// The weight moves towards 3, the length of every label, in the first two epochs, and away from it in the
// rest.
static float improve_then_worsen(int step) { return step < 8 ? 0.01F : -0.5F; }

static void names_follow_pythons_formats(void **state) {
  (void)state;
  const char *cases[][2] = {
      {"{epoch:02d}-{val_loss:.2f}", "03-1.23"},
      {"{{{step}}}_{batch:3d}_{loss:06.1f}_{val_wer:.1e}", "{1234567}_  2_0045.7_2.5e-01"},
      {"{epochs}", "{epochs} is not epoch,"},
      {"{loss:d}", "has no format"},
      {"{epoch:%n}", "has no format"},
      {"a{epoch", "no partner"}};
  Standing standing = {1234567, 3, 2, 45.67, .is_evaluated = true, .val_loss = 1.234, .val_wer = 0.25};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    const char *name = NULL, *problem = fill_name_pattern(test_arena, cases[index][0], &standing, &name);
    assert_contains(problem != NULL ? problem : name, cases[index][1]);
  }
}

static void checkpoints_keep_the_newest(void **state) {
  (void)state;
  use_callbacks(
      SAVER("'path': 'c/{epoch:02d}.weights.h5', 'keep_checkpoints': 2, 'save_weights_only': true"));
  assert_int_equal(train("--out a --epochs 2"), 0);
  assert_contains(messages, "so they go to a/c/{epoch:02d}.weights.safetensors");
  put_text("a/c/mine.safetensors", "");
  assert_int_equal(train("--out a --epochs 4"), 0);
  assert_string_equal(listing("a/c/*"), "03.weights.safetensors 04.weights.safetensors mine.safetensors ");
  assert_true(weight_in("a/c/04.weights.safetensors") == weight_in("a/last.safetensors"));
  assert_null(strstr(read_file(test_arena, "a/c/04.weights.safetensors", NULL) + 8, "optimizer/"));

  use_callbacks(SAVER("'path': '{epoch}.{batch}', 'save_freq': 3"));
  assert_int_equal(train("--out b --steps 10"), 0);
  assert_string_equal(listing("b/[0-9]*"), "1.3.safetensors 2.2.safetensors 3.1.safetensors ");
  assert_true(make_folders(test_arena, "c") && rename("b/2.2.safetensors", "c/last.safetensors") == 0);
  assert_int_equal(train("--out c --steps 10"), 0);
  assert_contains(messages, "at step 6");
  assert_same_file("b/last.safetensors", "c/last.safetensors");
}

static void best_only_remembers_across_a_resume(void **state) {
  (void)state;
  toy_hook = improve_then_worsen;
  use_callbacks(SAVER("'path': '{epoch}', 'save_best_only': true, 'monitor': 'val_loss'"));
  assert_int_equal(train("--eval m.tsv --out a --epochs 2"), 0);
  assert_int_equal(train("--eval m.tsv --out a --epochs 4"), 0);
  assert_string_equal(listing("a/[0-9]*"), "1.safetensors 2.safetensors ");
  assert_int_equal(train("--out b --epochs 3"), 0);
  assert_contains(messages, "monitors val_loss, which needs evaluation data; it saves every time");
  assert_string_equal(listing("b/[0-9]*"), "1.safetensors 2.safetensors 3.safetensors ");
  use_callbacks(
      SAVER("'path': '{epoch}', 'save_best_only': true, 'monitor': 'val_loss', 'maximizes': true, "
            "'initial_value_threshold': 1e9"));
  assert_int_equal(train("--eval m.tsv --out c --epochs 3"), 0);
  assert_string_equal(listing("c/[0-9]*"), "");
}

static void paths_are_checked_before_step_1(void **state) {
  (void)state;
  use_callbacks(SAVER("'path': '{val_loss:.2f}'"));
  assert_int_equal(train("--out a"), 1);
  assert_contains(messages, "{val_loss:.2f} needs evaluation data");
  use_callbacks("'ModelCheckpoint': [{'path': 'm.tsv/c/{epoch}.h5'}]");
  assert_int_equal(train("--out a --epochs 1"), 0);
  assert_contains(messages, "cannot write to 'm.tsv/c' (Not a directory), so it writes to 'a/checkpoints'");
  assert_string_equal(listing("a/checkpoints/*"), "1.safetensors ");
}

static void early_stopping_waits_as_keras_does(void **state) {
  (void)state;
  toy_hook = improve_then_worsen;
  const struct {
    const char *options;
    int last_step;
  } cases[] = {{"'min_delta': 0, 'patience': 2", 16},
               {"'min_delta': 0, 'patience': 0", 12},
               {"'min_delta': 100, 'patience': 1", 8},
               {"'min_delta': 0, 'patience': 3, 'baseline': 0", 12},
               {"'min_delta': 0, 'patience': 1, 'start_from_epoch': 3", 20}};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    use_callbacks(format_string(test_arena, STOPPER("%s"), cases[index].options));
    assert_int_equal(train("--eval m.tsv --out a --epochs 9 --clean"), 0);
    assert_contains(messages, format_string(test_arena, "ended the run at step %d;", cases[index].last_step));
  }
  use_callbacks(
      STOPPER("'min_delta': 0, 'patience': 1, 'restore_best_weights': true") "," SAVER("'path': '{epoch}'"));
  for (int turn = 0; turn < 2; turn++) {
    assert_int_equal(train("--eval m.tsv --out b --epochs 9"), 0);
    assert_contains(messages, "ended the run at step 12;");
  }
  assert_true(weight_in("b/best.safetensors") == weight_in("b/2.safetensors"));
  use_callbacks(STOPPER("'min_delta': 0, 'patience': 3"));
  assert_int_equal(train("--eval m.tsv --out b --epochs 9"), 0);
  assert_contains(messages, "ended the run at step 20;");
}

static void assert_mean(const char *mean, const char *first, const char *second) {
  const char *names[] = {"dense/vars/0", "norm/vars/2"};
  for (int index = 0; index < COUNT_OF(names); index++)
    assert_true(
        stored_value(mean, names[index]) ==
        (float)(((double)stored_value(first, names[index]) + stored_value(second, names[index])) / 2));
}

static void averaging_takes_the_last_or_the_best(void **state) {
  (void)state;
  toy_hook = improve_then_worsen;
  use_callbacks("'AverageCheckpoints': [{'count': 2}]," SAVER("'path': '{epoch}'"));
  assert_int_equal(train("--eval m.tsv --out a --epochs 4"), 0);
  assert_contains(messages, "eval of the mean at step 16");
  assert_mean("a/average.safetensors", "a/3.safetensors", "a/4.safetensors");
  assert_string_equal(listing("a/averaging/*"), "step-12.safetensors step-16.safetensors ");
  assert_int_equal(train("--out a --steps 18"), 0);
  assert_mean("a/average.safetensors", "a/4.safetensors", "a/last.safetensors");
  use_callbacks("'AverageCheckpoints': [{'count': 2, 'monitor': 'val_loss'}]," SAVER("'path': '{epoch}'"));
  assert_int_equal(train("--eval m.tsv --out b --epochs 4"), 0);
  assert_mean("b/average.safetensors", "b/1.safetensors", "b/2.safetensors");
}

static int stopping_step;

static float stop_at_a_step(int step) {
  if (step + 1 == stopping_step) raise(SIGTERM);
  return improve_then_worsen(step);
}

static void a_stop_at_any_step_changes_no_bit(void **state) {
  (void)state;
  toy_hook = stop_at_a_step;
  use_callbacks("'AverageCheckpoints': [{'count': 2, 'monitor': 'loss'}]," STOPPER(
      "'min_delta': 0, 'patience': 2") "," SAVER("'path': 'c/{loss:.6f}', 'keep_checkpoints': 3"));
  stopping_step = 0;
  assert_int_equal(train("--eval m.tsv --out whole --epochs 9"), 0);
  for (stopping_step = 1; stopping_step <= 16; stopping_step++)
    assert_int_equal(train("--eval m.tsv --out parts --epochs 9"), EXIT_BY_SIGNAL + SIGTERM);
  assert_int_equal(train("--eval m.tsv --out parts --epochs 9"), 0);
  assert_same_file("whole/last.safetensors", "parts/last.safetensors");
  assert_same_file("whole/average.safetensors", "parts/average.safetensors");
  assert_same_file("whole/eval.jsonl", "parts/eval.jsonl");
  assert_string_equal(listing("whole/c/*"), listing("parts/c/*"));
}

static float overflow_in_step_2(int step) { return step == 1 ? 1e30F : 1; }

static void a_loss_that_is_not_finite_may_end_the_run(void **state) {
  (void)state;
  toy_hook = overflow_in_step_2;
  configure("'terminates_on_nan': true");
  assert_int_equal(train("--out a"), 1);
  assert_contains(messages, "step 3: ");
  assert_contains(messages, "as TerminateOnNaN asks");
  assert_null(strstr(messages, "step 4: "));
}

static void clean_removes_only_its_own_folders_events(void **state) {
  (void)state;
  const char *events = "a/board/train/events.out.tfevents.1.stapes";
  assert_true(make_folders(test_arena, "a/board/train") && write_file(test_arena, events, "", 0));
  use_callbacks("'TensorBoard': [{'path': 'a/board'}]");
  assert_int_equal(train("--out b --steps 1 --clean"), 0);
  assert_true(path_exists(events));
  assert_int_equal(train("--out a --steps 1 --clean"), 0);
  assert_false(path_exists(events));
}

#define BEST_AND_MEAN                                                    \
  STOPPER("'min_delta': 0, 'patience': 9, 'restore_best_weights': true") \
  ", 'AverageCheckpoints': [{'count': 2}]"

static void no_two_callbacks_share_a_file(void **state) {
  (void)state;
  toy_hook = improve_then_worsen;
  use_callbacks(BEST_AND_MEAN);
  assert_int_equal(train("--eval m.tsv --out a --epochs 4"), 0);
  use_callbacks(
      BEST_AND_MEAN
      ", 'ModelCheckpoint': [{'is_in_run_folder': true, 'path': 'best.h5'}, {'path': './b/average.h5'}, "
      "{'is_in_run_folder': true, 'path': 'last.h5', 'save_weights_only': true}]");
  assert_int_equal(train("--eval m.tsv --out b --epochs 4"), 0);
  assert_contains(messages, "the best epoch go to b/early_stopping.safetensors");
  assert_contains(messages, "resumes from, so it writes to 'b/checkpoints/last.safetensors'");
  assert_same_file("a/best.safetensors", "b/early_stopping.safetensors");
  assert_same_file("a/average.safetensors", "b/averaging.safetensors");
  const char *saved[] = {"b/best.safetensors", "b/average.safetensors", "b/checkpoints/last.safetensors"};
  for (int index = 0; index < COUNT_OF(saved); index++)
    assert_true(weight_in(saved[index]) == weight_in("a/last.safetensors"));
}

static void clean_removes_the_best_and_the_mean(void **state) {
  (void)state;
  use_callbacks(BEST_AND_MEAN);
  assert_int_equal(train("--eval m.tsv --out a --epochs 2"), 0);
  put_text("a/mine.safetensors", "");
  use_callbacks("");
  assert_int_equal(train("--out a --steps 1 --clean --weights a/best.safetensors"), 0);
  assert_string_equal(listing("a/*.safetensors"), "best.safetensors last.safetensors mine.safetensors ");
  assert_string_equal(listing("a/averaging/*"), "");
  assert_int_equal(train("--out a --steps 1 --clean"), 0);
  assert_string_equal(listing("a/*.safetensors"), "last.safetensors mine.safetensors ");
}

static void pretrained_weights_are_taken_where_they_fit(void **state) {
  (void)state;
  const float values[] = {13, 0};
  SafetensorsTable table = {0};
  APPEND(test_arena, table.tensors, (StoredTensor){"dense/vars/0", "F32", 1, {1}, .data = &values[0]});
  APPEND(test_arena, table.tensors, (StoredTensor){"norm/vars/2", "F32", 1, {2}, .data = values});
  APPEND(test_arena, table.tensors, (StoredTensor){"optimizer/other", "F32", 1, {2}, .data = values});
  APPEND(test_arena, table.tensors, (StoredTensor){"other/vars/0", "F32", 1, {2}, .data = values});
  assert_true(write_safetensors("w", &table, &test_diagnostics));
  configure("'pretrained': 'w'");
  assert_int_equal(train("--out a --steps 1"), 0);
  assert_contains(messages,
                  "'norm/vars/2' is F32 [2] in the file and F32 [] in the model, so it starts anew");
  assert_contains(messages, "no place for 1 of the file's tensors, such as 'other/vars/0'");
  assert_contains(read_file(test_arena, "a/metrics.jsonl", NULL), "\"loss\": 100,");
  assert_true(write_safetensors("w", &(SafetensorsTable){0}, &test_diagnostics));
  assert_int_equal(train("--out a --steps 2"), 0);
  assert_int_equal(train("--out a --steps 2 --clean"), 1);
  assert_contains(messages, "no tensor fits the model");
  assert_true(path_exists("a/last.safetensors"));
}

static void every_speed_is_in_every_epoch(void **state) {
  (void)state;
  configure("'speeds': [0.5, 1, 1.25]");
  assert_int_equal(train("--out a --epochs 1"), 0);
  assert_contains(messages, "m.tsv:8: warning: at speed 0.5, no bucket holds 2.80 s");
  assert_contains(messages, "without 4 of its 30 copies");
  double seconds = 0;
  for (char *rest = read_file(test_arena, "a/metrics.jsonl", NULL); *rest != '\0';) {
    json_t *line = json_loads(strsep(&rest, "\n"), 0, NULL);
    seconds += json_number_value(json_object_get(line, "audio_seconds"));
    json_decref(line);
  }
  assert_float_equal(seconds, 6 * (0.8 + 0.4 + 0.32) + 4 * (1.4 + 1.12), 1e-4);
}

#define CORPUS_TEST(test) cmocka_unit_test_setup_teardown(test, enter_corpus, leave_scratch)

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(names_follow_pythons_formats),
                                     CORPUS_TEST(checkpoints_keep_the_newest),
                                     CORPUS_TEST(clean_removes_only_its_own_folders_events),
                                     CORPUS_TEST(no_two_callbacks_share_a_file),
                                     CORPUS_TEST(clean_removes_the_best_and_the_mean),
                                     CORPUS_TEST(best_only_remembers_across_a_resume),
                                     CORPUS_TEST(paths_are_checked_before_step_1),
                                     CORPUS_TEST(early_stopping_waits_as_keras_does),
                                     CORPUS_TEST(averaging_takes_the_last_or_the_best),
                                     CORPUS_TEST(a_stop_at_any_step_changes_no_bit),
                                     CORPUS_TEST(a_loss_that_is_not_finite_may_end_the_run),
                                     CORPUS_TEST(pretrained_weights_are_taken_where_they_fit),
                                     CORPUS_TEST(every_speed_is_in_every_epoch)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
